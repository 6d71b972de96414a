/* table.h: the words of -o, in groups. Each file here has one group, and what follows from it. */
#pragma once

#include "options.h"

#define DURATION_EXAMPLES "such as 30, 1.5s or 5m (the units are ms, s, m, h and d)"

struct option_word {
	const char *name;
	const char *form; /* of its value, for --help; NULL for a flag, whose setter gets NULL */
	bool (*set)(struct options *options, const char *value); /* whether the value is good */
	const char *wanted;					 /* what would be */
	const char *help; /* NULL to leave it out of --help */
	bool secret;	  /* a value that is mistyped is still most of it */
};

/* Each ends in a word without a name. */
extern const struct option_word store_words[], rdma_words[], cache_words[], mount_words[];

const struct option_word *option_find(const char *name);

/* @name is the option's, or that of the variable that stands for it. */
int option_apply(struct options *options, const struct option_word *word, const char *name,
		 const char *value, struct err *err);

/* Take a list of options, with commas between. */
int option_apply_list(struct options *options, const char *list, struct err *err);

/* Return: a copy that lasts as long as @options, or NULL. */
char *options_keep(struct options *options, const char *text, size_t len);

bool option_is_plain(const char *name);
bool option_u32(const char *value, unsigned base, uint32_t max, uint32_t *out);

/* @chosen if there is one, or else the variable @name, which counts as unset if it is empty. */
const char *option_or_env(const char *chosen, const char *name);

/* The defaults come before the command line is read, and the rest after. */
void store_options_default(struct options *options);
int store_options_settle(struct options *options, struct err *err);
void store_options_free(struct options *options);
int rdma_options_default(struct options *options, struct err *err);
void cache_options_default(struct options *options);
int cache_options_settle(struct options *options, struct err *err);
void mount_options_default(struct options *options);

/* mount.c: whether this is a word that only mount(8) or systemd has a use for. */
bool option_is_for_others(const char *name);
extern const char *const words_for_others[]; /* up to NULL, and without those that start with x- */

/* hints.c: explain that there is no option @name. Return: -EINVAL. */
int option_refuse(const char *name, struct err *err);

/* Every group, for those that go through them all. It ends in one without a title. */
extern const struct option_group {
	const char *title;
	const struct option_word *words;
} option_groups[];
