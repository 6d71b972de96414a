/*
 * A program that uses the client library as tests/e2e/support/direct_client.py tells it to.
 *
 * Each line of its input is a command, up to five numbers, and perhaps a path. It answers with a
 * line of numbers. It has one buffer and one batch at a time.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "s3rdmafs.h"

static char *buffer;
static struct s3rdmafs_batch *batch;

struct test_command {
	char name[16];
	int64_t n[5];
	const char *path;
};

static int64_t do_alloc(const struct test_command *command)
{
	s3rdmafs_free(buffer);
	buffer = NULL;
	return s3rdmafs_alloc(command->n[0], (void **)&buffer);
}

static int64_t do_open(const struct test_command *command)
{
	int fd = open(command->path, (int)command->n[0]);

	return fd < 0 ? -errno : fd;
}

static int64_t do_close(const struct test_command *command)
{
	return close(command->n[0]);
}

static int64_t do_fill(const struct test_command *command)
{
	memset(buffer + command->n[0], (int)command->n[2], command->n[1]);
	return 0;
}

/* The bytes come before the line of the answer. */
static int64_t do_dump(const struct test_command *command)
{
	return fwrite(buffer + command->n[0], 1, command->n[1], stdout);
}

static int64_t do_generation(const struct test_command *command)
{
	return s3rdmafs_generation(buffer);
}

static int64_t do_read(const struct test_command *command)
{
	return s3rdmafs_pread(command->n[0], buffer + command->n[1], command->n[2], command->n[3]);
}

/* Read into memory that is not a buffer, and copy from there. */
static int64_t do_read_heap(const struct test_command *command)
{
	char *heap = malloc(command->n[2]);
	ssize_t ret = s3rdmafs_pread(command->n[0], heap, command->n[2], command->n[3]);

	memcpy(buffer + command->n[1], heap, MAX(ret, 0));
	free(heap);
	return ret;
}

static void *read_on_thread(void *command)
{
	return (void *)(intptr_t)do_read(command);
}

/* Eight threads each read an eighth of the range. */
static int64_t do_read_threads(const struct test_command *command)
{
	struct test_command parts[8];
	pthread_t threads[ARRAY_SIZE(parts)];
	int64_t len = command->n[2] / (int64_t)ARRAY_SIZE(parts), total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		int64_t skip = (int64_t)i * len;

		parts[i] = (struct test_command){ .n = { command->n[0], command->n[1] + skip, len,
							 command->n[3] + skip } };
		if (pthread_create(&threads[i], NULL, read_on_thread, &parts[i]))
			abort();
	}
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		void *result;

		pthread_join(threads[i], &result);
		total += (intptr_t)result;
	}
	return total;
}

static int64_t do_add(const struct test_command *command)
{
	int ret = batch ? 0 : s3rdmafs_batch_create(&batch);

	return ret
		       ?: s3rdmafs_batch_add(batch, command->n[0], buffer + command->n[1],
					     command->n[2], command->n[3], command->n[4]);
}

/* The answer is each tag and its result, and then their number. */
static int64_t do_wait(const struct test_command *command)
{
	struct s3rdmafs_completion done[16];
	unsigned count = s3rdmafs_batch_wait(batch, done, ARRAY_SIZE(done), command->n[0]);

	for (unsigned i = 0; i < count; i++)
		printf("%" PRIu64 " %" PRId64 " ", done[i].tag, done[i].result);
	return count;
}

static int64_t do_destroy(const struct test_command *command)
{
	s3rdmafs_batch_destroy(batch);
	batch = NULL;
	return 0;
}

/* The child takes the commands, until the parent answers its "exit" with the child's status. */
static int64_t do_fork(const struct test_command *command)
{
	pid_t child = fork();
	int status = 0;

	if (child > 0)
		waitpid(child, &status, 0);
	return child < 0 ? -errno : status;
}

static int64_t do_exit(const struct test_command *command)
{
	_exit(0);
}

static const struct {
	const char *name;
	int64_t (*run)(const struct test_command *command);
} commands[] = {
	{ "add", do_add },
	{ "alloc", do_alloc },
	{ "close", do_close },
	{ "destroy", do_destroy },
	{ "dump", do_dump },
	{ "exit", do_exit },
	{ "fill", do_fill },
	{ "fork", do_fork },
	{ "generation", do_generation },
	{ "open", do_open },
	{ "read", do_read },
	{ "read_heap", do_read_heap },
	{ "read_threads", do_read_threads },
	{ "wait", do_wait },
};

static int64_t run(char *line)
{
	struct test_command command = { 0 };
	size_t len = strcspn(line, " ");

	snprintf(command.name, sizeof(command.name), "%.*s", (int)len, line);
	line += len;
	for (size_t i = 0; i < ARRAY_SIZE(command.n); i++)
		command.n[i] = strtoll(line, &line, 10);
	command.path = line + strspn(line, " ");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(command.name, commands[i].name) == 0)
			return commands[i].run(&command);
	abort();
}

int main(void)
{
	char line[8192];

	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		printf("%" PRId64 "\n", run(line));
		fflush(stdout);
	}
	s3rdmafs_batch_destroy(batch);
	s3rdmafs_free(buffer);
	return 0;
}
