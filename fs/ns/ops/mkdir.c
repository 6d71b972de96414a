/* Creating a directory, by storing its marker. */
#include "dir_marker.h"
#include "new_attrs.h"
#include "ns/inode/dir_names.h"
#include "ns/inode/name_changes.h"
#include "ns/inode/stat.h"
#include "ns/inode/thread_runs.h"
#include "ns/lookup/create_check.h"
#include "ns/lookup/result.h"

static int add_directory(const struct path_pin *dir, const char *name, pid_t thread,
			 struct lookup_result *result, struct ns_entry *out)
{
	LOCK_GUARD(&dir->ns->lock);
	struct inode *inode;
	int ret;

	name_changes_record_locked(dir->ns, dir->inode, name, false);
	result->asked_at = clock_now();
	ret = result_apply_locked(dir->ns, dir->inode, name, result, &inode);
	if (ret)
		return ret == -EAGAIN ? -ESTALE : ret;
	dir_names_note_new_locked(inode);
	thread_run_note_made_locked(dir->ns, inode, thread, false);
	stat_describe_locked(dir->ns, inode, out);
	return 0;
}

/*
 * If several clients make the same directory, the conditional PUT lets one succeed. The others get
 * ESTALE, so their kernels look the name up again and find the directory.
 */
int ns_mkdir(struct ns *ns, struct inode *dir, const char *name, const struct ns_creator *maker,
	     struct ns_entry *out)
{
	struct lookup_result result = { .kind = NAME_DIR, .has_marker = true, .has_meta = true };
	PIN_PATH(pin, ns, dir);
	struct ns_key key;
	int64_t free_at = 0;
	int ret = key_join(ns, &pin.key, name, "/", &key);

	if (!ret)
		ret = create_check_dir(&pin, name, &free_at);
	if (!ret)
		ret = new_attrs_make(&pin, name, S_IFDIR, maker, &result.meta);
	if (!ret)
		ret = marker_create(ns, key.text, &result.meta);
	if (!ret)
		ret = add_directory(&pin, name, maker->thread, &result, out);
	else
		lookup_distrust(ns, dir, name);
	if (!ret && free_at)
		create_check_note_new_dir(ns, out->inode, key.text, free_at);
	fields_free(&result.meta);
	return ret;
}
