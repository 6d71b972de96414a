/*
 * fuzz.h: what the fuzz targets share. docs/testing.md says how to run them.
 *
 * Inputs are text wherever the parser's are, so that a seed can be written and a finding read.
 * So that an input can be repeated, time() stands still, and random_bytes() starts afresh.
 */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/strbuf.h"

#define FUZZ_NOW 1369353600 /* 20130524T000000Z */

/* What is left of an input. It is not NUL-terminated. */
struct input {
	const char *data;
	size_t len;
};

/* Each target has this. It must leave no memory and no descriptor behind. */
void fuzz_one(struct input input);

/* A target may have this, to set up what all its inputs share. */
int LLVMFuzzerInitialize(int *argc, char ***argv);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline bool same_text(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline struct input input_of(const char *text)
{
	return (struct input){ text, strlen(text) };
}

static inline struct input input_in(const struct strbuf *sb)
{
	return (struct input){ strbuf_str(sb), sb->len };
}

static inline bool same_bytes(struct input a, struct input b)
{
	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

/* Take what comes before @separator, and drop that. Without one, take all. */
struct input take_until(struct input *input, const char *separator);
struct input take_bytes(struct input *input, size_t most);

/* These end at a NUL, and are the caller's to free. A read past their end is a finding. */
char *text_of(struct input input);
char *take_line(struct input *input);

/* Take "NAME: VALUE" lines, up to an empty one. As in HTTP, a value loses its outer blanks. */
void take_fields(struct input *input, struct fields *out);

/* Append @input to @out, with each "$NAME" that is among @variables replaced by its value. */
void expand(struct input input, const struct fields *variables, struct strbuf *out);

/* A directory under TMPDIR, which is made by the first call and removed at exit. */
const char *scratch_dir(void);

void remove_tree(const char *path); /* if it is there */
void write_file(const char *path, struct input content);
