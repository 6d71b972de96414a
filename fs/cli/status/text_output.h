/*
 * text_output.h: the status report as a table for people to read.
 *
 * The most important rows come first. Rows that would have nothing to say are left out.
 */
#pragma once

#include "control/status_json.h"

void status_format_text(const json_t *report, struct strbuf *out);
