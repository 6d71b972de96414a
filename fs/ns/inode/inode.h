/*
 * inode.h: the tree of inodes.
 *
 * Threading: the namespace's lock guards all here. It comes before the locks of the listings and
 *            the cache, and nothing sleeps under it (base/nosleep.h).
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "base/workq.h"
#include "ns/ns.h"
#include "ns/ops/mime.h"
#include "ns/prefetch/listing_cache.h"

/* A name that the store has been asked about, and did not have. */
struct miss {
	uint64_t hash;
	int64_t asked_at, answered_at;
};

/* New names, with no long pause between them. */
struct spree {
	unsigned made;
	int64_t at; /* of the last */
};

struct inode {
	struct inode *parent; /* holds a reference; NULL for the root */
	char *name;
	mode_t type;
	struct file *file; /* NULL for a directory */
	uint64_t number;
	uint64_t chain; /* how far above its number the last search that met it first has ended */
	uint64_t refs;	/* lookups, handles and children */
	unsigned opens; /* handles */
	unsigned writers, visits; /* of it, and below it; for writers, only by way of names */
	int64_t seen_at;	  /* when the store was last asked about it */
	bool attached;		  /* its name leads to it */
	bool numbered;		  /* it is in the table of numbers */
	bool unlinked;		  /* by us */
	bool frozen;		  /* it is being renamed or removed */
	bool kept; /* by a reference of its own, since a rename left it another key's number */

	/* A file's. */
	bool ever_opened;
	atomic_uint unheard;	    /* how many changes it has had that the kernel missed */
	unsigned reversions;	    /* the file's, as far as they have been announced */
	_Atomic pid_t last_changer; /* for its handles' users */
	unsigned relooked;	    /* how many of those an open has since had it look up */
	bool cache_bypassed; /* a write has gone around the page cache since that was last emptied
			      */
	unsigned bypassers;  /* handles that write so */
	bool queued;	     /* for a retry; the queue has a reference, and counts as a writer */
	struct inode *queue_prev, *queue_next;
	struct work reap;

	/* A directory's. */
	struct inode *children;
	struct listing listing;
	bool has_marker;    /* false if unknown */
	bool has_bare_key;  /* an empty object without the slash may be its marker, in the old style
			     */
	struct fields meta; /* the marker's */
	time_t marker_time; /* of the marker, or 0 */
	int64_t meta_at;    /* when those two were true; 0 while they are unknown */
	struct timespec touched; /* when we last changed a name in it, or 0 */
	struct miss last_miss;
	struct spree spree;

	UT_hash_handle by_name, by_number;
	struct inode *prev, *next;
};

struct ns {
	struct ns_config config;
	struct timespec started;
	struct mime *mime;
	struct listings listings;
	struct root_marker *root_marker; /* NULL unless the root's attributes are stored */
	_Atomic int64_t root_names_uncached_until;
	struct workq *movers, *closers, *dropper, *reaper;
	atomic_bool warned_of_keys, has_folder_markers;

	pthread_mutex_t lock;
	pthread_cond_t visits_changed;
	struct inode *root, *numbers;
	struct inode *all;	 /* the least recently used first */
	size_t count, droppable; /* all; and the files and kept directories */
	struct change *changes;
	struct ns_file *files;
	unsigned writers;     /* among those */
	atomic_uint releases; /* on the closers */
	struct ns_dir *dirs;

	struct spree spree; /* in any directories */

	/* retry.c */
	struct retries {
		struct workq *thread;
		struct work work;
		pthread_cond_t wake;
		struct inode *queue; /* the oldest first */
		bool running, hastened, attempting, stopping;
	} retries;

	/* drop.c */
	void (*drop)(void *context, struct inode *dir, const char *name);
	void *drop_context;
	bool dropping, sweep_due;
	size_t added_since_sweep;
	struct work sweep;
};

/* It ends in '/' for a directory, and is empty for the root. One that is too long stays so. */
struct key {
	char text[STORE_KEY_MAX + 2];
};

void inode_key_locked(const struct inode *inode, struct key *out);

/* The key of @name and @suffix in @dir. Needs no lock. Return: 0, -ENAMETOOLONG or -EILSEQ. */
int key_join(const struct ns *ns, const struct key *dir, const char *name, const char *suffix,
	     struct key *out);

/* The number that an inode made for @key now would get. */
uint64_t inode_number_locked(struct ns *ns, const char *key);

struct inode *inode_child_locked(struct inode *dir, const char *name);

/* The one after @inode in a walk of all that is attached below @top, which starts with @top. */
struct inode *inode_walk_locked(struct inode *top, struct inode *inode);

/*
 * Attach a new inode, with one reference, under a name that is free. For a file, @object is as
 * for file_create().
 */
int inode_add_locked(struct ns *ns, struct inode *dir, const char *name, mode_t type,
		     const struct store_object *object, struct inode **out);
void inode_use_locked(struct ns *ns, struct inode *inode); /* a reference, for a lookup */
void inode_put_locked(struct ns *ns, struct inode *inode, uint64_t refs);
void inode_closed_locked(struct ns *ns, struct inode *inode);

/* So that it has its number for as long as it has its name, or until inodes are too many. */
void inode_keep_locked(struct ns *ns, struct inode *inode);

/* Both may free it, unless the caller has a reference. */
void inode_detach_locked(struct ns *ns, struct inode *inode);
void inode_let_go_locked(struct ns *ns, struct inode *inode); /* if it is kept */

/* All the memory that it takes to give an inode a new name. It must stay where it is. */
struct new_name {
	char *text;
	struct inode *table; /* of children, for a directory that has none; only @filler is in it */
	struct inode filler;
};

int new_name_init(struct new_name *name, const char *text);
void new_name_fini(struct new_name *name); /* whether or not it has been used */

/* Give it @name, which is free, in @dir. It has no visits. */
void inode_move_locked(struct ns *ns, struct inode *inode, struct inode *dir,
		       struct new_name *name);

/* A directory has the state of an empty file that is saved. */
struct file_state inode_state(const struct inode *inode);

/* Whether it has changes, in it or below it, that news from the store cannot know of. */
bool inode_unsaved_locked(const struct inode *inode);

/* A writer keeps the directories above its file, for as long as that has its name in them. */
void inode_count_writers_locked(struct inode *inode, int change);

/* drop.c: have the caller of the namespace forget a name; or the least used, if they are many. */
void drop_name_locked(struct ns *ns, struct inode *dir, const char *name);
void drop_excess_locked(struct ns *ns);
void drop_await(struct ns *ns); /* all that has been asked for so far. Needs no lock. */

/* readdir.c */
void ns_close_dirs(struct ns *ns);
