/* parse.h: strict parsers of numbers. Each takes the whole text and returns 0, -EINVAL or -ERANGE.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Exactly @len digits in @base (8, 10 or 16): no sign, blank or prefix. */
int parse_digits(const char *text, size_t len, unsigned base, uint64_t *out);
int parse_u64(const char *text, uint64_t *out);

/* "4096", "8M", "128mb", "1GiB": K, M, G and T are powers of 1024 however they are spelt. */
int parse_size(const char *text, uint64_t *out);

/* "30", "0.25" or "inf", as nanoseconds or FOREVER. */
int parse_seconds(const char *text, int64_t *out);
