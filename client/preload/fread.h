/*
 * fread.h: fread() by the direct path. libc's own calls of read() cannot be interposed.
 *
 * Threading: any thread.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef size_t fread_function(void *data, size_t size, size_t count, FILE *stream);

/*
 * Do what fread() does, with @real for whatever the direct path does not deliver. Return: whether
 * we have, with the result in @result. If not, nothing has changed, not even errno.
 */
bool try_fread(void *data, size_t size, size_t count, FILE *stream, fread_function *real,
	       size_t *result);
