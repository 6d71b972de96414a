#include "commit_doubt.h"

#include <string.h>

#include "commit_requests.h"
#include "upload/multipart.h"
#include "version_ancestry.h"

void commit_doubt_clear(struct commit_doubt *doubt)
{
	fields_free(&doubt->meta);
	*doubt = (struct commit_doubt){ 0 };
}

bool commit_doubt_is_about(const struct commit_doubt *doubt, const char *etag)
{
	return doubt->pending && strcmp(doubt->replaces, etag) == 0;
}

/* If memory is short, the metadata stays empty. The attempt then cannot be repeated. */
static void note_doubt(struct commit_doubt *doubt, struct dirty_file *dirty)
{
	const struct object_upload *upload = &dirty->upload;
	uint64_t from = dirty->base_len;
	struct ancestry ancestry;

	commit_doubt_clear(doubt);
	doubt->pending = true;
	stpcpy(doubt->replaces, upload->target->replaces);
	fields_copy(&doubt->meta, &upload->meta);
	doubt->size = dirty->size;
	doubt->attempt.starts = (struct range){ from, from + 1 };
	ancestry_read(&upload->meta, dirty->size, "", &ancestry);
	doubt->attempt.names[0] = ancestry.items[0];
	if (dirty->base) {
		version_ancestry(dirty->base, &upload->base_meta, &ancestry);
		doubt->attempt.base = ancestry.items[0];
	}
}

static int repeat_attempt(struct dirty_file *dirty, const struct commit_doubt *doubt,
			  struct version **out)
{
	struct object_upload *upload = &dirty->upload;
	const struct commit_target *target = upload->target;
	struct commit_target repeated = *target;
	int ret;

	if (!doubt->meta.count)
		return -ENOMEM;
	repeated.meta = doubt->meta;
	upload->target = &repeated;
	upload->keeps_write_id = true;
	ret = dirty_file_commit(dirty, out);
	multipart_drain(upload);
	upload->keeps_write_id = false;
	upload->target = target;
	return ret;
}

int dirty_file_commit_or_doubt(struct dirty_file *dirty, struct commit_doubt *doubt,
			       struct version **out)
{
	struct upload_failure *failure = &dirty->upload.failure;
	bool repeats = commit_doubt_is_about(doubt, dirty->upload.target->replaces);
	int ret;

	failure->may_have_won = false;
	ret = repeats ? repeat_attempt(dirty, doubt, out) : dirty_file_commit(dirty, out);
	if (ret && failure->may_have_won && !repeats)
		note_doubt(doubt, dirty);
	doubt->corrupt |= ret && failure->doubted;
	return ret;
}

int dirty_file_take_object(struct dirty_file *dirty, struct store_reply *head, struct version **out)
{
	struct object_upload *upload = &dirty->upload;

	*out = version_create(dirty->cache, upload->target->key);
	if (!*out)
		return -ENOMEM;
	(*out)->object = head->object;
	version_learn_id(*out, head->version);
	fields_move(&upload->meta, &head->meta);
	upload->meta_outdated = upload->lacks_ancestry = false;
	return 0;
}
