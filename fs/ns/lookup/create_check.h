/*
 * vacancy.h: making sure that a name is free, before something is made under it.
 *
 * That takes a request, whatever the ttl. But for a program that makes many files it would double
 * the time, so there a recent listing will do. If another client has made the name since, that is
 * the first of two writers, and our commit fails.
 */
#pragma once

#include "ns/inode/path_pin.h"

/* Both give 0, -ESTALE if the name is taken, or the store's error. */
int vacancy_for_file(const struct visit *dir, const char *name, int open_flags);

/* *@free_at is when nothing was below the name, if many files are being made; or else 0. */
int vacancy_for_dir(const struct visit *dir, const char *name, int64_t *free_at);
void vacancy_begin_filling(struct ns *ns, struct inode *dir, const char *key, int64_t free_at);

/*
 * Whether many names have just been made in @dir, and no stored file looked up. A lookup does not
 * say what it is for, and elsewhere it may be for a file that another node has only just stored.
 */
bool vacancy_is_filling(const struct visit *dir);
void vacancy_found_file_locked(struct inode *dir);
