/* text_output.h: laying out one sample of "s3rdmafs top" for people. */
#pragma once

#include "control/status_json.h"

/* The size of the terminal that a sample must fit. Both are 0 if there is no limit. */
struct screen_size {
	unsigned lines, columns;
};

void top_format_text(const json_t *sample, const char *mountpoint, struct screen_size screen,
		     struct strbuf *out);
