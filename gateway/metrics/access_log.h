/*
 * access_log.h: a line of JSON for each request. A thread of its own writes them, and follows the
 * file's name when that is rotated. Lines that it cannot write, or keep up with, are dropped.
 *
 * Threading: any thread. The log's lock is a leaf.
 * Blocking:  only open and close wait for the file.
 */
#pragma once

#include "metrics/request_summary.h"

#define ACCESS_LOG_FLAG "--access-log"

struct access_log;

/* @path is borrowed for good; "-" is standard output. The caller must ignore SIGPIPE. */
int access_log_open(const char *path, struct access_log **out, struct err *err);

/* @log may be NULL. Call just before exiting: a thread that is stuck writing is left behind. */
void access_log_close(struct access_log *log);

void access_log_add(struct access_log *log, const struct request_summary *summary);
uint64_t access_log_dropped(const struct access_log *log);
