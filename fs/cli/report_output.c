#include "report_output.h"

#include <stdio.h>

static int append(const char *text, size_t len, void *out)
{
	strbuf_add(out, text, len);
	return 0;
}

/* With the default of 17 digits, 0.1 would be printed as 0.10000000000000001. */
void report_append_json(const json_t *report, size_t flags, struct strbuf *out)
{
	if (json_dump_callback(report, append, out, flags | JSON_REAL_PRECISION(15)))
		out->failed = true;
}

int report_print(struct strbuf *text, struct err *err)
{
	int ret = 0;

	if (strbuf_error(text))
		ret = err_nomem(err);
	else if (fputs(strbuf_str(text), stdout) < 0 || fflush(stdout))
		ret = err_sys(err, "standard output");
	strbuf_free(text);
	return ret;
}
