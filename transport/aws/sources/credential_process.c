/*
 * Keys from a credential_process: run the program, and parse the JSON that it prints. Its output
 * may hold secrets, so standard output is never quoted in a message and standard error is
 * discarded.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aws/config/lookup.h"
#include "base/clock.h"
#include "sources.h"

#define OUTPUT_MAX (64 * KIB)
#define BY_HAND "run it by hand to see why"

enum {
	/*
	 * How often to poll for the program's exit. We cannot just wait for end of file on its
	 * output, because the program may start an agent that keeps the pipe open.
	 */
	TICK_MS = 10,
	/*
	 * How many ticks to wait for the program to exit after SIGKILL. A process that is stuck in
	 * the kernel is then abandoned.
	 */
	KILL_WAIT_TICKS = 50,
};

struct credential_process {
	pid_t pid;
	int out; /* the pipe from its standard output; -1 after end of file */
	int status;
	struct strbuf output;
};

/*
 * Whether to keep @variable out of the program's environment. That applies to the variables that
 * systemd meant for this daemon alone, and to an empty PATH or HOME.
 */
static bool is_withheld(const char *variable)
{
	static const char *const prefixes[] = { "NOTIFY_SOCKET=", "LISTEN_", "WATCHDOG_",
						"JOURNAL_STREAM=" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (skip_prefix(variable, prefixes[i]))
			return true;
	return strcmp(variable, "PATH=") == 0 || strcmp(variable, "HOME=") == 0;
}

/*
 * Build the program's environment. At boot HOME and PATH may be unset, and most programs need them,
 * so supply defaults.
 */
static void list_variables(struct fields *out)
{
	struct strbuf home = { 0 };

	for (char **variable = environ; variable && *variable; variable++)
		if (!is_withheld(*variable))
			fields_add(out, "", *variable);
	if (!aws_env("PATH").value)
		fields_add(out, "", "PATH=" AWS_DEFAULT_PATH);
	if (!aws_env("HOME").value && aws_home(&home))
		fields_addf(out, "", "HOME=%s", strbuf_str(&home));
	out->failed |= home.failed;
	strbuf_free(&home);
}

static char **values_of(const struct fields *list)
{
	char **values = fields_error(list) ? NULL : calloc(list->count + 1, sizeof(*values));

	for (size_t i = 0; values && i < list->count; i++)
		values[i] = list->items[i].value;
	return values;
}

/* close_other_fds(), arrange_files() and spawn() return a positive errno, as posix_spawn() does. */
static int close_other_fds(posix_spawn_file_actions_t *actions)
{
#if __GLIBC_PREREQ(2, 34)
	return posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
#else
	int ret = 0;

	for (int fd = STDERR_FILENO + 1, end = MIN(getdtablesize(), 1 << 16); fd < end && !ret;
	     fd++)
		if (fcntl(fd, F_GETFD) == 0)
			ret = posix_spawn_file_actions_addclose(actions, fd);
	return ret;
#endif
}

/*
 * Always run the program in "/". The daemon itself changes to "/" only after the first fetch, so
 * the first run would otherwise have a different working directory from the later ones.
 */
static int arrange_files(posix_spawn_file_actions_t *actions, int out)
{
	int ret = posix_spawn_file_actions_adddup2(actions, out, STDOUT_FILENO);

	ret = ret
		      ?: posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null",
							  O_RDWR, 0);
	ret = ret ?: posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDERR_FILENO);
	ret = ret ?: posix_spawn_file_actions_addchdir_np(actions, "/");
	return ret ?: close_other_fds(actions);
}

/*
 * Run the program in its own session, so that it has no terminal to prompt on, and so that it can
 * be killed together with its children.
 */
static int spawn(const char *path, char **argv, char **envp, int out, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int ret;

	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	ret = arrange_files(&actions, out)
		      ?: posix_spawn(pid, path, &actions, &attributes, argv, envp);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return ret;
}

static int start(const struct aws_source *source, struct credential_process *child)
{
	struct fields variables = { 0 };
	char **argv, **envp;
	int ends[2], ret;

	if (pipe2(ends, O_CLOEXEC))
		return err_negative(-errno);
	child->out = ends[0];
	list_variables(&variables);
	argv = values_of(&source->words);
	envp = values_of(&variables);
	ret = argv && envp ? -spawn(source->path, argv, envp, ends[1], &child->pid) : -ENOMEM;
	close(ends[1]);
	free(envp);
	free(argv);
	fields_free(&variables);
	return ret;
}

/* Wait up to @wait_ms for output, and append it. Return: whether there was any. */
static bool read_output(struct credential_process *child, int wait_ms)
{
	struct pollfd pipe = { .fd = child->out, .events = POLLIN };
	char chunk[4096];
	ssize_t got;

	if (poll(&pipe, 1, wait_ms) <= 0)
		return false;
	got = TEMP_FAILURE_RETRY(read(child->out, chunk, sizeof(chunk)));
	if (got > 0) {
		strbuf_add(&child->output, chunk, got);
	} else {
		close(child->out);
		child->out = -1;
	}
	return got > 0;
}

/*
 * If SIGCHLD is ignored, waitpid() fails once the child has ended and gives no status. The status
 * then stays 0, and the output alone decides whether the run succeeded.
 */
static bool has_ended(struct credential_process *child)
{
	return waitpid(child->pid, &child->status, WNOHANG) != 0;
}

static int supervise(const struct aws_fetch *fetch, struct credential_process *child)
{
	bool ended = false;
	int ret = 0;

	while (!ret) {
		ended = ended || has_ended(child);
		if (!read_output(child, ended ? 0 : TICK_MS) && ended)
			return 0;
		if (child->output.len > OUTPUT_MAX)
			ret = err_set(fetch->err, -EBADMSG, "it prints too much; " BY_HAND);
		else if (*fetch->cancelled || clock_now() >= fetch->deadline)
			ret = err_set(fetch->err, -ETIMEDOUT, "it timed out; " BY_HAND);
	}
	if (!ended)
		kill(-child->pid, SIGKILL);
	for (int i = 0; i < KILL_WAIT_TICKS && !ended && !has_ended(child); i++)
		poll(NULL, 0, TICK_MS);
	return ret;
}

static int read_result(const struct credential_process *child, struct aws_keys **out,
		       struct err *err)
{
	struct err what;
	int ret;

	if (WIFSIGNALED(child->status))
		return err_set(err, -EIO, "it was killed by signal %d; " BY_HAND,
			       WTERMSIG(child->status));
	if (WEXITSTATUS(child->status))
		return err_set(err, -EIO, "it ended with status %d; " BY_HAND,
			       WEXITSTATUS(child->status));
	ret = aws_keys_from_json(&child->output, out, &what);
	return ret ? err_set(err, ret, "it printed %s; " BY_HAND, what.msg) : 0;
}

int aws_fetch_from_process(const struct aws_fetch *fetch, const struct aws_source *source,
			   struct aws_keys **out)
{
	struct credential_process child = { .out = -1 };
	int ret = start(source, &child);

	if (ret)
		err_format(fetch->err, "it cannot be run: %s; check its path and mode",
			   strerror(-ret));
	else
		ret = supervise(fetch, &child) ?: read_result(&child, out, fetch->err);
	if (child.out >= 0)
		close(child.out);
	strbuf_free(&child.output);
	return ret ? err_wrap(fetch->err, ret, "no keys from %s", source->name) : 0;
}
