#include "exclusive_create.h"

#include "ns/inode/expire_all.h"
#include "ns/inode/thread_runs.h"
#include "ns/lookup/create_check.h"
#include "ns/lookup/result.h"

static bool needs_lease(struct ns *ns, const char *name, pid_t thread)
{
	LOCK_GUARD(&ns->lock);

	return !commits_in_background(ns) &&
	       (file_name_is_lock(name) || !thread_run_makes_files_locked(ns, thread));
}

/*
 * The file may be a lock, or just one of the first of a copied tree. Two things are kept for the
 * sake of the latter. The directories above the file exist, because the file will. And by default
 * only a run of new files goes by the missing names, which rsync has looked for well in advance.
 */
static void expire_others(const struct path_pin *dir, const char *name)
{
	struct ns *ns = dir->ns;
	bool keep_missing = ns->config.recheck_missing && !file_name_is_lock(name);

	expire_all(ns, keep_missing ? EXPIRE_FOUND_LATER : EXPIRE_NAMES_LATER);

	LOCK_GUARD(&ns->lock);
	result_confirm_parents_locked(ns, dir->inode, clock_now());
}

/* The store is asked after the lease is ours, because its last holder may have stored the file. */
int exclusive_create_claim(const struct path_pin *dir, const char *name, pid_t thread,
			   struct lease **out)
{
	struct ns *ns = dir->ns;
	struct ns_key key;
	int ret = key_join(ns, &dir->key, name, "", &key);

	*out = NULL;
	if (ret || !needs_lease(ns, name, thread))
		return ret;
	ret = lease_acquire(ns->config.leases, LEASE_CREATE, key.text, &(struct lock_wait){ 0 },
			    out);
	if (ret || !*out)
		return ret == -EWOULDBLOCK ? -EEXIST : ret;
	ret = create_check_name(dir, name);
	if (!ret) {
		expire_others(dir, name);
		return 0;
	}
	lease_release(*out);
	*out = NULL;
	return ret == -ESTALE ? -EEXIST : ret;
}
