/*
 * output.h: printing doctor's results on standard output.
 *
 * Control characters are escaped, so text from the store, such as an object's name, cannot forge a
 * line or send commands to the terminal.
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
	const char *topic; /* the name of the check, printed on each line */
	unsigned counts[GRADES];
};

void report_line(struct doctor_report *report, enum check_grade grade, const char *fmt, ...)
	PRINTF_LIKE(3, 4);

/* Print advice on what to do about the previous line. */
void report_advice(const char *fmt, ...) PRINTF_LIKE(1, 2);
