#include "metrics/access_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#define BACKLOG_MAX MIB
/* Enough for any encoded bucket and key, yet small enough to keep a line within PIPE_BUF. */
#define LOGGED_PATH_MAX 3200
#define CLOSE_SECONDS 2
#define QUIET_TIME (10 * SEC)

LOCK_CLASS(access_log_lock);

struct access_log {
	const char *path; /* NULL for standard output */
	pthread_t writer;
	_Atomic uint64_t dropped; /* lines */

	struct access_log_lock lock;
	pthread_cond_t wanted;
	struct strbuf backlog GUARDED_BY(access_log_lock); /* lines for the writer to take */
	bool overflowed GUARDED_BY(access_log_lock);	   /* a line did not fit in the backlog */
	bool closing GUARDED_BY(access_log_lock);

	/* Used by the writer thread alone. */
	int fd;
	bool mid_line;		     /* the last write stopped in the middle of a line */
	_Atomic int64_t quiet_until; /* no warning is logged before this time */
};

/*
 * Append @text for use inside a JSON string. Whatever JSON would have to escape is percent-encoded
 * instead, which does not change the meaning of a path.
 */
static void add_text(struct strbuf *line, const char *text)
{
	size_t end = line->len + LOGGED_PATH_MAX;

	for (const unsigned char *p = (const unsigned char *)text; *p; p++) {
		if (line->len >= end) {
			strbuf_puts(line, " ...");
			return;
		}
		if (*p <= ' ' || *p > '~' || *p == '"' || *p == '\\')
			strbuf_printf(line, "%%%02X", *p);
		else
			strbuf_add(line, p, 1);
	}
}

static void format(struct strbuf *line, const struct request_summary *summary)
{
	char date[DATE_SIZE], peer[INET6_ADDRSTRLEN];
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	date_format(DATE_ISO, now.tv_sec, date);
	net_addr_format(summary->peer, peer);
	strbuf_printf(line, "{\"time\":\"%.*s.%03dZ\",\"peer\":\"%s\",\"method\":\"",
		      (int)strcspn(date, "."), date, (int)(now.tv_nsec / MSEC), peer);
	add_text(line, summary->method);
	strbuf_puts(line, "\",\"path\":\"");
	add_text(line, summary->path);
	strbuf_printf(line,
		      "\",\"operation\":\"%s\",\"status\":%u,\"error\":\"%s\",\"received\":%" PRIu64
		      ",\"sent\":%" PRIu64 ",\"transport\":\"%s\",\"token\":\"%s\","
		      "\"seconds\":%.6f}\n",
		      summary->operation, summary->status, summary->error, summary->received,
		      summary->sent, summary->transport,
		      summary->token_fabric ? token_outcome_name(summary->token) : "",
		      (double)summary->duration / SEC);
}

static void enqueue(struct access_log *log, const struct strbuf *line)
{
	LOCK_GUARD(&log->lock);
	size_t before = log->backlog.len;

	if (!line->failed && before + line->len <= BACKLOG_MAX)
		strbuf_add(&log->backlog, line->data, line->len);
	if (log->backlog.len == before) {
		log->dropped++;
		log->overflowed = true;
	}
	pthread_cond_signal(&log->wanted);
}

void access_log_add(struct access_log *log, const struct request_summary *summary)
{
	struct strbuf line = { 0 };

	format(&line, summary);
	enqueue(log, &line);
	strbuf_free(&line);
}

uint64_t access_log_dropped(const struct access_log *log)
{
	return log->dropped;
}

static void warn_rate_limited(struct access_log *log, const char *what, const char *why)
{
	if (clock_rate_limit(&log->quiet_until, QUIET_TIME))
		log_warn("%s the access log: %s", what, why);
}

/*
 * The file is opened non-blocking, so as not to wait for a FIFO to get a reader, and is then made
 * blocking.
 */
static int open_file(const char *path)
{
	int fd =
		open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0640);

	if (fd >= 0)
		fcntl(fd, F_SETFL, O_APPEND);
	return fd;
}

