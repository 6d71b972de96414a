#include "base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"

#define DIGITS "0123456789"

int parse_digits(const char *text, size_t len, unsigned base, uint64_t *out)
{
	uint64_t value = 0;

	if (!len)
		return -EINVAL;
	for (size_t i = 0; i < len; i++) {
		int c = tolower((unsigned char)text[i]);
		unsigned digit = isdigit(c) ? c - '0' : c - 'a' + 10;

		if (!isxdigit(c) || digit >= base)
			return -EINVAL;
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, digit, &value))
			return -ERANGE;
	}
	*out = value;
	return 0;
}

int parse_u64(const char *text, uint64_t *out)
{
	return parse_digits(text, strlen(text), 10, out);
}

int parse_size(const char *text, uint64_t *out)
{
	static const char units[] = "kmgt";
	size_t digits = strspn(text, DIGITS);
	const char *rest = text + digits;
	const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
	unsigned shift = unit ? 10 * (unit - units + 1) : 0;
	uint64_t value;
	int ret = parse_digits(text, digits, 10, &value);

	if (ret)
		return ret;
	if (unit)
		rest += strcasecmp(rest + 1, "ib") == 0 ? 2 : 1;
	if (*rest && strcasecmp(rest, "b") != 0)
		return -EINVAL;
	if (value > UINT64_MAX >> shift)
		return -ERANGE;
	*out = value << shift;
	return 0;
}

int parse_seconds(const char *text, int64_t *out)
{
	size_t digits = strspn(text, DIGITS);
	const char *rest = text + digits;
	int64_t fraction = 0, scale = SEC;
	uint64_t whole;
	int ret;

	if (strcmp(text, "inf") == 0) {
		*out = FOREVER;
		return 0;
	}
	ret = parse_digits(text, digits, 10, &whole);
	if (ret)
		return ret;
	if (*rest == '.' && rest[1]) {
		while (isdigit((unsigned char)*++rest)) {
			scale /= 10;
			fraction += (*rest - '0') * scale;
		}
	}
	if (*rest)
		return -EINVAL;
	if (whole > INT32_MAX)
		return -ERANGE;
	*out = whole * SEC + fraction;
	return 0;
}
