/*
 * marker.h: keeping a directory in the store, by an empty object "name/" that has its attributes.
 *
 * Other tools leave none, or one in an older style: "name" with a directory's content type, or
 * "name_$folder$". Those are believed and removed, and never written.
 *
 * Blocking: all wait for the store.
 */
#pragma once

#include "ns/inode/path_pin.h"

/* Sign @meta, and store it at @key. -ESTALE: with @if_absent, somebody else's is there. */
int marker_put(struct ns *ns, const char *key, struct fields *meta, bool if_absent);

/* The same for a directory that has an inode, which then takes @meta. */
int marker_store(const struct visit *dir, struct fields *meta, bool if_absent);

int marker_ensure(const struct visit *dir); /* give it one if it has none */

/* The same, so that it outlives its last entry, unless it is known to have one. It may fail. */
void marker_keep(const struct visit *dir);

enum marker_style {
	MARKER_SLASH = 1 << 0,
	MARKER_TYPED = 1 << 1,
	MARKER_FOLDER = 1 << 2,
};

struct survey {
	unsigned old_markers; /* a mask of enum marker_style */
	bool has_marker, has_entries;
	bool is_file; /* an ordinary object has the name */
};

/* What is under @name in @dir, by three requests at once. Unsaved files count as entries. */
int marker_survey(const struct visit *dir, const char *name, struct survey *out);

int marker_remove(const struct visit *dir, const char *name, unsigned styles);
