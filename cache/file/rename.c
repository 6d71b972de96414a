/* Renaming an object, and moving its open file, with any unsaved changes, to the new key. */
#include "cache/rename.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "commit.h"
#include "deferred_commit.h"
#include "dirty_lifecycle.h"
#include "io_lock.h"
#include "log_commit.h"
#include "retry.h"
#include "write/commit_requests.h"
#include "write/dirty_file.h"

/*
 * Everything that the file needs under its new key. It is allocated by move_copy(), so that
 * move_end() cannot fail.
 */
struct move_prepared {
	struct commit_target target;
	struct version *base, *new_version;
};

/* Send a HEAD. Any error but -ENOENT is logged. The caller calls store_req_fini() on @head. */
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

/*
 * Check that the old key still holds @source. If @source has no ETag yet, it is set to whatever is
 * there. The caller calls store_req_fini() on @head.
 */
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

/*
 * Send the RENAME @req. If it is refused after a lost reply, it may have happened all the same.
 * @moved gets the ETag that the store has given the object, if any. It is NULL for a tree.
 */
static int call_rename(struct cache *cache, struct store_req *req, struct store_object *moved)
{
	int ret = store_call(cache->store, req);
	bool refused = ret == -ESTALE || ret == -ENOENT;

	if (refused && req->reply.repeated) {
		log_error("rename \"%s\": a reply was lost, and a name has changed since",
			  req->key);
		ret = -EIO; /* on -ESTALE, the kernel would repeat the rename */
	} else if (!refused && ret != -EOPNOTSUPP) {
		store_report(req);
	}
	if (!ret && moved && *req->reply.object.etag)
		stpcpy(moved->etag, req->reply.object.etag);
	store_req_fini(req);
	return ret;
}

int move_tree(struct cache *cache, const char *from, const char *to)
{
	return call_rename(
		cache, &(struct store_req){ .op = STORE_RENAME, .key = to, .source = from }, NULL);
}

/* Make the version that @source will be, once the store has moved it to the new key. */
static int prepare_moved_version(struct move *move, struct version *source,
				 struct move_prepared *prepared)
{
	prepared->base = version_create(move->cache, move->to);
	if (!prepared->base)
		return -ENOMEM;
	prepared->base->object = source->object;
	return 0;
}

/* The conditions on the new key are those that a copy would have. */
static int rename_object(struct move *move, struct version *source, struct move_prepared *prepared)
{
	const char *type = fields_get(&prepared->target.meta, META_TYPE);
	const char *expected = move->replace ? move->expected : "";
	struct store_req req = { .op = STORE_RENAME,
				 .key = move->to,
				 .source = move->from,
				 .source_etag = source->object.etag,
				 .size = source->object.size,
				 .if_match = expected && *expected ? expected : NULL,
				 .if_absent = expected && !*expected,
				 .compares = !expected || *expected,
				 .only_if_repeated = move->replace };
	int ret;

	if (move->method != MOVE_BY_RENAME || !move->cache->store->renames)
		return -EOPNOTSUPP;
	if (move->old_type && type && strcmp(type, move->new_type) == 0 &&
	    strcmp(type, move->old_type) != 0)
		req.content_type = type;
	ret = prepare_moved_version(move, source, prepared)
		      ?: call_rename(move->cache, &req, &prepared->base->object);
	if (ret) {
		version_put(prepared->base);
		prepared->base = NULL;
		return ret == -ENOENT ? -ESTALE : ret;
	}
	*move->original.etag = '\0';
	version_move_extents(prepared->base, source);
	return 0;
}

/*
 * Copy @source to the new key. Its metadata is read again first, because another client can change
 * it without changing the ETag.
 */
