/* report_output.h: printing the reports of "s3rdmafs status" and "s3rdmafs top". */
#pragma once

#include "base/err.h"
#include "control/status_json.h"

#define CLEAR_SCREEN "\033[H\033[J"

/* @flags are those of json_dumps(). */
void report_append_json(const json_t *report, size_t flags, struct strbuf *out);

/* Write @text to standard output in one piece, and free it. */
int report_print(struct strbuf *text, struct err *err);
