#include "report.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

enum {
	GRADE_WIDTH = 6,
	TOPIC_WIDTH = 17,
	TEXT_MAX = 2048,
};

/* Terminals obey U+0080 to U+009F too, and may take stray bytes for those. */
static bool is_control(const unsigned char *text, size_t at, bool utf8)
{
	if (text[at] < 0x80)
		return text[at] < ' ' || text[at] == 0x7f;
	if (!utf8)
		return true;
	return text[at] == 0xc2 ? text[at + 1] < 0xa0 : text[at - 1] == 0xc2 && text[at] < 0xa0;
}

static void finish_line(const char *fmt, va_list args)
{
	char text[TEXT_MAX];
	bool utf8;

	vsnprintf(text, sizeof(text), fmt, args);
	utf8 = utf8_valid(text);
	for (size_t at = 0; text[at]; at++) {
		if (is_control((unsigned char *)text, at, utf8))
			printf("\\x%02x", (unsigned char)text[at]);
		else
			putchar(text[at]);
	}
	putchar('\n');
	fflush(stdout); /* the next check may take a while, or log */
}

void report_line(struct report *report, enum grade grade, const char *fmt, ...)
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

struct size_text size_text(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	struct size_text out;
	double size = bytes;
	size_t unit = 0;

	for (; size >= KIB && unit < ARRAY_SIZE(units) - 1; unit++)
		size /= KIB;
	snprintf(out.text, sizeof(out.text), "%.*f %s", unit ? 1 : 0, size, units[unit]);
	return out;
}
