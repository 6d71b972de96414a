#include "version_ancestry.h"

#include <stdlib.h>
#include <string.h>

#include "cache/journal.h"
#include "journal/change.h"

/* No other mount has seen a provisional ETag, so it counts as unknown. */
void object_ancestry(struct cache *cache, const char *key, const struct store_object *object,
		     const struct fields *meta, struct ancestry *out)
{
	char etag[STORE_ETAG_SIZE];

	stpcpy(etag, object->etag);
	journal_resolve_etag(cache->journal, key, etag);
	ancestry_read(meta, object->size, etag_is_provisional(etag) ? "" : etag, out);
}

void version_ancestry(struct version *version, const struct fields *meta, struct ancestry *out)
{
	if (version->ancestry)
		*out = *version->ancestry;
	else
		object_ancestry(version->cache, version->key, &version->object, meta, out);
}

void version_set_ancestry(struct version *version, const struct fields *meta)
{
	struct ancestry *ancestry = malloc(sizeof(*ancestry));

	if (ancestry)
		object_ancestry(version->cache, version->key, &version->object, meta, ancestry);
	version->ancestry = ancestry;
}

bool dirty_file_extends_base(const struct dirty_file *dirty)
{
	return dirty->base && dirty->base_len == dirty->base->object.size && !dirty->patched;
}

/*
 * A multipart upload that has begun, and the retry of a deferred commit, have their write id
 * already, and so their ancestry cannot be recorded any more.
 */
void commit_ancestry_begin(struct dirty_file *dirty, const struct fields *base_meta,
			   struct ancestry *scratch)
{
	struct object_upload *upload = &dirty->upload;
	const struct ancestor *previous = upload->target->last_commit;

	if (!dirty_file_extends_base(dirty) || upload->keeps_write_id)
		return;
	version_ancestry(dirty->base, base_meta, scratch);
	upload->ancestry = scratch;
	upload->ancestry_size = dirty->size;
	upload->lacks_ancestry = upload->id;
	if (!upload->lacks_ancestry)
		ancestry_add(scratch,
			     ancestry_next(scratch, previous ? *previous : (struct ancestor){ 0 }));
}

/* The next commit needs the ancestry if the stored metadata lacks it, or is not kept. */
static void remember_in_version(struct object_upload *upload)
{
	struct version *stored = upload->new_version;
	struct ancestry recorded;

	version_ancestry(stored, &upload->meta, &recorded);
	upload->lacks_ancestry &= recorded.count == 1;
	ancestry_add(upload->ancestry, recorded.items[0]);
	stored->ancestry = malloc(sizeof(*stored->ancestry));
	if (stored->ancestry)
		*stored->ancestry = *upload->ancestry;
}

/* A commit that has failed may have been stored all the same, unless it has plainly lost a race. */
void commit_ancestry_end(struct dirty_file *dirty, int result)
{
	struct object_upload *upload = &dirty->upload;

	if (!upload->ancestry)
		return;
	if (upload->target->last_commit && !upload->lacks_ancestry &&
	    (result != -ESTALE || upload->failure.may_have_won))
		*upload->target->last_commit = upload->ancestry->items[0];
	if (result)
		upload->lacks_ancestry = false;
	else if (upload->lacks_ancestry || upload->meta_outdated)
		remember_in_version(upload);
	upload->ancestry = NULL;
}

void record_ancestry_for_retry(const struct dirty_file *dirty, struct fields *meta)
{
	struct ancestry ancestry;

	if (!dirty_file_extends_base(dirty))
		return;
	version_ancestry(dirty->base, &dirty->upload.base_meta, &ancestry);
	ancestry_add(&ancestry, ancestry_next(&ancestry, (struct ancestor){ 0 }));
	ancestry_write(meta, dirty->size, &ancestry);
}
