/* client.h: getting a daemon's report, reading it, and showing it. docs/reference/status.md has its
 * fields.
 */
#pragma once

#include <jansson.h>

#include "base/err.h"
#include "base/text.h"
#include "host/mount_table.h"

/* Ask the mount that @fd, opened as @path, is on. -ENOTTY: it is none of ours. -ENOTCONN: dead. */
int control_fetch_status(int fd, const char *path, json_t **out, struct err *err);

/*
 * The same by a child, which can act as the mount's owner, and be left behind if the daemon is
 * frozen (-ETIME). Call it before any thread starts.
 */
int control_fetch_status_as_owner(const struct mount_table_entry *entry, json_t **out,
				  struct err *err);

/* A string for JSON. A store's message may be cut short, or not UTF-8 at all. */
json_t *json_text(const char *text);

/* Return: a descriptor for the next. If @path is a mount that shuts root out, root joins it. */
int control_open(const char *path, struct err *err);

/* Send one of the ioctls to the mount that @fd, opened as @path, is on. Errors are as above. */
int control_ioctl(int fd, const char *path, unsigned long request, void *data, struct err *err);

/* A field that an older daemon lacks reads as empty, or 0. */
static inline const char *report_text(const json_t *report, const char *name)
{
	return json_string_value(json_object_get(report, name)) ?: "";
}

static inline long long report_number(const json_t *report, const char *name)
{
	return json_integer_value(json_object_get(report, name));
}

static inline struct size_text report_size(const json_t *report, const char *name)
{
	return size_text(report_number(report, name));
}

/* The files that have failed since the mount began, and have been neither stored nor given up. */
static inline long long report_unstored(const json_t *report)
{
	return report_number(report, "failed_files") - report_number(report, "settled_files");
}

static inline const char *report_condition_field(bool if_absent)
{
	return if_absent ? "if_none_match" : "if_match";
}

/* people.c and metrics.c */
void status_format_text(const json_t *report, struct strbuf *out);
void status_format_prometheus(const json_t *report, const char *mountpoint, struct strbuf *out);
