/* "s3rdmafs recover --store": storing a kept change on request, whatever its cause and its age. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cache/journal.h"
#include "deferred_commit.h"

/*
 * Version 1 of the manifest has no metadata, so use the current object's. If there is no such
 * object, the file's mode is unknown, so make it accessible to its owner only.
 */
static int default_meta(struct cache *cache, struct kept *kept, const struct store_reply *head)
{
	struct attrs private = { .known = ATTR_MODE, .type = S_IFREG, .mode = S_IRUSR | S_IWUSR };

	if (fields_copy(&kept->meta, &head->meta))
		return -ENOMEM;
	meta_contents_changed(&kept->meta);
	if (head->result && cache->store_times)
		meta_write(&kept->meta, &private);
	meta_new_write_id(&kept->meta);
	return fields_error(&kept->meta);
}

/*
 * Check that storing @kept would not overwrite another client's version. If @kept needs unchanged
 * bytes from its base version, also check that the object still exists.
 */
static int check_base(struct cache *cache, struct kept *kept, const struct store_reply *head,
		      struct err *err)
{
	bool is_patch = kept_bytes(kept, KEPT_UNCHANGED);
	struct store_object current = head->object;

	journal_resolve_etag(cache->journal, kept->key, current.etag);
	journal_resolve_etag(cache->journal, kept->key, kept->base.etag);
	if (head->result ? !is_patch
			 : strcmp(current.etag, kept->base.etag) == 0 ||
				   kept_base_was_queued(kept, head) ||
				   meta_same_write(&head->meta, &kept->meta))
		return 0;
	if (head->result)
		return err_set(err, -ESTALE,
			       "it changes an object that has been deleted; --replace stores it "
			       "with zeros for what was not changed");
	return err_set(err, -ESTALE, "the name holds another version; --replace %s",
		       is_patch ? "lays the changes over that one" : "overwrites that");
}

/*
 * Set the file's base to the object that @head found, so that the commit replaces that object. It
 * need not be the version that the kept change was made to.
 */
static int set_base(struct file *file, const struct store_reply *head)
{
	struct version *current =
		head->result ? NULL : version_create(file->cache, file->content.target.key);

	if (!head->result && !current)
		return -ENOMEM;
	if (current)
		current->object = head->object;
	version_put(file->content.base);
	file->content.base = current;
	stpcpy(file->content.target.replaces, current ? head->object.etag : "");
	return 0;
}

static int prepare(struct cache *cache, struct kept *kept, bool replace, struct store_req *head,
		   struct err *err)
{
	uint64_t lost = kept_bytes(kept, KEPT_LOST);
	int ret;

	if (lost)
		return err_set(err, -ENODATA, "%s of it is lost; --extract gets the rest",
			       size_text(lost).text);
	if (kept->upload_id && kept->part_size != cache->grid.first_size)
		return err_set(err, -EINVAL, "its upload needs a mount with part_size=%" PRIu64 "M",
			       kept->part_size / MIB);
	ret = store_call(cache->store, head);
	if (ret && ret != -ENOENT)
		return err_set(err, ret, "%s", head->reply.err.msg);
	ret = replace ? 0 : check_base(cache, kept, &head->reply, err);
	if (!ret && !kept->meta.count && default_meta(cache, kept, &head->reply))
		ret = err_nomem(err);
	return ret;
}

int kept_store(struct cache *cache, struct kept *kept, bool replace, struct err *err)
{
	struct store_req head = { .op = STORE_HEAD, .key = kept->key };
	int ret = prepare(cache, kept, replace, &head, err);
	struct file *file;

	if (!ret && file_create_waiting(cache, kept, &file))
		ret = err_nomem(err);
	if (ret) {
		kept_free(kept);
	} else {
		ret = set_base(file, &head.reply) ? err_nomem(err) : file_retry(file, false, err);
		file_destroy(file);
	}
	store_req_fini(&head);
	return ret;
}
