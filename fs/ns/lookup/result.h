/*
 * result.h: what the store holds under a name, and how that updates the tree of inodes.
 *
 * A reply takes time to arrive, and this mount may have changed the name in the meantime. So each
 * result carries the time at which it was asked for, and is ignored if anything newer is known.
 */
#pragma once

#include "ns/inode/ns_state.h"

struct lookup_result {
	enum name_kind kind;
	int64_t asked_at;
	struct store_object object; /* of the file, or of the marker that @meta is from */
	bool has_marker;	    /* false if that is not known */
	bool has_bare_key;	    /* false if that is not known; see struct inode */
	bool speculative;	    /* it comes from a listing that no program asked for */
	bool cached; /* the index found the name absent, maybe long before @asked_at */
	char version_id[STORE_VERSION_SIZE]; /* of @object; empty if it is not known */

	/* Whether @meta is known. It is empty for a directory that has no marker. */
	bool has_meta;
	bool meta_is_listed; /* it lacks the fields that a listing leaves out */
	struct fields meta;  /* the owner of the result frees it, even after applying the result */
};

/*
 * Whether only its metadata can tell what an object of this size is. A small one may be a symbolic
 * link, and an empty one a special file or a directory marker in the old style.
 */
bool type_needs_metadata(const struct ns *ns, uint64_t size);

/*
 * Turn @head into a result. If the HEAD succeeded, @out takes ownership of @head->meta. @of_marker
 * says whether the HEAD was of a directory's marker or of a file's key.
 */
void result_from_head(const struct ns *ns, struct head_result *head, bool of_marker,
		      struct lookup_result *out);

/*
 * Whether @result can update the metadata of @inode. Listed metadata never replaces complete
 * metadata, on which a change may be about to be built. It can only show that to be current.
 */
bool result_meta_fits_locked(const struct inode *inode, const struct lookup_result *result)
	REQUIRES(ns_lock);

/* The type of what @result has found. For a small object, that takes its metadata. */
mode_t result_type(const struct ns *ns, const struct lookup_result *result);

/*
 * Detach @inode if @result shows that it has been removed, or replaced by a version that it cannot
 * follow; or else refresh it. A detached file can still follow.
 */
void result_revalidate_locked(struct ns *ns, struct inode *inode, struct lookup_result *result)
	REQUIRES(ns_lock);

/* A key in @dir existed at @asked_at. So did the directories above it, which need no lookup. */
void result_confirm_parents_locked(struct ns *ns, struct inode *dir, int64_t asked_at)
	REQUIRES(ns_lock);

/* Update only the metadata of @dir from @result, unless @dir already has newer metadata. */
void result_apply_marker_locked(struct inode *dir, struct lookup_result *result) REQUIRES(ns_lock);

/*
 * Apply @result to @name, making an inode if need be. Return: 0, with a reference in *@out;
 * -ENOENT; or -EAGAIN if the name may have changed since the result was asked for.
 */
int result_apply_locked(struct ns *ns, struct inode *dir, const char *name,
			struct lookup_result *result, struct inode **out) REQUIRES(ns_lock);

/* Make the next lookup of @name ask the store, as the cache may be wrong. Return: -ESTALE. */
int lookup_distrust(struct ns *ns, struct inode *dir, const char *name);
