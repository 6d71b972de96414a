/*
 * news.h: what the store holds under a name, and what that does to the tree of inodes.
 *
 * News takes time to arrive, and may be older than a change that we made meanwhile. So each piece
 * carries the time at which it was asked for, and loses against anything known since.
 */
#pragma once

#include "ns/inode/path_pin.h"

struct news {
	enum news_kind kind;
	int64_t asked_at;
	struct store_object object; /* of the file, or of a marker whose metadata is here */
	bool has_marker;	    /* false if unknown */
	bool has_bare_key;	    /* likewise; see struct inode */
	bool scouted;		    /* likewise; see struct listed */
	bool has_meta;		    /* of a directory without a marker, it is empty */
	struct fields meta;	    /* whoever takes the news in frees it */
};

/* What is left of the time for which news asked for at @asked_at may be trusted. */
int64_t ns_trust_left(const struct ns *ns, int64_t asked_at);

/* Whether it takes the metadata of an object of this size to tell what it is. */
bool news_type_is_open(const struct ns *ns, uint64_t size);

/* Make news of @head, which is of a file's key or a marker's, and is used up. */
void news_from_head(const struct ns *ns, struct head *head, bool of_marker, struct news *out);

/* Detach @inode if @news supersedes it, or else bring it up to date. */
void news_revalidate_locked(struct ns *ns, struct inode *inode, struct news *news);

/* The same for the metadata of a directory alone. */
void news_of_marker_locked(struct inode *dir, struct news *news);

/*
 * Take in @news of a name. Return: 0, with a reference in *@out; -ENOENT; or -EAGAIN if it is
 * too old to tell.
 */
int news_learn_locked(struct ns *ns, struct inode *dir, const char *name, struct news *news,
		      struct inode **out);

/*
 * When each name last changed, in a table of fixed size. Names that share a slot outdate each
 * other's news, which costs a request and nothing else.
 */
struct change *news_changes_create(void); /* for free() */
void news_outdate_locked(struct ns *ns, struct inode *dir, const char *name, int64_t until);
bool news_is_outdated_locked(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at);

/* We have made or removed the name just now. */
void news_changed_locked(struct ns *ns, struct inode *dir, const char *name, bool removed);

/* Whether we have removed it since @time. It may not remember. */
bool news_was_removed_locked(struct ns *ns, struct inode *dir, const char *name, int64_t time);

/* What we knew of the name has proved wrong. Takes the lock. Return: -ESTALE. */
int news_distrust(struct ns *ns, struct inode *dir, const char *name);

/* lookup.c: these ask the store. */

/* About a file's own key or a directory's marker, unless the inode has gone or is unsaved. */
int lookup_before_change(const struct visit *visit);

/* The same for its attributes, which a HEAD that was sent ahead, or a GET, may bring instead. */
int lookup_attrs(const struct visit *visit);

/* The file is about to be opened for reading. Give it whatever has been prefetched. */
void lookup_prefetched(const struct visit *visit);

/* Return: 0, or -ESTALE if the name is taken. */
int lookup_check_free(const struct visit *dir, const char *name);
