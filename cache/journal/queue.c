#include "queue.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "upload/race_rule.h"

enum {
	LOOK_AHEAD = 64 /* changes */
};

size_t queue_seek(const struct change_queue *queue, const char *key)
{
	size_t low = 0, high = queue->key_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(queue->keys[middle]->key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct queued_key *queue_find(const struct change_queue *queue, const char *key)
{
	size_t at = queue_seek(queue, key);

	return at < queue->key_count && strcmp(queue->keys[at]->key, key) == 0 ? queue->keys[at]
									       : NULL;
}

static bool is_write(const struct key_use *use)
{
	return use == &use->change->write;
}

struct change *queue_last_write(const struct queued_key *line)
{
	if (!line || !line->uses)
		return NULL;
	for (const struct key_use *use = line->uses->prev;; use = use->prev) {
		if (is_write(use))
			return use->change;
		if (use == line->uses)
			return NULL;
	}
}

static struct queued_key *add_line(struct change_queue *queue, const char *key)
{
	struct queued_key *line = queue_find(queue, key);
	size_t at = queue_seek(queue, key);

	if (line)
		return line;
	if (queue->key_count == queue->key_room) {
		size_t room = MAX(2 * queue->key_room, 64);
		struct queued_key **keys = reallocarray(queue->keys, room, sizeof(void *));

		if (!keys)
			return NULL;
		queue->keys = keys;
		queue->key_room = room;
	}
	line = calloc(1, sizeof(*line) + strlen(key) + 1);
	if (!line)
		return NULL;
	stpcpy(line->key, key);
	memmove(queue->keys + at + 1, queue->keys + at, (queue->key_count++ - at) * sizeof(void *));
	queue->keys[at] = line;
	return line;
}

static void drop_line_if_empty(struct change_queue *queue, struct queued_key *line)
{
	size_t at;

	if (!line || line->uses)
		return;
	at = queue_seek(queue, line->key);
	memmove(queue->keys + at, queue->keys + at + 1, (--queue->key_count - at) * sizeof(void *));
	free(line);
}

void queue_unprepare(struct change_queue *queue, struct change *change)
{
	drop_line_if_empty(queue, change->write.line);
	drop_line_if_empty(queue, change->read.line);
	change->write.line = change->read.line = NULL;
}

int queue_prepare(struct change_queue *queue, struct change *change)
{
	bool reads = change_reads_other_key(change);

	change->write.line = add_line(queue, change->key);
	change->read.line = reads ? add_line(queue, change->source) : NULL;
	if (change->write.line && (!reads || change->read.line))
		return 0;
	queue_unprepare(queue, change);
	return -ENOMEM;
}

static struct change **list_of(struct change_queue *queue, const struct change *change)
{
	return change->kind == CHANGE_DELETE ? &queue->deletes : &queue->writes;
}

/* Both of these search from the end, which is where nearly every change belongs. */
static void insert_use(struct key_use *use)
{
	struct key_use *first = use->line ? use->line->uses : NULL;
	struct key_use *before = first ? first->prev : NULL;

	while (before && before->change->order > use->change->order)
		before = before == first ? NULL : before->prev;
	if (use->line)
		DL_APPEND_ELEM(use->line->uses, before, use);
}

static void insert_change(struct change **list, struct change *change)
{
	struct change *before = *list ? (*list)->prev : NULL;

	while (before && before->order > change->order)
		before = before == *list ? NULL : before->prev;
	DL_APPEND_ELEM(*list, before, change);
}

static void remove_use(struct key_use *use)
{
	struct key_use **first = use->line ? &use->line->uses : NULL;

	if (!first)
		return;
	(use->next ?: *first)->prev = use->prev;
	*(use == *first ? first : &use->prev->next) = use->next;
}

static void remove_change(struct change_queue *queue, struct change *change)
{
	remove_use(&change->write);
	remove_use(&change->read);
	queue_unprepare(queue, change);
	DL_DELETE(*list_of(queue, change), change);
	queue->count--;
	queue->bytes -= change->data.len;
	change_put(change);
}

struct change *queue_find_change(const struct change_queue *queue, const char *key, uint64_t id)
{
	const struct queued_key *line = queue_find(queue, key);

	for (const struct key_use *use = line ? line->uses : NULL; use; use = use->next)
		if (is_write(use) && use->change->id == id)
			return use->change;
	return NULL;
}

void queue_add(struct change_queue *queue, struct change *change)
{
	struct change *old = queue_find_change(queue, change->key, change->supersedes);

	insert_use(&change->write);
	insert_use(&change->read);
	insert_change(list_of(queue, change), change);
	queue->count++;
	queue->bytes += change->data.len;
	if (change->kind == CHANGE_DELETE && *change->replaces)
		queue->last_removal = MAX(queue->last_removal, change->order);
	if (old)
		remove_change(queue, old);
}

void queue_clear(struct change_queue *queue)
{
	while (queue->writes || queue->deletes)
		remove_change(queue, queue->writes ?: queue->deletes);
	free(queue->keys);
	*queue = (struct change_queue){ 0 };
}

static struct change *first_before(const struct queued_key *line, uint64_t order)
{
	return line && line->uses && line->uses->change->order < order ? line->uses->change : NULL;
}

struct change *queue_blocker(const struct change_queue *queue, const char *key, uint64_t order,
			     bool clashes_only)
{
	struct change *found = clashes_only ? NULL : first_before(queue_find(queue, key), order);
	char path[STORE_KEY_MAX + 2];
	size_t len = strlen(key);

	for (size_t end = 0; end < len && !found; end++) {
		if (key[end] != '/')
			continue;
		stpcpy(mempcpy(path, key, end), "/");
		found = clashes_only ? NULL : first_before(queue_find(queue, path), order);
		path[end] = '\0';
		found = found ?: first_before(queue_find(queue, path), order);
	}
	stpcpy(stpcpy(path, key), "/");
	for (size_t at = queue_seek(queue, path);
	     !found && at < queue->key_count && skip_prefix(queue->keys[at]->key, path); at++)
		found = first_before(queue->keys[at], order);
	return found;
}

static bool source_is_written(const struct key_use *read)
{
	for (const struct key_use *use = read->line->uses; use != read; use = use->next)
		if (is_write(use))
			return false;
	return true;
}

/* If no other file of the directory follows soon, @change is taken to be its last. */
static bool is_last_in_directory(const struct change *change, size_t dir_len)
{
	const struct change *each = change->next;

	for (int i = 0; each && i < LOOK_AHEAD; each = each->next, i++)
		if (strncmp(each->key, change->key, dir_len) == 0 &&
		    !strchr(each->key + dir_len, '/') && !change_is_to_marker(each))
			return false;
	return true;
}

/* A change that a program waits for gives way only to others of that kind. */
static bool has_write_before(const struct queued_key *line, const struct change *change)
{
	for (const struct key_use *use = line->uses; use && use->change->order < change->order;
	     use = use->next)
		if (is_write(use) && use->change->kind != CHANGE_DELETE &&
		    (use->change->urgent || !change->urgent))
			return true;
	return false;
}

/* The file that a program writes last may say that the others are complete. */
static bool would_overtake_directory(const struct change_queue *queue, const struct change *change)
{
	const char *slash = strrchr(change->key, '/');
	size_t dir_len = slash ? slash + 1 - change->key : 0;
	char dir[STORE_KEY_MAX + 1];

	if (change == queue->writes || change_is_to_marker(change) ||
	    !is_last_in_directory(change, dir_len))
		return false;
	*(char *)mempcpy(dir, change->key, dir_len) = '\0';
	for (size_t at = queue_seek(queue, dir);
	     at < queue->key_count && skip_prefix(queue->keys[at]->key, dir); at++)
		if (has_write_before(queue->keys[at], change))
			return true;
	return false;
}

bool queue_is_ready(const struct change_queue *queue, const struct change *change)
{
	if (change->write.line->uses != &change->write)
		return false;
	if (change->kind == CHANGE_DELETE)
		return !queue->writes || queue->writes->order > change->order;
	return (!change->read.line || source_is_written(&change->read)) &&
	       !queue_blocker(queue, change->key, change->order, false) &&
	       !would_overtake_directory(queue, change);
}

bool queue_is_overwritten(const struct change *change)
{
	const struct key_use *next = change->write.next;

	return change->kind != CHANGE_DELETE && next && is_write(next) &&
	       next->change->kind != CHANGE_COPY &&
	       strcmp(next->change->replaces, change->object.etag) == 0;
}

static void replace_etag(char etag[STORE_ETAG_SIZE], const char *old, const char *new)
{
	if (strcmp(etag, old) == 0)
		stpcpy(etag, new);
}

/*
 * The source of a copy that has failed may be the only place where those bytes are. So whatever was
 * to delete or overwrite it next must fail too.
 */
static void spare_source(const struct change *copy)
{
	for (const struct key_use *use = copy->read.next; use; use = use->next) {
		if (is_write(use)) {
			stpcpy(use->change->replaces, ETAG_WITHDRAWN);
			return;
		}
	}
}

/* Contents that were damaged in the log may have been meant to replace what is deleted next. */
static void withdraw_later_deletes(const struct change_queue *queue, uint64_t order)
{
	for (struct change *each = queue->deletes; each; each = each->next)
		if (each->order > order && *each->replaces)
			stpcpy(each->replaces, ETAG_WITHDRAWN);
}

/*
 * @next was to replace what @failed writes, and now replaces what that was to replace. So it takes
 * over the condition, and the metadata against which another client's changes are found. If @failed
 * was a rename, the key still has an unrelated object, from which nothing may be inherited.
 */
static void take_over(struct change *next, struct change *failed)
{
	stpcpy(next->replaces, failed->replaces);
	if (next->predecessor == next->key && failed->predecessor == failed->key) {
		fields_move(&next->base_meta, &failed->base_meta);
	} else if (next->predecessor == next->key) {
		next->predecessor = NULL;
		fields_free(&next->base_meta);
	}
	next->intent = race_join_intents(failed->intent, next->intent);
	/* An append that has failed may have been stored, so it is never added again. */
	if (failed->intent.kind == WRITE_APPEND && next->intent.kind == WRITE_APPEND)
		next->intent.kind = WRITE_PATCH;
	next->oldest = MIN(next->oldest, failed->oldest ?: next->oldest);
	next->urgent |= failed->urgent;
}

/*
 * After any other failure, the changes that build on this one keep its provisional ETag as their
 * condition, and so fail in their turn.
 */
void queue_end(struct change_queue *queue, struct change *change,
	       const struct change_outcome *outcome)
{
	if (!outcome->error && change->kind != CHANGE_DELETE) {
		for (const struct key_use *use = change->write.next; use; use = use->next) {
			replace_etag(use->change->replaces, change->object.etag, outcome->etag);
			replace_etag(use->change->source_etag, change->object.etag, outcome->etag);
		}
	} else if (queue_is_overwritten(change)) {
		take_over(change->write.next->change, change);
	} else if (outcome->error) {
		spare_source(change);
		if (outcome->error == -EBADMSG)
			withdraw_later_deletes(queue, change->order);
	}
	remove_change(queue, change);
}
