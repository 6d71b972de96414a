/*
 * create_check.h: checking that a name is free, before a file or directory is created under it.
 *
 * This normally takes a round trip to the store, whatever the ttl. That would double the run time
 * of a program that creates many files. So during a long "create run" (many creations in quick
 * succession; see prefetch/create_run.h), a listing up to a second old is trusted instead. If
 * another client has taken the name since the listing, our conditional PUT fails.
 *
 * Each check returns 0 if the name is free, -ESTALE if it is taken, or the store's error.
 */
#pragma once

#include "ns/inode/path_pin.h"

/* Ask the store; but with commit=background, a recent answer will do. */
int create_check_name(const struct path_pin *dir, const char *name);

int create_check_file(const struct path_pin *dir, const char *name, int open_flags);

/* During a long create run, *@free_at is set to when the name was found free; otherwise to 0. */
int create_check_dir(const struct path_pin *dir, const char *name, int64_t *free_at);

/*
 * @dir has been made during a long create run, so files are likely to be created in it next. Record
 * that @dir was empty at @free_at, so that their names need no check in the store.
 */
void create_check_note_new_dir(struct ns *ns, struct inode *dir, const char *key, int64_t free_at);
