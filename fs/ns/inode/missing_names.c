#include "missing_names.h"

#include <stdlib.h>

#include "name_changes.h"

struct missing_name {
	int64_t asked_at, expires_at;
	UT_hash_handle hh;
	char key[];
};

/* The directory's serial number, and then the name. */
struct missing_name_key {
	size_t len;
	char bytes[sizeof(uint64_t) + NAME_MAX];
};

/* Return: false if @name is too long for any file. */
static bool make_key(const struct inode *dir, const char *name, struct missing_name_key *out)
{
	size_t len = strlen(name);

	if (len > NAME_MAX)
		return false;
	memcpy(mempcpy(out->bytes, &dir->serial, sizeof(dir->serial)), name, len);
	out->len = sizeof(dir->serial) + len;
	return true;
}

static struct missing_name *find_locked(struct ns *ns, const struct missing_name_key *key)
	REQUIRES(ns_lock)
{
	struct missing_name *entry;

	HASH_FIND(hh, ns->missing_names, key->bytes, key->len, entry);
	return entry;
}

/* Return: NULL if memory is short. */
static struct missing_name *insert_locked(struct ns *ns, const struct missing_name_key *key)
	REQUIRES(ns_lock)
{
	struct missing_name *entry = malloc(sizeof(*entry) + key->len);

	if (!entry)
		return NULL;
	memcpy(entry->key, key->bytes, key->len);
	HASH_ADD_KEYPTR(hh, ns->missing_names, entry->key, key->len, entry);
	if (HASH_ADDED(entry->hh))
		return entry;
	free(entry);
	return NULL;
}

/* Dropping one name for each that is added is enough to keep the table from growing. */
static void trim_locked(struct ns *ns) REQUIRES(ns_lock)
{
	struct missing_name *oldest = ns->missing_names;

	if (clock_now() < oldest->expires_at && HASH_COUNT(oldest) <= ns->config.files_max)
		return;
	HASH_DEL(ns->missing_names, oldest);
	free(oldest);
}

void missing_names_add_locked(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at,
			      int64_t ttl)
{
	struct missing_name_key key;
	struct missing_name *entry;

	if (!ttl || !make_key(dir, name, &key))
		return;
	entry = find_locked(ns, &key) ?: insert_locked(ns, &key);
	if (!entry)
		return;
	entry->asked_at = asked_at;
	entry->expires_at = clock_add(clock_now(), ttl);
	trim_locked(ns);
}

int64_t missing_names_asked_at(struct ns *ns, struct inode *dir, const char *name)
{
	struct missing_name_key key;
	LOCK_GUARD(&ns->lock);
	const struct missing_name *entry = make_key(dir, name, &key) ? find_locked(ns, &key) : NULL;

	if (!entry || clock_now() >= entry->expires_at ||
	    entry->asked_at <= ns->missing_expired_at || inode_child_locked(ns, dir, name) ||
	    name_changed_since_locked(ns, dir, name, entry->asked_at))
		return 0;
	return entry->asked_at;
}

void missing_names_fini(struct ns *ns)
{
	struct missing_name *entry, *following;

	ASSUME_LOCKED(&ns->lock); /* no other thread is left */
	entry = ns->missing_names;
	HASH_CLEAR(hh, ns->missing_names);
	for (; entry; entry = following) {
		following = entry->hh.next;
		free(entry);
	}
}
