/*
 * access_log.h: the access log, with one line of JSON for each request. A separate thread writes
 * the lines, and reopens the file when it has been rotated. Lines are dropped if that thread cannot
 * write them or falls too far behind.
 *
 * Threading: any thread. No other lock is taken under the log's lock.
 * Blocking:  only access_log_open() and access_log_close() wait for the file.
 */
#pragma once

#include "metrics/request_summary.h"

#define ACCESS_LOG_FLAG "--access-log"

struct access_log;

/*
 * @path must stay valid until the process exits; "-" means standard output. The caller must ignore
 * SIGPIPE.
 */
int access_log_open(const char *path, struct access_log **out, struct err *err);

/*
 * Flush and close @log, which may be NULL. Call this only just before exiting: if the writer thread
 * is stuck, it is left running.
 */
void access_log_close(struct access_log *log);

void access_log_add(struct access_log *log, const struct request_summary *summary);
uint64_t access_log_dropped(const struct access_log *log);
