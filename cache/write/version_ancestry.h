/*
 * version_ancestry.h: the ancestry (meta/ancestry.h) of the versions that a mount holds, and of
 * those that its commits make.
 *
 * Threading: any thread, except that a dirty file is used by one at a time.
 * Blocking:  nothing here sleeps.
 */
#pragma once

#include "dirty_state.h"

/* Describe the version @object of @key, which has the metadata @meta. */
void object_ancestry(struct cache *cache, const char *key, const struct store_object *object,
		     const struct fields *meta, struct ancestry *out);

/* The same for @version. @meta is what the store holds with it, or empty if that is not known. */
void version_ancestry(struct version *version, const struct fields *meta, struct ancestry *out);

/* Have @version, which no other thread sees yet, keep the ancestry in its metadata @meta. */
void version_set_ancestry(struct version *version, const struct fields *meta);

/* Whether the dirty file still begins with all the bytes of its base. */
bool dirty_file_extends_base(const struct dirty_file *dirty);

/*
 * Call these around the requests of a commit, whose @result is given to the second. @scratch must
 * stay valid in between.
 */
void commit_ancestry_begin(struct dirty_file *dirty, const struct fields *base_meta,
			   struct ancestry *scratch);
void commit_ancestry_end(struct dirty_file *dirty, int result);

/*
 * The commit of @dirty has failed before it had a write id. Its retry will not know what it builds
 * on, so record that now in @meta, which has the id that the retry will use.
 */
void record_ancestry_for_retry(const struct dirty_file *dirty, struct fields *meta);