static int copy_object(struct move *move, struct version *source, struct move_prepared *prepared)
{
	struct store_req head;
	int ret = head_source(move, source, &head);

	memcpy(move->original.etag, source->object.etag, sizeof(move->original.etag));
	move->original.meta_hash = store_meta_hash(&head.reply.meta);
	prepared->target.mtime = (struct timespec){ .tv_sec = head.reply.object.mtime };
	prepared->target.replaces_any = move->replace;
	prepared->target.expected = move->expected;
	if (move->replace)
		prepared->target.intent = (struct write_intent){ WRITE_WHOLE, .sets_attrs = true };
	fields_move(&prepared->target.meta, &head.reply.meta);
	store_req_fini(&head);
	if (ret)
		return ret;
	ret = update_content_type(move, &prepared->target.meta)
		      ?: rename_object(move, source, prepared);
	if (ret == -EOPNOTSUPP)
		ret = copy_version(source, &prepared->target.meta, &prepared->target,
				   &prepared->base);
	move->copied = !ret;
	if (ret == -ESTALE) { /* find out if it is the source that has changed */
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

/*
 * Rename a file that has never been stored. It needs no copy, but its commit must replace whatever
 * the new key holds. If an earlier rename moved the file onto an existing object, that object is
 * still under the old key, and is the original that move_delete() must delete.
 */
static int prepare_unstored(struct move *move, struct move_prepared *prepared)
	REQUIRES(file_io_lock)
{
	struct store_req head;
	int ret = head_object(move->cache, move->to, &head);

	if (!ret)
		memcpy(prepared->target.replaces, head.reply.object.etag, STORE_ETAG_SIZE);
	store_req_fini(&head);
	memcpy(move->original.etag, move->file->content.target.replaces,
	       sizeof(move->original.etag));
	if (!ret && !move->replace)
		return -ESTALE;
	return ret == -ENOENT ? 0 : ret;
}

/* Whatever the old key holds will be under the new key, for the file's next commit to replace. */
static int prepare_with_tree(struct move *move, struct move_prepared *prepared)
	REQUIRES(file_io_lock)
{
	struct file *file = move->file;
	struct version *base = file->content.base;
	int ret = base ? prepare_moved_version(move, base, prepared) : 0;

	memcpy(prepared->target.replaces, file->content.target.replaces, STORE_ETAG_SIZE);
	if (base && !ret)
		prepared->base->gone = base->gone;
	return ret;
}

/*
 * Prepare to rename a file whose commit is deferred. If the file has never been stored and all its
 * bytes are on disk, rewriting its manifest is enough. Any other file needs a copy in the store,
 * and so has to be committed first.
 */
static int resolve_deferred(struct file *file) REQUIRES(file_io_lock)
{
	return file->content.base || file->content.dirty || file->content.deferred->upload_id
		       ? file_commit(file)
		       : retry_check_store(file);
}

/* A draft must not appear under the new name without what has been written since. */
static bool must_commit_first(const struct move *move) REQUIRES(file_io_lock)
{
	const struct file_content *content = &move->file->content;

	return content->dirty->upload.id ||
	       (content->base && (move->commit_first || meta_is_draft(&content->target.meta)));
}

static int copy_file(struct move *move, struct move_prepared *prepared) REQUIRES(file_io_lock)
{
	struct file *file = move->file;
	int ret;

	move->source_gone = file->failure.error || file->removed;
	ret = move->source_gone ? -ESTALE : file_check_failure(file);
	if (!ret && file->content.deferred) {
		ret = resolve_deferred(file);
		/* -ESTALE means that another client has written the old name. */
		move->source_gone = file->failure.error == -ESTALE;
	}
	if (!ret && file->content.dirty && must_commit_first(move)) {
		log_info("\"%s\": committing early, to rename it", move->from);
		ret = file_commit(file);
	}
	if (ret)
		return ret;
	file_expect_copy(file);
	if (move->method == MOVE_WITH_TREE)
		ret = prepare_with_tree(move, prepared);
	else if (file->content.base)
		ret = copy_object(move, file->content.base, prepared);
	else
		ret = prepare_unstored(move, prepared);
	if (ret || (!file->content.dirty && !file->content.deferred))
		return ret;
	prepared->new_version = version_create(move->cache, move->to);
	if (!prepared->new_version)
		return -ENOMEM;
	return fields_copy(&prepared->target.meta, &file->content.target.meta)
		       ?: update_content_type(move, &prepared->target.meta);
}

/* On success the file's I/O lock stays held, until move_end(). */
static int lock_and_copy_file(struct move *move, struct move_prepared *prepared)
{
	int ret;

	file_io_lock(move->file);
	log_end_snapshot(move->file);
	ret = copy_file(move, prepared);
	if (ret)
		file_io_unlock(move->file);
	else
		file_io_lock_park(move->file);
	return ret;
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
	ret = move->file ? lock_and_copy_file(move, prepared) : copy_without_file(move, prepared);
	if (move->file && !ret)
		move->prepared = prepared;
	else
		prepared_free(prepared);
	return ret;
}

/*
 * The metadata is checked too, because another client may have changed only that. Such a change
 * leaves the ETag as it is, so no precondition would notice.
 */
int move_delete_all(struct move *const *moves, size_t count)
{
	struct store_victim victims[MOVE_DELETE_MAX], *victim = victims;
	int ret;

	for (size_t i = 0; i < count; i++)
		if (*moves[i]->original.etag)
			*victim++ =
				(struct store_victim){ .key = moves[i]->from,
						       .etag = moves[i]->original.etag,
						       .meta_hash = moves[i]->original.meta_hash };
	ret = store_unlink_many(moves[0]->cache->store, victims, victim - victims);
	victim = victims;
	for (size_t i = 0; i < count; i++) {
		int result = *moves[i]->original.etag ? victim++->result : 0;

		if (result == -ESTALE)
			log_warn("\"%s\" was written by someone else during a rename, and stays",
				 moves[i]->from);
		moves[i]->deleted = !result || result == -ESTALE;
	}
	return ret;
}

int move_delete(struct move *move)
{
	return move_delete_all(&move, 1);
}

/*
 * A file that has moved with its tree keeps its metadata. Its cached data has stayed with the old
 * version, in case the store would not move the tree.
 */
static void take_new_key(struct move *move) REQUIRES(file_io_lock)
{
	struct file *file = move->file;
	struct move_prepared *prepared = move->prepared;
	bool with_tree = move->method == MOVE_WITH_TREE;
	char *old_key = file->content.target.key;

	LOCK(&file->state_lock);
	lease_release_later(file->name_lease);
	file->name_lease = NULL;
	file->content.target.key = prepared->target.key;
	memcpy(file->content.target.replaces, prepared->target.replaces,
	       sizeof(file->content.target.replaces));
	/* A file that has never been stored leaves it to its commit to take the new name. */
	if (move->method == MOVE_BY_RENAME && !file->content.base) {
		file->history.claims_name = !move->replace;
		file->history.wrote = file->history.overwrote = file->history.sets_attrs = true;
		file->history.from_empty |= !file->content.size;
	}
	UNLOCK(&file->state_lock);
	prepared->target.key = old_key;
	if (with_tree && prepared->base)
		version_move_extents(prepared->base, file->content.base);
	file_adopt(file, prepared->base, with_tree ? NULL : &prepared->target.meta);
	if (file->content.dirty)
		dirty_file_rebase(file->content.dirty, prepared->base, prepared->new_version);
	else
		version_put(prepared->new_version);
	if (file->content.deferred)
		deferred_rename(file);
	prepared->base = prepared->new_version = NULL;
}

void move_end(struct move *move, bool moved)
{
	if (!move->prepared)
		return;
	file_io_lock_resume(move->file);
	if (moved)
		take_new_key(move);
	file_io_unlock(move->file);
	prepared_free(move->prepared);
	move->prepared = NULL;
}
