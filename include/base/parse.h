/*
 * parse.h: strict parsers of numbers, sizes and durations.
 *
 * Each parser accepts the text only if all of it is valid: no sign, white space or trailing
 * characters. They use integer arithmetic, and the decimal separator is "." in every locale.
 * Each returns 0, -EINVAL for malformed text, or -ERANGE for a value that is too large, and sets
 * *@out only on success.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Parse exactly @len digits in @base (8, 10 or 16). A prefix such as "0x" is not allowed. */
int parse_digits(const char *text, size_t len, unsigned base, uint64_t *out);
int parse_u64(const char *text, uint64_t *out);

/*
 * Parse a size in bytes, such as "4096", "8M", "128mb", "1GiB" or "1.5T". K, M, G and T are powers
 * of 1024 however they are spelt. A fraction needs one of these units, and the result is rounded
 * down to a whole byte.
 */
int parse_size(const char *text, uint64_t *out);

/*
 * Parse a duration such as "30", "0.25", "500ms" or "1.5h" into nanoseconds, rounded down. The
 * units are ms, s, m, h and d, in lower case only, and a bare number is in seconds. The result must
 * be less than 2^31 seconds (68 years), except that "inf" gives FOREVER.
 */
int parse_duration(const char *text, int64_t *out);
