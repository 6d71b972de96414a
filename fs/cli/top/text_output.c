#include "text_output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define NUMBER_COLUMNS "%7s %6s %10s %10s %8s %7s  "

enum {
	NUMBERS_WIDTH = 55, /* that of NUMBER_COLUMNS */
	NAME_WIDTH_MIN = 20,
	TABLES = 3,
	/* The title, the totals, the headings with their blank lines, and the cursor's line. */
	FIXED_LINES = 2 * TABLES + 4,
};

struct count_text {
	char text[24];
};

static struct count_text count_text(const json_t *row, enum top_measure measure)
{
	struct count_text out;

	snprintf(out.text, sizeof(out.text), "%lld",
		 report_number(row, top_measure_fields[measure]));
	return out;
}

static void add_heading(struct strbuf *out, const char *heading)
{
	strbuf_printf(out, NUMBER_COLUMNS "%s\n", "CALLS", "ERRORS", "READ", "WRITTEN", "WAITED",
		      "PENDING", heading);
}

static void add_numbers(struct strbuf *out, const json_t *row)
{
	strbuf_printf(out, NUMBER_COLUMNS, count_text(row, TOP_CALLS).text,
		      count_text(row, TOP_ERRORS).text,
		      report_size(row, top_measure_fields[TOP_READ]).text,
		      report_size(row, top_measure_fields[TOP_WRITTEN]).text,
		      span_text(report_number(row, top_measure_fields[TOP_WAITED]) * USEC).text,
		      count_text(row, TOP_PENDING).text);
}

/* Append @name with its control characters escaped. If it is over @width bytes, keep its end. */
static void add_name(struct strbuf *out, const char *name, size_t width)
{
	char *escaped = malloc(ESCAPED_SIZE(strlen(name)));
	const char *shown = escaped;

	if (!escaped) {
		out->failed = true;
		return;
	}
	escape_controls(name, escaped);
	if (strlen(escaped) > width) {
		strbuf_puts(out, "...");
		shown += strlen(escaped) - (width - strlen("..."));
		while ((*shown & 0xc0) == 0x80) /* the rest of a UTF-8 character */
			shown++;
	}
	strbuf_puts(out, shown);
	free(escaped);
}

static void add_process(struct strbuf *out, const json_t *row, size_t width)
{
	long long pid = report_number(row, "pid");
	const char *name = report_text(row, "name");

	if (!pid) {
		strbuf_puts(out, "(kernel or unseen)");
		return;
	}
	strbuf_printf(out, "%lld ", pid);
	add_name(out, *name ? name : "?", width);
	if (json_is_true(json_object_get(row, "exited")))
		strbuf_puts(out, " (exited)");
}

static void add_path(struct strbuf *out, const json_t *row, size_t width)
{
	add_name(out, report_text(row, "path"), width);
}

void top_format_text(const json_t *sample, const char *mountpoint, struct screen_size screen,
		     struct strbuf *out)
{
	static const struct {
		const char *field, *heading;
		void (*add_subject)(struct strbuf *out, const json_t *row, size_t width);
	} tables[TABLES] = {
		{ "processes", "PROCESS", add_process },
		{ "directories", "DIRECTORY", add_path },
		{ "paths", "PATH", add_path },
	};
	size_t width = screen.columns ? MAX((int)screen.columns - NUMBERS_WIDTH, NAME_WIDTH_MIN)
				      : SIZE_MAX;
	size_t lines_left = screen.lines ? MAX((int)screen.lines - FIXED_LINES, TABLES) : SIZE_MAX;

	add_name(out, mountpoint, SIZE_MAX);
	strbuf_printf(out, ": %s in the last %s\n",
		      json_is_true(json_object_get(sample, "all_users")) ? "calls"
									 : "your own calls",
		      span_text(report_number(sample, "microseconds") * USEC).text);
	add_heading(out, "");
	add_numbers(out, json_object_get(sample, "total"));
	strbuf_puts(out, "in all\n");
	for (unsigned i = 0; i < TABLES; i++) {
		const json_t *rows = json_object_get(sample, tables[i].field);
		size_t count = MIN(json_array_size(rows), lines_left / (TABLES - i));

		strbuf_puts(out, "\n");
		add_heading(out, tables[i].heading);
		for (size_t j = 0; j < count; j++) {
			add_numbers(out, json_array_get(rows, j));
			tables[i].add_subject(out, json_array_get(rows, j), width);
			strbuf_puts(out, "\n");
		}
		lines_left -= count;
	}
}
