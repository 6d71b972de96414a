/*
 * dir_marker.h: directory markers, the empty objects "name/" that hold a directory's attributes and
 * keep it in existence while it is empty.
 *
 * Other tools store no marker, or one in an old style: "name" with a directory's content type, or
 * "name_$folder$". We recognise and remove those, but never write them.
 *
 * Blocking: all wait for the store.
 */
#pragma once

#include "ns/inode/path_pin.h"

/*
 * Add a write id (a random tag that identifies this PUT) to @meta, and store a new marker with that
 * metadata at @key. -ESTALE means that another client's marker is there.
 */
int marker_create(struct ns *ns, const char *key, struct fields *meta);

/*
 * Like marker_create(), for a directory that has an inode. With @old_meta, from which @meta was
 * made, this replaces any marker. On success the inode takes ownership of @meta.
 */
int marker_store(const struct path_pin *dir, struct fields *meta, const struct fields *old_meta);

/* Store a marker for the directory if it has none. */
int marker_ensure(const struct path_pin *dir);

/*
 * Call this before taking an entry out of @dir. Without a marker, the directory would vanish with
 * its last entry, so this stores a marker unless one is known to exist. A failure is ignored.
 */
void marker_preserve_dir(const struct path_pin *dir);

enum marker_style {
	MARKER_SLASH = 1 << 0,	/* "name/" */
	MARKER_TYPED = 1 << 1,	/* "name", with a directory's content type */
	MARKER_FOLDER = 1 << 2, /* "name_$folder$" */
};

/* What the store holds under a name that may be a directory. */
struct dir_probe {
	unsigned old_markers; /* a mask of enum marker_style */
	bool has_marker, has_entries;
	bool is_file; /* an ordinary object has the name */
};

/* Examine @name in @dir, by three parallel requests. Unsaved files count as entries. */
int marker_probe(const struct path_pin *dir, const char *name, struct dir_probe *out);

/*
 * The same, for a directory that is to be removed or moved away. It takes one request if a listing
 * within the ttl shows no old-style marker. One that has been stored since counts as a later mkdir.
 */
int marker_probe_for_removal(const struct path_pin *dir, const char *name, struct dir_probe *out);

/* Delete the markers of @name in @styles, a mask of enum marker_style. */
int marker_remove(const struct path_pin *dir, const char *name, unsigned styles);
