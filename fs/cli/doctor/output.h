/*
 * output.h: doctor's lines on standard output. Control characters are escaped, so a store or a
 * key can neither forge a line nor drive the terminal.
 *
 * Threading: one thread.
 */
#pragma once

#include "base/text.h"

enum check_grade {
	GRADE_OK,
	GRADE_SKIP,
	GRADE_WARN, /* a mount would work, but not as well as it could */
	GRADE_FAIL, /* a mount would not work as asked */
	GRADES,
};

struct doctor_report {
	const char *topic; /* of the lines to come */
	unsigned counts[GRADES];
};

void report_line(struct doctor_report *report, enum check_grade grade, const char *fmt, ...)
	PRINTF_LIKE(3, 4);

/* What to do about the line before. */
void report_advice(const char *fmt, ...) PRINTF_LIKE(1, 2);
