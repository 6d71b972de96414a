#include "output.h"

#include <stdarg.h>
#include <stdio.h>

enum {
	GRADE_WIDTH = 6,
	TOPIC_WIDTH = 17,
	TEXT_MAX = 2048,
};

static void finish_line(const char *fmt, va_list args)
{
	char text[TEXT_MAX], line[ESCAPED_SIZE(TEXT_MAX)];

	vsnprintf(text, sizeof(text), fmt, args);
	escape_controls(text, line);
	puts(line);
	fflush(stdout); /* the next check may be slow, or may log to stderr */
}

void report_line(struct doctor_report *report, enum check_grade grade, const char *fmt, ...)
{
	static const char *const names[GRADES] = { "ok", "skip", "warn", "FAIL" };
	va_list args;

	report->counts[grade]++;
	printf("%-*s%-*s", GRADE_WIDTH, names[grade], TOPIC_WIDTH, report->topic);
	va_start(args, fmt);
	finish_line(fmt, args);
	va_end(args);
}

void report_advice(const char *fmt, ...)
{
	va_list args;

	printf("%*s-> ", GRADE_WIDTH + TOPIC_WIDTH, "");
	va_start(args, fmt);
	finish_line(fmt, args);
	va_end(args);
}
