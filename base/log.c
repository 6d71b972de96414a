#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>

#include "base/text.h"

enum {
	MESSAGE_MAX = 2048
};

static const struct {
	const char *label;
	int priority;
} levels[] = {
	[LOG_LEVEL_ERROR] = { "error: ", LOG_ERR },
	[LOG_LEVEL_WARN] = { "warning: ", LOG_WARNING },
	[LOG_LEVEL_INFO] = { "", LOG_INFO },
	[LOG_LEVEL_DEBUG] = { "debug: ", LOG_DEBUG },
};

static const char *log_program = "s3rdmafs";
static enum log_level log_threshold = LOG_LEVEL_INFO;
static atomic_bool log_to_syslog;

void log_init(const char *program, enum log_level level)
{
	log_program = program;
	log_threshold = level;
}

void log_use_syslog(void)
{
	openlog(log_program, LOG_PID, LOG_DAEMON);
	log_to_syslog = 1;
}

void log_write(enum log_level level, const char *fmt, ...)
{
	char message[MESSAGE_MAX], line[ESCAPED_SIZE(MESSAGE_MAX)];
	int saved_errno = errno;
	va_list args;

	if (level > log_threshold)
		return;
	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	escape_controls(message, line);
	if (log_to_syslog)
		syslog(levels[level].priority, "%s", line);
	else
		fprintf(stderr, "%s: %s%s\n", log_program, levels[level].label, line);
	errno = saved_errno;
}
