/* unit.h: cmocka, with the headers that it needs first. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/clock.h"

/* A repeatable number below @limit (xorshift64). *@seed must not be 0. */
static inline uint64_t pick(uint64_t *seed, uint64_t limit)
{
	*seed ^= *seed << 13;
	*seed ^= *seed >> 7;
	*seed ^= *seed << 17;
	return *seed % limit;
}

#define wait_until(condition)                                                                      \
	for (int64_t deadline = clock_now() + 60 * SEC; !(condition); usleep(1000))                \
	assert_true(clock_now() < deadline)

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("\"%s\" lacks \"%s\"", text, part);                               \
	} while (0)
