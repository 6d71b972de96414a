#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/nosleep.h"
#include "base/text.h"

enum {
	MESSAGE_MAX = 2048
};

static const struct {
	const char *name, *label;
	int priority;
} levels[] = {
	[LOG_LEVEL_ERROR] = { "error", "error: ", LOG_ERR },
	[LOG_LEVEL_WARN] = { "warning", "warning: ", LOG_WARNING },
	[LOG_LEVEL_INFO] = { "info", "", LOG_INFO },
	[LOG_LEVEL_DEBUG] = { "debug", "debug: ", LOG_DEBUG },
};

static const char *log_program = "s3rdmafs";
static enum log_level log_threshold = LOG_LEVEL_INFO;
static atomic_bool log_to_syslog;
static bool log_to_journal;

struct deferred_line {
	struct deferred_line *next;
	enum log_level level;
	char message[];
};

static _Thread_local int defer_depth; /* how many scopes of DEFER_LOGS() the thread is in */
static _Thread_local struct deferred_line *deferred_lines;

int log_level_by_name(const char *name, enum log_level *out)
{
	for (enum log_level level = 0; level < ARRAY_SIZE(levels); level++) {
		if (strcmp(name, levels[level].name) == 0) {
			*out = level;
			return 0;
		}
	}
	return -EINVAL;
}

static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat st;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &st))
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	return strcmp(stream, ours) == 0;
}

void log_init(const char *program, enum log_level level)
{
	log_program = program;
	log_threshold = level;
	log_to_journal = stderr_is_journal();
}

void log_use_syslog(void)
{
	openlog(log_program, LOG_PID, LOG_DAEMON);
	log_to_syslog = 1;
}

static void emit(enum log_level level, const char *message)
{
	char line[ESCAPED_SIZE(MESSAGE_MAX)];

	escape_controls(message, line);
	if (log_to_syslog)
		syslog(levels[level].priority, "%s", line);
	else if (log_to_journal)
		fprintf(stderr, "<%d>%s\n", levels[level].priority, line);
	else
		fprintf(stderr, "%s: %s%s\n", log_program, levels[level].label, line);
}

/* Queue a line for log_defer_end(). If memory runs out, the line is lost. */
static void defer(enum log_level level, const char *message)
{
	struct deferred_line *line = malloc(sizeof(*line) + strlen(message) + 1);

	if (!line)
		return;
	line->level = level;
	stpcpy(line->message, message);
	LL_APPEND(deferred_lines, line);
}

void log_write(enum log_level level, const char *fmt, ...)
{
	char message[MESSAGE_MAX];
	int saved_errno = errno;
	va_list args;

	if (!defer_depth)
		might_sleep("logging");
	if (level > log_threshold)
		return;
	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	if (defer_depth)
		defer(level, message);
	else
		emit(level, message);
	errno = saved_errno;
}

int log_defer_begin(void)
{
	return ++defer_depth;
}

void log_defer_end(const int *guard)
{
	int saved_errno = errno;

	if (--defer_depth)
		return;
	might_sleep("logging");
	for (struct deferred_line *line; (line = deferred_lines); free(line)) {
		deferred_lines = line->next;
		emit(line->level, line->message);
	}
	errno = saved_errno;
}
