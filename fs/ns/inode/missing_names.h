/*
 * missing_names.h: remembering the names that lookups have found absent.
 *
 * The kernel is not allowed to remember them, because it could not be made to forget them: it does
 * not say which it has, and some versions ignore the invalidation of a missing name.
 *
 * The table holds up to files_max names, and drops the oldest first.
 */
#pragma once

#include "ns_state.h"

/* @name was absent when the store was asked at @asked_at. Believe that for a further @ttl. */
void missing_names_add_locked(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at,
			      int64_t ttl) REQUIRES(ns_lock);

/* Return: when the store was asked, if @name is still believed to be absent; or else 0. */
int64_t missing_names_asked_at(struct ns *ns, struct inode *dir, const char *name);

void missing_names_fini(struct ns *ns);
