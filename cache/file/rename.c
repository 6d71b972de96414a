#include "cache/move.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "state.h"

/* All that a file needs under its new key, made ready so that move_end() cannot fail. */
struct move_prepared {
	struct commit_target target;
	struct version *base, *new_version;
};

/* Return: 0, or -ENOENT without a word in the log. The caller ends @head. */
static int head_object(struct cache *cache, const char *key, struct store_req *head)
{
	*head = (struct store_req){ .op = STORE_HEAD, .key = key };
	return store_call(cache->store, head) == -ENOENT ? -ENOENT : store_report(head);
}

static int update_content_type(const struct move *move, struct fields *meta)
{
	const char *type = fields_get(meta, META_TYPE);

	if (move->old_type && type && strcmp(type, move->old_type) == 0)
		fields_set(meta, META_TYPE, move->new_type);
	return fields_error(meta);
}

/* A @source with no ETag yet becomes what is there. The caller ends @head. */
static int head_source(struct move *move, struct version *source, struct store_req *head)
{
	int ret = head_object(move->cache, move->from, head);

	if (!ret && !*source->object.etag)
		source->object = head->reply.object;
	if (ret ? ret != -ENOENT : strcmp(head->reply.object.etag, source->object.etag) == 0)
		return ret;
	source->gone = move->source_gone = true;
	return -ESTALE;
}

/* The metadata is read afresh, as another client can change it and leave the ETag. */
static int copy_object(struct move *move, struct version *source, struct move_prepared *prepared)
{
	struct store_req head;
	int ret = head_source(move, source, &head);

	memcpy(move->original.etag, source->object.etag, sizeof(move->original.etag));
	move->original.meta_hash = meta_hash(&head.reply.meta);
	prepared->target.mtime = (struct timespec){ .tv_sec = head.reply.object.mtime };
	prepared->target.replaces_any = move->replace;
	prepared->target.expected = move->expected;
	fields_move(&prepared->target.meta, &head.reply.meta);
	store_req_fini(&head);
	if (ret)
		return ret;
	ret = update_content_type(move, &prepared->target.meta)
		      ?: copy_version(source, &prepared->target, &prepared->base);
	move->copied = !ret;
	if (ret == -ESTALE) { /* either end may have changed */
		head_source(move, source, &head);
		store_req_fini(&head);
	}
	return ret;
}

static int copy_without_file(struct move *move, struct move_prepared *prepared)
{
	struct version *source = version_create(move->cache, move->from);
	int ret = source ? copy_object(move, source, prepared) : -ENOMEM;

	version_put(source);
	return ret;
}

/* Such a file may be waiting to replace an object already, which goes with the old name. */
static int prepare_unstored(struct move *move, struct move_prepared *prepared)
{
	struct store_req head;
	int ret = head_object(move->cache, move->to, &head);

	if (!ret)
		memcpy(prepared->target.replaces, head.reply.object.etag, STORE_ETAG_SIZE);
	store_req_fini(&head);
	memcpy(move->original.etag, move->file->target.replaces, sizeof(move->original.etag));
	if (!ret && !move->replace)
		return -ESTALE;
	return ret == -ENOENT ? 0 : ret;
}

/* With the turn. */
static int copy_file(struct move *move, struct move_prepared *prepared)
{
	struct file *file = move->file;
	int ret;

	move->source_gone = file->error || file->removed;
	ret = move->source_gone ? -ESTALE : file_check_failure(file);
	if (!ret && file->deferred) {
		ret = retry_before_rename(file);
		move->source_gone = file->error == -ESTALE; /* the name is somebody else's by now */
	}
	if (!ret && file->dirty && (file->dirty->upload.id || (move->commit_first && file->base))) {
		log_info("\"%s\": committing early, to rename it", move->from);
		ret = file_commit(file);
	}
	if (ret)
		return ret;
	file_expect_copy(file);
	ret = file->base ? copy_object(move, file->base, prepared)
			 : prepare_unstored(move, prepared);
	if (ret || (!file->dirty && !file->deferred))
		return ret;
	prepared->new_version = version_create(move->cache, move->to);
	if (!prepared->new_version)
		return -ENOMEM;
	return fields_copy(&prepared->target.meta, &file->target.meta)
		       ?: update_content_type(move, &prepared->target.meta);
}

static void prepared_free(struct move_prepared *prepared)
{
	version_put(prepared->new_version);
	version_put(prepared->base);
	fields_free(&prepared->target.meta);
	free(prepared->target.key);
	free(prepared);
}

int move_copy(struct move *move)
{
	struct move_prepared *prepared = calloc(1, sizeof(*prepared));
	int ret;

	if (prepared)
		prepared->target.key = strdup(move->to);
	if (!prepared || !prepared->target.key) {
		free(prepared);
		return -ENOMEM;
	}
	if (move->file)
		file_io_lock(move->file);
	ret = move->file ? copy_file(move, prepared) : copy_without_file(move, prepared);
	if (move->file && !ret) {
		move->prepared = prepared;
		return 0;
	}
	if (move->file)
		file_io_unlock(move->file);
	prepared_free(prepared);
	return ret;
}

/* No condition knows of metadata, and the ETag does not change with it. Hence the HEAD. */
static int delete_original(const struct move *move)
{
	const struct move_original *original = &move->original;
	struct store_req req;
	int ret = head_object(move->cache, move->from, &req);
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

static void take_new_key(struct file *file, struct move_prepared *prepared)
{
	char *old_key = file->target.key;

	pthread_mutex_lock(&file->lock);
	file->target.key = prepared->target.key;
	memcpy(file->target.replaces, prepared->target.replaces, sizeof(file->target.replaces));
	pthread_mutex_unlock(&file->lock);
	prepared->target.key = old_key;
	file_adopt(file, prepared->base, &prepared->target.meta);
	if (file->dirty)
		dirty_file_rebase(file->dirty, prepared->base, prepared->new_version);
	else
		version_put(prepared->new_version);
	if (file->deferred)
		deferred_rename(file);
	prepared->base = prepared->new_version = NULL;
}

void move_end(struct move *move, bool moved)
{
	if (!move->prepared)
		return;
	if (moved)
		take_new_key(move->file, move->prepared);
	file_io_unlock(move->file);
	prepared_free(move->prepared);
	move->prepared = NULL;
}
