/*
 * fuzz.h: what the fuzz targets share. scripts/fuzz builds and runs them.
 *
 * Where a parser takes text, its target's input is text too, so that people can write seeds and
 * read findings. To make every input reproducible, time() always returns FUZZ_NOW, and
 * random_bytes() restarts the same sequence for each input.
 */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/strbuf.h"

#define FUZZ_NOW 1369353600 /* 20130524T000000Z */

/* The part of an input that has not been consumed yet. It is not NUL-terminated. */
struct input {
	const char *data;
	size_t len;
};

/* Each target defines this, to run one input. It must leak no memory and no descriptor. */
void fuzz_one(struct input input);

/* A target may define this, to set up the state that all its inputs share. */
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

/*
 * Consume and return the bytes before @separator, and skip the separator. If there is none, consume
 * everything.
 */
struct input take_until(struct input *input, const char *separator);
struct input take_bytes(struct input *input, size_t most);

/*
 * Return a copy as a string, cut at the first NUL, which the caller frees. It is allocated at its
 * exact size, so AddressSanitizer reports any read past its end.
 */
char *text_of(struct input input);
char *take_line(struct input *input);

/* Consume "NAME: VALUE" lines, up to an empty line. As in HTTP, each value is trimmed. */
void take_fields(struct input *input, struct fields *out);

/* Append @input to @out, with each "$NAME" that is among @variables replaced by its value. */
void expand(struct input input, const struct fields *variables, struct strbuf *out);

/* A directory under TMPDIR, which is made by the first call and removed at exit. */
const char *scratch_dir(void);

void remove_tree(const char *path); /* a missing @path is no error */
void write_file(const char *path, struct input content);
