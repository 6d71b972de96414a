/* window_file.h: how a test gets bytes into and out of a passive peer's window. */
#pragma once

#include <err.h>
#include <stdbool.h>
#include <stdio.h>

static inline void window_file_copy(char *window, size_t size, const char *path, bool save)
{
	FILE *file = fopen(path, save ? "w" : "r");

	if (!file)
		err(1, "%s", path);
	if (save)
		fwrite(window, 1, size, file);
	else if (!fread(window, 1, size, file))
		errx(1, "%s is empty", path);
	fclose(file);
}