static void reopen_if_rotated(struct access_log *log)
{
	struct stat named, held;
	int fd;

	if (!stat(log->path, &named) && !fstat(log->fd, &held) && named.st_dev == held.st_dev &&
	    named.st_ino == held.st_ino)
		return;
	fd = open_file(log->path);
	if (fd < 0) {
		warn_rate_limited(log, "cannot reopen", strerror(errno));
		return;
	}
	close(log->fd);
	log->fd = fd;
	log->mid_line = false;
}

/*
 * How much to write at once: as many whole lines as fit in PIPE_BUF bytes. A write of that size to
 * a pipe is atomic, so the lines are not interleaved with output from stderr.
 */
static size_t piece_size(const char *text, size_t len)
{
	const char *last = memrchr(text, '\n', MIN(len, PIPE_BUF));

	return last ? (size_t)(last + 1 - text) : len;
}

/* Return: the number of bytes written. If that is less than @len, errno says why. */
static size_t write_lines(struct access_log *log, const char *text, size_t len)
{
	size_t done = 0;

	if (log->mid_line && write(log->fd, "\n", 1) != 1)
		return 0;
	log->mid_line = false;
	while (done < len) {
		ssize_t written = write(log->fd, text + done, piece_size(text + done, len - done));

		if (written <= 0)
			break;
		done += written;
		log->mid_line = text[done - 1] != '\n';
	}
	return done;
}

static void write_batch(struct access_log *log, const struct strbuf *batch)
{
	size_t done;

	if (log->path)
		reopen_if_rotated(log);
	done = write_lines(log, batch->data, batch->len);
	if (done < batch->len)
		warn_rate_limited(log, "dropping lines of", strerror(errno));
	for (; done < batch->len; done++)
		log->dropped += batch->data[done] == '\n';
}

/* Wait for lines and take all of them. Return: false once the log is closing and none are left. */
static bool take_batch(struct access_log *log, struct strbuf *batch, bool *overflowed)
{
	LOCK_GUARD(&log->lock);

	while (!log->backlog.len && !log->overflowed && !log->closing)
		pthread_cond_wait(&log->wanted, &log->lock.mutex);
	*batch = log->backlog;
	*overflowed = log->overflowed;
	log->backlog = (struct strbuf){ 0 };
	log->overflowed = false;
	return batch->len || *overflowed;
}

static void *writer_run(void *arg)
{
	struct access_log *log = arg;
	struct strbuf batch;
	bool overflowed;

	while (take_batch(log, &batch, &overflowed)) {
		if (overflowed)
			warn_rate_limited(log, "dropping lines of", "it takes them too slowly");
		write_batch(log, &batch);
		strbuf_free(&batch);
	}
	return NULL;
}

static void log_free(struct access_log *log)
{
	if (log->path && log->fd >= 0)
		close(log->fd);
	pthread_cond_destroy(&log->wanted);
	pthread_mutex_destroy(&log->lock.mutex);
	free(log);
}

static int start(struct access_log *log, struct err *err)
{
	int ret;

	log->fd = log->path ? open_file(log->path) : STDOUT_FILENO;
	if (log->fd < 0) {
		ret = err_negative(-errno);
		return err_set(err, ret, "%s; name a file in a directory that uid %u may write to",
			       strerror(-ret), geteuid());
	}
	ret = thread_start(&log->writer, "access-log", writer_run, log);
	return ret ? err_set(err, ret, "cannot start a thread: %s", strerror(-ret)) : 0;
}

int access_log_open(const char *path, struct access_log **out, struct err *err)
{
	struct access_log *log = calloc(1, sizeof(*log));
	int ret;

	if (!log)
		return err_nomem(err);
	log->path = strcmp(path, "-") == 0 ? NULL : path;
	pthread_mutex_init(&log->lock.mutex, NULL);
	pthread_cond_init(&log->wanted, NULL);
	ret = start(log, err);
	if (ret) {
		log_free(log);
		return err_wrap(err, ret, ACCESS_LOG_FLAG " %s", path);
	}
	*out = log;
	return 0;
}

void access_log_close(struct access_log *log)
{
	struct timespec deadline;

	if (!log)
		return;
	LOCK(&log->lock);
	log->closing = true;
	pthread_cond_signal(&log->wanted);
	UNLOCK(&log->lock);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += CLOSE_SECONDS;
	if (pthread_timedjoin_np(log->writer, NULL, &deadline) == 0)
		log_free(log);
	else
		pthread_detach(log->writer);
}
