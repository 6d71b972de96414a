/*
 * log.h: one line for each event, to stderr or syslog.
 *
 * Control characters in a message are escaped, so a file name cannot forge a line.
 * Never pass a secret or an RDMA token.
 *
 * Threading: any thread.
 * Blocking:  logging may wait for the disk, or for the process that reads the log.
 */
#pragma once

#include "base/util.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARN,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG
};

#define LOG_LEVEL_NAMES "error, warning, info or debug"

/* Return: 0, or -EINVAL if @name is not in LOG_LEVEL_NAMES. */
int log_level_by_name(const char *name, enum log_level *out);

/*
 * Call this before any thread starts. @program must last as long as the process. If stderr goes to
 * systemd's journal, each line starts with a priority such as "<3>", which the journal understands.
 */
void log_init(const char *program, enum log_level level);
void log_use_syslog(void);
void log_write(enum log_level level, const char *fmt, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* These two are only for DEFER_LOGS(). */
int log_defer_begin(void);
void log_defer_end(const int *guard);

/*
 * Hold this thread's log lines in memory, and write them at the end of the scope. Use it just
 * before the LOCK_GUARD of a no-sleep lock (nosleep.h), so that the lines are written after the
 * unlock. Do not use it in a function that uses goto.
 */
#define DEFER_LOGS()                                                                               \
	__attribute__((cleanup(log_defer_end), unused)) const int log_guard = log_defer_begin()
