/*
 * ini.h: the syntax of AWS's credentials and config files.
 *
 * A line that makes no sense fails whoever looks in its section, or the whole file if it may have
 * been meant to open one. A value that could be read in two ways fails only whoever asks for it.
 * No message quotes a line, as any may hold a secret.
 *
 * Ownership: entries and their strings last until aws_ini_free(). The path is borrowed.
 */
#pragma once

#include "base/err.h"
#include "base/strbuf.h"

#define AWS_FILE_MAX MIB

struct aws_section {
	const char *type; /* "profile", "services", "sso-session", or empty */
	const char *name;
};

struct aws_entry {
	struct aws_section section;
	const char *block; /* the key that it is indented under, or empty */
	const char *key;   /* in lower case; empty for a line that is no setting */
	const char *value;
	const char *doubt; /* what is wrong with the value or the line, or NULL */
	const char *path;
	unsigned line;
};

struct aws_ini { /* zeroed, it is an empty file */
	struct strbuf text;
	struct aws_entry *entries;
	size_t count;
};

/* Call aws_ini_free() whatever the result. */
int aws_ini_load(const char *path, struct aws_ini *out, struct err *err);
void aws_ini_free(struct aws_ini *ini);

/* The line that opens @section, or NULL. */
const struct aws_entry *aws_ini_section(const struct aws_ini *ini, struct aws_section section);

/* *@out is NULL if the key is absent or has no value. @block is empty for none. */
int aws_ini_get(const struct aws_ini *ini, struct aws_section section, const char *block,
		const char *key, const struct aws_entry **out, struct err *err);

/* Set the message to "PATH:LINE: ...". Evaluates to -EINVAL. */
#define aws_refuse(err, entry, ...)                                                                \
	(err_format(err, __VA_ARGS__),                                                             \
	 err_wrap(err, -EINVAL, "%s:%u", (entry)->path, (entry)->line))

/* Drop the blanks and line ends around @text, in place, and any byte-order mark. */
char *aws_trim(char *text);

/* file.c: append all of a text file. It never waits for a writer, as at a pipe. */
int aws_read_file(const char *path, struct strbuf *out, struct err *err);
