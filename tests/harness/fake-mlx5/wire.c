/*
 * wire.c: the far side of the NIC, as the Unix socket FAKE_MLX5_DIR/PID.sock.
 *
 * A connection carries one command line. The answer is a line that is "ok" or else says what went
 * wrong, and then any data. Numbers in REMOTE are hex.
 *
 *     write REMOTE, then the data      REMOTE is GID LID DCT DC_KEY RKEY ADDRESS LENGTH
 *     read REMOTE
 *     port DESCRIPTION                 as in ports.c; raises an event for each difference
 *     qp-fatal DEVICE, qp-access-error DEVICE, device-fatal DEVICE
 *     count                            a line "NAME NUMBER" for each kind of object
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fake.h"

#define HEX " %" SCNx64

static int listener = -1;

static bool parse_remote(const char *text, struct remote_access *out)
{
	char gid[INET6_ADDRSTRLEN];

	return sscanf(text, "%45s" HEX HEX HEX HEX HEX HEX, gid, &out->lid, &out->dct, &out->dc_key,
		      &out->rkey, &out->address, &out->length) == 7 &&
	       inet_pton(AF_INET6, gid, out->gid.raw) == 1;
}

static const char *move(const struct remote_access *remote, void *data, bool write)
{
	unsigned access = write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
	const struct ibv_pd *pd = NULL;
	const char *problem;
	void *memory = NULL;
	LOCKED();

	problem = target_check_access(remote, &pd)
			  ?: memory_check_access(remote, pd, access, &memory);
	if (memory)
		memcpy(write ? memory : data, write ? data : memory, remote->length);
	return problem;
}

/* The data passes through a buffer, so that the lock is never held while we wait for the socket. */
static void transfer(const char *arguments, bool write, FILE *in, FILE *out)
{
	const char *problem = "bad command";
	struct remote_access remote;
	void *data = NULL;

	if (parse_remote(arguments, &remote) && remote.length && remote.length <= 4 * GIB)
		data = malloc(remote.length);
	if (data && (!write || fread(data, remote.length, 1, in) == 1))
		problem = move(&remote, data, write);
	fprintf(out, "%s\n", problem ?: "ok");
	if (!problem && !write)
		fwrite(data, remote.length, 1, out);
	free(data);
}

static void count(FILE *out)
{
	LOCKED();

	fprintf(out, "ok\nlocked %" PRIu64 "\n", memory_locked());
	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		unsigned live = 0;

		LIVE_FOREACH(object, kind)
			live++;
		fprintf(out, "%s %u\n", kind_names[kind], live);
	}
}

static bool inject(const char *command, const char *arguments)
{
	const struct device *device;
	LOCKED();

	if (!strcmp(command, "port"))
		return port_change(arguments);
	device = device_named(arguments);
	if (device && !strcmp(command, "qp-fatal"))
		event_for_targets(device, IBV_EVENT_QP_FATAL);
	else if (device && !strcmp(command, "qp-access-error"))
		event_for_targets(device, IBV_EVENT_QP_ACCESS_ERR);
	else if (device && !strcmp(command, "device-fatal"))
		event_device_fatal(device);
	else
		return false;
	return true;
}

static void serve(FILE *in, FILE *out)
{
	char line[2048], *arguments = line;
	const char *command;

	if (!fgets(line, sizeof(line), in))
		return;
	line[strcspn(line, "\n")] = '\0';
	command = strsep(&arguments, " ");
	if (!strcmp(command, "count"))
		count(out);
	else if (arguments && (!strcmp(command, "write") || !strcmp(command, "read")))
		transfer(arguments, !strcmp(command, "write"), in, out);
	else
		fputs(arguments && inject(command, arguments) ? "ok\n" : "bad command\n", out);
}

static ssize_t receive(void *fd, char *data, size_t length)
{
	return recv(*(int *)fd, data, length, 0);
}

static ssize_t transmit(void *fd, const char *data, size_t length)
{
	ssize_t sent = send(*(int *)fd, data, length, 0);

	return sent < 0 ? 0 : sent;
}

static void *run(void *unused)
{
	/*
	 * ThreadSanitizer learns from recv() and send() that a transfer happens before the reply to
	 * it. It does not see the calls that stdio makes internally, so we supply our own.
	 */
	static const cookie_io_functions_t calls = { .read = receive, .write = transmit };

	for (;;) {
		int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		FILE *in = fopencookie(&fd, "r", calls), *out = fopencookie(&fd, "w", calls);

		if (fd < 0 || !in || !out)
			abort();
		serve(in, out);
		fclose(in);
		fclose(out);
		close(fd);
	}
	return NULL;
}

/*
 * This cannot be a constructor. A daemon forks before it opens a device, and a thread that was
 * started earlier would not exist in the child.
 */
void wire_start(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	sigset_t all, before;
	pthread_t thread;

	if (listener >= 0)
		return;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%d.sock",
		 getenv("FAKE_MLX5_DIR") ?: "/nonexistent", getpid());
	listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN)) {
		violation("FAKE_MLX5_DIR: cannot listen at %s", address.sun_path);
		return;
	}
	sigfillset(&all); /* leave all signals to the program's own threads */
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, run, NULL))
		abort();
	pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
