/*
 * status_json.h: helpers for the JSON status report, which the daemon writes and the commands read.
 *
 * docs/reference/status.md lists the report's fields.
 */
#pragma once

#include <jansson.h>

#include "base/text.h"

/*
 * Make a JSON string of @text. JSON needs valid UTF-8, which a file name or a truncated message
 * from the store may not be. Such text is percent-encoded.
 */
json_t *json_text(const char *text);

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
