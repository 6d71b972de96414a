/* text_file.h: reading the small text files that hold settings, keys and tokens. */
#pragma once

#include "base/err.h"
#include "base/strbuf.h"

#define AWS_FILE_MAX MIB

/* Append the whole file to @out. A named pipe is refused, so this never waits for a writer. */
int aws_read_file(const char *path, struct strbuf *out, struct err *err);

/* Strip white space and byte-order marks from both ends, in place. Return: the new start. */
char *aws_trim(char *text);
