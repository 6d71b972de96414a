#include "client.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ioctl.h"

#define FUSE_SUPER_MAGIC 0x65735546 /* in <linux/magic.h> only from Linux 5.17 */
#define TIMEOUT_SECONDS 8

struct status_reply {
	int error;		 /* a positive errno, or 0 */
	union top_exchange data; /* has room for the answer to any query */
};

/*
 * Return: 0 or a positive errno. The ioctl is sent only to a FUSE filesystem, because to another
 * filesystem or to a device its number could mean anything.
 */
static int send_ioctl(int fd, unsigned long request, void *data)
{
	struct statfs fs;

	if (fstatfs(fd, &fs))
		return errno;
	if (fs.f_type != FUSE_SUPER_MAGIC)
		return ENOTTY;
	return ioctl(fd, request, data) ? errno : 0;
}

static int explain(const char *path, int error, struct err *err)
{
	if (error == ENOTCONN || error == ECONNABORTED)
		return err_set(
			err, -ENOTCONN,
			"the daemon of \"%s\" has died; mount it again, or run \"s3rdmafs umount\"",
			path);
	if (error == ENOTTY || error == ENOSYS || error == EINVAL)
		return err_set(err, -ENOTTY, "\"%s\" is not an s3rdmafs mount", path);
	if (error == ETIME)
		return err_set(err, -ETIME,
			       "the daemon of \"%s\" has not answered in %d s; if it is stopped or "
			       "frozen, continue or kill it",
			       path, TIMEOUT_SECONDS);
	return err_set(err, err_negative(-error), "\"%s\": %s", path, strerror(error));
}

static int parse_reply(const struct status_reply *reply, const char *path, json_t **out,
		       struct err *err)
{
	const struct activity_text *text = &reply->data.sample;

	if (reply->error)
		return explain(path, reply->error, err);
	*out = json_loadb(text->json, strnlen(text->json, sizeof(text->json)), 0, NULL);
	return *out ? 0 : err_set(err, -EBADMSG, "\"%s\" gave no readable status", path);
}

int control_fetch_status(int fd, const char *path, json_t **out, struct err *err)
{
	struct status_reply reply = { .data.sample = { "" } };

	reply.error = send_ioctl(fd, STATUS_IOCTL, &reply.data);
	return parse_reply(&reply, path, out, err);
}

int control_ioctl(int fd, const char *path, unsigned long request, void *data, struct err *err)
{
	int error = send_ioctl(fd, request, data);

	return error ? explain(path, error, err) : 0;
}

/* Opening a FIFO would wake its writer, and no ioctl on a special file reaches the daemon. */
static bool is_special(const char *path)
{
	struct statx st;

	return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &st) == 0 &&
	       !S_ISREG(st.stx_mode) && !S_ISDIR(st.stx_mode);
}

int control_open(const char *path, struct err *err)
{
	struct mount_table_entry entry;
	int fd;

	if (!mount_table_find(path, &entry) && mount_become_owner(&entry))
		return explain(path, errno, err);
	if (is_special(path))
		return err_set(err, -EINVAL, "\"%s\" is neither a file nor a directory", path);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return fd < 0 ? explain(path, errno, err) : fd;
}

/*
 * Open the path before switching to the user who owns the mount. The switch drops our supplementary
 * groups, and without them that user may be unable to reach the path.
 */
static int query_as_owner(const struct mount_table_entry *entry, unsigned long request, void *data)
{
	int path_fd = open(entry->path, O_PATH | O_CLOEXEC), dir, error;

	if (path_fd < 0)
		return errno;
	dir = mount_become_owner(entry) ? -1
					: openat(path_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	error = dir < 0 ? errno : send_ioctl(dir, request, data);
	if (dir >= 0)
		close(dir);
	close(path_fd);
	return error;
}

/*
 * Run in the child process: query the daemon, and send the reply on @channel. If the daemon reads
 * the request and then hangs, not even SIGKILL ends this process. So first close the standard
 * streams, which may be pipes whose reader is waiting for end of file.
 */
static _Noreturn void run_child(const struct mount_table_entry *entry, unsigned long request,
				struct status_reply *reply, int channel)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fd != channel)
			close(fd);
	reply->error = query_as_owner(entry, request, &reply->data);
	_exit(send(channel, reply, sizeof(*reply), MSG_NOSIGNAL) < 0);
}

static void await_child(pid_t child, int channel, struct status_reply *out)
{
	struct pollfd ready = { .fd = channel, .events = POLLIN };

	if (TEMP_FAILURE_RETRY(poll(&ready, 1, TIMEOUT_SECONDS * 1000)) <= 0) {
		kill(child, SIGKILL);
		out->error = ETIME;
		return;
	}
	if (recv(channel, out, sizeof(*out), MSG_WAITALL) != sizeof(*out))
		out->error = EINTR;
	waitpid(child, NULL, 0);
}

int control_query_as_owner(const struct mount_table_entry *entry, unsigned long request,
			   const struct top_args *args, json_t **out, struct err *err)
{
	struct status_reply reply = { .data.sample = { "" } };
	pid_t child;
	int ends[2];

	if (args)
		reply.data.args = *args;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return err_sys(err, "socketpair");
	child = fork();
	if (!child)
		run_child(entry, request, &reply, ends[1]);
	reply.error = child < 0 ? errno : 0;
	close(ends[1]);
	if (child > 0)
		await_child(child, ends[0], &reply);
	close(ends[0]);
	return parse_reply(&reply, entry->path, out, err);
}

int control_fetch_status_as_owner(const struct mount_table_entry *entry, json_t **out,
				  struct err *err)
{
	return control_query_as_owner(entry, STATUS_IOCTL, NULL, out, err);
}
