#include "base/prometheus.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

void prometheus_family(struct prometheus *writer, const char *name, const char *type,
		       const char *help)
{
	writer->family = name;
	strbuf_printf(writer->out, "# HELP %s%s %s\n# TYPE %s%s %s\n", writer->prefix, name, help,
		      writer->prefix, name, type);
}

static void add_value(struct strbuf *out, const char *text)
{
	if (!utf8_valid(text)) {
		uri_encode_path(out, text);
		return;
	}
	for (; *text; text++) {
		if (*text == '\\' || *text == '"' || *text == '\n')
			strbuf_puts(out, "\\");
		strbuf_add(out, *text == '\n' ? "n" : text, 1);
	}
}

static void add_series(struct prometheus *writer, const char *suffix, const char *const *labels,
		       const char *const *bound)
{
	const char *const *lists[] = { writer->common, labels, bound };
	bool any = false;

	strbuf_printf(writer->out, "%s%s%s", writer->prefix, writer->family, suffix);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (const char *const *label = lists[i]; label && *label; label += 2) {
			strbuf_printf(writer->out, "%c%s=\"", any ? ',' : '{', label[0]);
			add_value(writer->out, label[1]);
			strbuf_puts(writer->out, "\"");
			any = true;
		}
	}
	strbuf_puts(writer->out, any ? "} " : " ");
}

void prometheus_sample(struct prometheus *writer, const char *const *labels, int64_t value)
{
	add_series(writer, "", labels, NULL);
	strbuf_printf(writer->out, "%" PRId64 "\n", value);
}

void prometheus_seconds(struct prometheus *writer, const char *const *labels, int64_t span)
{
	add_series(writer, "", labels, NULL);
	if (span == FOREVER)
		strbuf_puts(writer->out, "+Inf\n");
	else
		strbuf_printf(writer->out, "%.15g\n", (double)span / SEC);
}

void prometheus_histogram(struct prometheus *writer, const char *const *labels,
			  const struct histogram_reading *reading)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		char bound[16] = "+Inf";

		if (histogram_bounds[i] != FOREVER)
			snprintf(bound, sizeof(bound), "%g", (double)histogram_bounds[i] / SEC);
		count += reading->counts[i];
		add_series(writer, "_bucket", labels, LABELS("le", bound));
		strbuf_printf(writer->out, "%" PRIu64 "\n", count);
	}
	add_series(writer, "_sum", labels, NULL);
	strbuf_printf(writer->out, "%.6f\n", (double)reading->sum * USEC / SEC);
	add_series(writer, "_count", labels, NULL);
	strbuf_printf(writer->out, "%" PRIu64 "\n", count);
}
