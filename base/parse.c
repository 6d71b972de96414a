#include "base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"

#define DIGITS "0123456789"
#define DURATION_LIMIT ((uint64_t)SEC << 31)

/* A number such as "1.5T", split into its parts. The pointers are into the original text. */
struct quantity {
	uint64_t whole;
	const char *fraction; /* the digits after the point */
	size_t fraction_len;
	const char *unit; /* the rest of the text, which may be empty */
};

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

/* A decimal point must have digits on both sides. */
static int split_quantity(const char *text, struct quantity *out)
{
	size_t whole_len = strspn(text, DIGITS);
	bool has_point = text[whole_len] == '.';

	out->fraction = text + whole_len + has_point;
	out->fraction_len = strspn(out->fraction, DIGITS);
	out->unit = out->fraction + out->fraction_len;
	if (has_point && !out->fraction_len)
		return -EINVAL;
	return parse_digits(text, whole_len, 10, &out->whole);
}

/*
 * Multiply @quantity by @factor, and round down. The fraction is multiplied as on paper, from its
 * last digit to its first, keeping only the carry. The carry is always less than @factor, so the
 * result is exact for a fraction of any length.
 */
static int scale_quantity(const struct quantity *quantity, uint64_t factor, uint64_t *out)
{
	uint64_t carry = 0, value;

	for (size_t i = quantity->fraction_len; i > 0; i--)
		carry = ((quantity->fraction[i - 1] - '0') * factor + carry) / 10;
	if (__builtin_mul_overflow(quantity->whole, factor, &value) ||
	    __builtin_add_overflow(value, carry, &value))
		return -ERANGE;
	*out = value;
	return 0;
}

/* Return: the number of bytes in @unit, or 0 if it is not a unit of size. */
static uint64_t bytes_in_unit(const char *unit)
{
	static const char prefixes[] = "kKmMgGtT";
	const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;

	if (prefix) {
		unit++;
		if ((*unit == 'i' || *unit == 'I') && unit[1])
			unit++;
	}
	if (*unit == 'b' || *unit == 'B')
		unit++;
	if (*unit)
		return 0;
	return prefix ? KIB << 10 * ((prefix - prefixes) / 2) : 1;
}

int parse_size(const char *text, uint64_t *out)
{
	struct quantity quantity;
	uint64_t factor;
	int ret = split_quantity(text, &quantity);

	if (ret)
		return ret;
	factor = bytes_in_unit(quantity.unit);
	if (!factor || (factor == 1 && quantity.fraction_len))
		return -EINVAL;
	return scale_quantity(&quantity, factor, out);
}

/* Return: the number of nanoseconds in @unit, or 0 if it is not a unit of time. */
static uint64_t nanoseconds_in_unit(const char *unit)
{
	static const struct {
		const char *name;
		uint64_t nanoseconds;
	} units[] = {
		{ "", SEC },	   { "ms", MSEC },	{ "s", SEC },
		{ "m", 60 * SEC }, { "h", 3600 * SEC }, { "d", 86400 * SEC },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strcmp(unit, units[i].name) == 0)
			return units[i].nanoseconds;
	return 0;
}

int parse_duration(const char *text, int64_t *out)
{
	struct quantity quantity;
	uint64_t factor, value;
	int ret;

	if (strcmp(text, "inf") == 0) {
		*out = FOREVER;
		return 0;
	}
	ret = split_quantity(text, &quantity);
	if (ret)
		return ret;
	factor = nanoseconds_in_unit(quantity.unit);
	if (!factor)
		return -EINVAL;
	if (scale_quantity(&quantity, factor, &value) || value >= DURATION_LIMIT)
		return -ERANGE;
	*out = value;
	return 0;
}
