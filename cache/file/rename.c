#include "cache/move.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "state.h"

/* All that a file needs under its new key, made ready so that move_end() cannot fail. */
struct move_hold {
	struct target target;
	struct version *base, *next;
};

/* Return: 0, or -ENOENT without a word in the log. The caller ends @head. */
static int look_at(struct cache *cache, const char *key, struct store_req *head)
{
	*head = (struct store_req){ .op = STORE_HEAD, .key = key };
	return store_call(cache->store, head) == -ENOENT ? -ENOENT : store_report(head);
}

static int retype(const struct move *move, struct fields *meta)
{
	const char *type = fields_get(meta, META_TYPE);

	if (move->old_type && type && strcmp(type, move->old_type) == 0)
		fields_set(meta, META_TYPE, move->new_type);
	return fields_error(meta);
}

/* A @source with no ETag yet becomes what is there. The caller ends @head. */
static int look_at_source(struct move *move, struct version *source, struct store_req *head)
{
	int ret = look_at(move->cache, move->from, head);

	if (!ret && !*source->object.etag)
		source->object = head->reply.object;
	if (ret ? ret != -ENOENT : strcmp(head->reply.object.etag, source->object.etag) == 0)
		return ret;
	source->gone = move->source_gone = true;
	return -ESTALE;
}

/* The metadata is read afresh, as another client can change it and leave the ETag. */
static int copy_object(struct move *move, struct version *source, struct move_hold *hold)
{
	struct store_req head;
	int ret = look_at_source(move, source, &head);

	memcpy(move->original.etag, source->object.etag, sizeof(move->original.etag));
	move->original.meta_hash = meta_hash(&head.reply.meta);
	hold->target.mtime = (struct timespec){ .tv_sec = head.reply.object.mtime };
	hold->target.replaces_any = move->replace;
	hold->target.expected = move->expected;
	fields_move(&hold->target.meta, &head.reply.meta);
	store_req_fini(&head);
	if (ret)
		return ret;
	ret = retype(move, &hold->target.meta) ?: store_as(source, &hold->target, &hold->base);
	move->copied = !ret;
	if (ret == -ESTALE) { /* either end may have changed */
		look_at_source(move, source, &head);
		store_req_fini(&head);
	}
	return ret;
}

static int copy_without_file(struct move *move, struct move_hold *hold)
{
	struct version *source = version_create(move->cache, move->from);
	int ret = source ? copy_object(move, source, hold) : -ENOMEM;

	version_put(source);
	return ret;
}

/* Such a file may be waiting to replace an object already, which goes with the old name. */
static int aim_unstored(struct move *move, struct move_hold *hold)
{
	struct store_req head;
	int ret = look_at(move->cache, move->to, &head);

	if (!ret)
		memcpy(hold->target.replaces, head.reply.object.etag, STORE_ETAG_SIZE);
	store_req_fini(&head);
	memcpy(move->original.etag, move->file->target.replaces, sizeof(move->original.etag));
	if (!ret && !move->replace)
		return -ESTALE;
	return ret == -ENOENT ? 0 : ret;
}

/* With the turn. */
static int copy_file(struct move *move, struct move_hold *hold)
{
	struct file *file = move->file;
	int ret;

	move->source_gone = file->error || file->removed;
	ret = move->source_gone ? -ESTALE : turn_check(file);
	if (!ret && file->waiting) {
		ret = turn_prepare_rename(file);
		move->source_gone = file->error == -ESTALE; /* the name is somebody else's by now */
	}
	if (!ret && file->draft && (file->draft->upload.id || (move->commit_first && file->base))) {
		log_info("\"%s\": committing early, to rename it", move->from);
		ret = turn_commit(file);
	}
	if (ret)
		return ret;
	turn_expect_copy(file);
	ret = file->base ? copy_object(move, file->base, hold) : aim_unstored(move, hold);
	if (ret || (!file->draft && !file->waiting))
		return ret;
	hold->next = version_create(move->cache, move->to);
	if (!hold->next)
		return -ENOMEM;
	return fields_copy(&hold->target.meta, &file->target.meta)
		       ?: retype(move, &hold->target.meta);
}

static void hold_free(struct move_hold *hold)
{
	version_put(hold->next);
	version_put(hold->base);
	fields_free(&hold->target.meta);
	free(hold->target.key);
	free(hold);
}

int move_copy(struct move *move)
{
	struct move_hold *hold = calloc(1, sizeof(*hold));
	int ret;

	if (hold)
		hold->target.key = strdup(move->to);
	if (!hold || !hold->target.key) {
		free(hold);
		return -ENOMEM;
	}
	if (move->file)
		turn_take(move->file);
	ret = move->file ? copy_file(move, hold) : copy_without_file(move, hold);
	if (move->file && !ret) {
		move->hold = hold;
		return 0;
	}
	if (move->file)
		turn_end(move->file);
	hold_free(hold);
	return ret;
}

/* No condition knows of metadata, and the ETag does not change with it. Hence the HEAD. */
static int delete_original(const struct move *move)
{
	const struct move_original *original = &move->original;
	struct store_req req;
	int ret = look_at(move->cache, move->from, &req);
	bool same = !ret && strcmp(req.reply.object.etag, original->etag) == 0 &&
		    (!original->meta_hash || original->meta_hash == meta_hash(&req.reply.meta));

	store_req_fini(&req);
	if (!same)
		return ret ?: -ESTALE;
	req = (struct store_req){ .op = STORE_DELETE,
				  .key = move->from,
				  .if_match = original->etag,
				  .just_looked = true };
	ret = store_call(move->cache->store, &req);
	if (ret == -ESTALE && req.reply.repeated)
		ret = 0; /* a store may say so of a key that we have just deleted */
	else if (ret != -ESTALE)
		store_report_unless_absent(&req);
	store_req_fini(&req);
	return ret;
}

int move_delete(const struct move *move)
{
	int ret = *move->original.etag ? delete_original(move) : 0;

	if (ret == -ESTALE)
		log_warn("\"%s\" was written by someone else during a rename, and stays",
			 move->from);
	return ret == -ENOENT || ret == -ESTALE ? 0 : ret;
}

static void take_new_key(struct file *file, struct move_hold *hold)
{
	char *old_key = file->target.key;

	pthread_mutex_lock(&file->lock);
	file->target.key = hold->target.key;
	memcpy(file->target.replaces, hold->target.replaces, sizeof(file->target.replaces));
	pthread_mutex_unlock(&file->lock);
	hold->target.key = old_key;
	turn_adopt(file, hold->base, &hold->target.meta);
	if (file->draft)
		draft_rebase(file->draft, hold->base, hold->next);
	else
		version_put(hold->next);
	if (file->waiting)
		turn_renamed(file);
	hold->base = hold->next = NULL;
}

void move_end(struct move *move, bool moved)
{
	if (!move->hold)
		return;
	if (moved)
		take_new_key(move->file, move->hold);
	turn_end(move->file);
	hold_free(move->hold);
	move->hold = NULL;
}
