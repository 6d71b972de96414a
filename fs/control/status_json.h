/*
 * status_json.h: helpers for the JSON status report, which the daemon writes and the commands read.
 *
 * docs/reference/status.md lists the report's fields.
 */
#pragma once

#include <jansson.h>

#include "base/histogram.h"
#include "base/text.h"
#include "ioctl.h"

extern const char *const top_measure_fields[TOP_MEASURES];

/*
 * Make a JSON string of @text. JSON needs valid UTF-8, which a file name or a truncated message
 * from the store may not be. Such text is percent-encoded.
 */
json_t *json_text(const char *text);

/*
 * Return: 0 or -1, as jansson does. jansson's setters fail cleanly if the object or the value is
 * NULL, so those who build a report need not check their allocations one by one.
 */
static inline int json_set_number(json_t *object, const char *name, uint64_t number)
{
	return json_object_set_new(object, name, json_integer(number));
}

/* Convert a histogram to an object with "microseconds" and "counts", and back. */
json_t *json_latency(const struct histogram_reading *reading);
struct histogram_reading report_latency(const json_t *latency);

/* Convert a ttl in nanoseconds to a number of seconds or "inf", and that field of a report back. */
json_t *json_ttl(int64_t ttl);
int64_t report_ttl(const json_t *report);

/* A missing field, as in the report of an older daemon, reads as "" or 0. */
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

/*
 * Return: how many files of this mount have had a commit fail, and have not yet been stored or
 * discarded.
 */
static inline long long report_unstored(const json_t *report)
{
	return report_number(report, "failed_files") - report_number(report, "settled_files");
}

static inline const char *report_condition_field(bool if_absent)
{
	return if_absent ? "if_none_match" : "if_match";
}
