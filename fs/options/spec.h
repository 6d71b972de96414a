/* spec.h: the description of one -o option, and helpers for parsing its value. */
#pragma once

#include "options.h"

#define DURATION_EXAMPLES "such as 30, 1.5s or 5m (the units are ms, s, m, h and d)"

/* An array of these ends with an entry whose name is NULL. */
struct option_spec {
	const char *name;

	/* How --help shows the value, such as "SIZE" or "on|off". NULL if the option takes none. */
	const char *value_syntax;

	/* Store @value, which is NULL if the option takes none. Return: whether it is valid. */
	bool (*set)(struct options *options, const char *value);

	/* Describes the valid values, to follow "expected" in an error message. */
	const char *expected;

	/* The description in --help, or NULL to leave the option out. */
	const char *help;

	/* Keep the value out of error messages: even a mistyped secret gives most of it away. */
	bool secret;
};

const struct option_spec *option_find_in(const struct option_spec *specs, const char *name);

/*
 * Set the option of @spec to @value, which is NULL if none was given. Error messages use @name: the
 * option's own name, or that of the environment variable that @value came from.
 */
int option_apply(struct options *options, const struct option_spec *spec, const char *name,
		 const char *value, struct err *err);

/* Return: a copy of @len bytes of @text that lasts until options_free(); NULL if out of memory. */
char *options_copy_string(struct options *options, const char *text, size_t len);

/* Whether @name starts with a letter or digit, and has only letters, digits, "-", "." and "_". */
bool option_is_plain_name(const char *name);

/* Return: whether @value is a number in @base that is at most @max. Only then is *@out set. */
bool option_parse_u32(const char *value, unsigned base, uint32_t max, uint32_t *out);
