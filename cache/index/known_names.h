/*
 * known_names.h: what the store has told this mount: which entries exist, with their attributes,
 * which do not, and which ranges of each directory have been listed.
 *
 * Replies overtake each other, and the changes that this mount makes. So each fact comes with the
 * time at which it was asked for, and is ignored if the entry has since changed or been seen to
 * differ. Times are ticks of any counter that never repeats a value.
 *
 * Nothing here fails. If the database does, everything is forgotten.
 *
 * Threading: one thread at a time.
 * Blocking:  everything may wait for the disk.
 */
#pragma once

#include "database.h"
#include "position.h"

struct known_names {
	struct database db;
	struct index_file *file;
	_Atomic uint64_t *ticks;
	uint64_t forgotten_at; /* facts that were asked for before this are ignored */
	size_t entries_since_trim;
	_Atomic int64_t quiet_until;
};

enum entry_status {
	ENTRY_ABSENT,
	ENTRY_PRESENT,
	ENTRY_OUTDATED, /* it may have changed since it was last seen */
	ENTRY_UNLISTED, /* no reply has been about it, and a listing lacks it */
	ENTRY_UNSEEN,	/* no reply has been about it, and no listing has covered it */
};

/* @file is a private one. It and @ticks are borrowed. */
void known_names_init(struct known_names *known, struct index_file *file, _Atomic uint64_t *ticks);
void known_names_fini(struct known_names *known);

struct known_object {
	struct store_entry entry; /* without a name */
	bool examined;		  /* its metadata is from a HEAD or a GET, and so complete */
};

/* With ENTRY_PRESENT, this fills in @out, if set. The caller frees its metadata. */
enum entry_status known_names_find(struct known_names *known, struct entry_key entry,
				   struct known_object *out);

/*
 * Give the page that the LIST @req would get from the position @from. Return: false, with no page
 * in the reply, unless a full page is known, or all the rest of the directory.
 */
bool known_names_list(struct known_names *known, struct store_req *req, const char *from);

/* Put into @out the position at which the last listed range before @entry ends, if there is one. */
void known_names_listed_to(struct known_names *known, struct entry_key entry, struct strbuf *out);

/*
 * Learn about one object, which is absent if @object is NULL. @meta is NULL or complete. Return:
 * whether this is believed.
 */
bool known_names_learn(struct known_names *known, struct entry_key entry,
		       const struct store_object *object, const struct fields *meta,
		       uint64_t asked_at);

/* Learn a page of @dir that starts at @from. Return: whether all of @dir has now been listed. */
bool known_names_learn_page(struct known_names *known, const char *dir, const char *from,
			    const struct store_page *page, uint64_t asked_at);

/*
 * The object @key may have changed, and with it the existence of the directories above it. Set
 * @exists if it has just been created, so that those directories are sure to exist.
 */
void known_names_outdate(struct known_names *known, const char *key, bool exists);

/* Forget all that is in or below @dir, and whether it exists. */
void known_names_forget_tree(struct known_names *known, const char *dir);
