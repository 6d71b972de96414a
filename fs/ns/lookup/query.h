/*
 * query.h: getting a lookup result from the store, by new requests or from a prefetched reply.
 *
 * Ownership: the caller frees the metadata of each result.
 * Blocking:  the query functions wait for the store.
 */
#pragma once

#include "ns/inode/path_pin.h"
#include "result.h"

/* Find out whether @name is a file, a directory or absent, by two or three parallel requests. */
int query_name(const struct path_pin *dir, const char *name, struct lookup_result *out);

/* The same, for a check before a change: the answer never comes from the index. */
int query_name_afresh(const struct path_pin *dir, const char *name, struct lookup_result *out);

/*
 * Check by one request that @name is still a directory with some key below it. If it is not, @out
 * has NAME_ABSENT, though the name may exist in another form.
 */
int query_known_dir(const struct path_pin *dir, const char *name, bool has_bare_key,
		    struct lookup_result *out);

/* Send one HEAD. If @key does not exist, this returns 0, with NAME_ABSENT in @out. */
int query_head(struct ns *ns, const char *key, bool of_marker, bool may_be_cached,
	       struct lookup_result *out);

/* Return: whether a prefetched reply about @name was there, and can still be trusted. */
bool query_prefetched_head(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
			   struct lookup_result *out);

/*
 * Turn the prefetched @head into a result, if answer_is_current() accepts it or the HEAD was sent
 * after @began, the start of the caller's operation. The metadata of @head is moved or freed in
 * either case. Return: whether @out was filled in.
 */
bool result_from_prefetch(struct ns *ns, struct inode *dir, const char *name, bool is_dir,
			  struct head_result *head, int64_t began, struct lookup_result *out);

/* Whether an answer about @name from @asked_at is within the ttl, and the name is unchanged. */
bool answer_is_current(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at);

/*
 * Whether many names have just been created in @dir, with no lookup of a stored file in between. A
 * lookup does not say whether a creation will follow, so this is the best guess. Outside such a
 * run, the lookup may be for a file that another client has only just stored, which a prefetched
 * listing would not show.
 */
bool dir_is_in_create_run(const struct path_pin *dir);
