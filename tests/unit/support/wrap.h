/* wrap.h: defining a replacement for a function that the linker has been told to --wrap. */
#pragma once

#include <errno.h>

#define WRAP(type, name, ...)                                                                      \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)

static inline int fail_with(int error)
{
	errno = error;
	return -1;
}
