/*
 * ini.h: the parser for AWS's credentials file and config file.
 *
 * A mistake in a file causes as few failures as is safe. An ambiguous value fails only the lookup
 * of that key. A malformed line fails any lookup in its section. The whole file fails only for a
 * setting that comes before any section, or for a malformed line that may have been meant to start
 * a section. No message quotes a line, because any line may hold a secret.
 *
 * Ownership: entries and their strings last until aws_ini_free(). The path is borrowed.
 */
#pragma once

#include "base/err.h"
#include "base/strbuf.h"
#include "text_file.h"

struct aws_section {
	const char *type; /* "profile", "services", "sso-session", or empty */
	const char *name;
};

/* One line of the file: a setting, the start of a section, or a malformed line. */
struct aws_entry {
	struct aws_section section;
	const char *block; /* the key that this line is indented under, such as "s3"; or empty */
	const char *key;   /* in lower case; empty if the line is not a setting */
	const char *value;
	const char *problem; /* what is wrong with the value or the line, or NULL */
	const char *path;
	unsigned line;
};

struct aws_ini { /* all zeros is an empty file */
	struct strbuf text;
	struct aws_entry *entries;
	size_t count;
};

/* Call aws_ini_free() whatever the result. */
int aws_ini_load(const char *path, struct aws_ini *out, struct err *err);
void aws_ini_free(struct aws_ini *ini);

/* The line that opens @section, or NULL. */
const struct aws_entry *aws_ini_section(const struct aws_ini *ini, struct aws_section section);

/*
 * Look up @key in @section. @block is the parent key that @key is indented under, such as "s3", or
 * "" for none. *@out is set to NULL if the key is absent or its value is empty.
 */
int aws_ini_get(const struct aws_ini *ini, struct aws_section section, const char *block,
		const char *key, const struct aws_entry **out, struct err *err);

/* Set the message to "PATH:LINE: ...". Evaluates to -EINVAL. */
#define aws_ini_error(err, entry, ...)                                                             \
	(err_format(err, __VA_ARGS__),                                                             \
	 err_wrap(err, -EINVAL, "%s:%u", (entry)->path, (entry)->line))
