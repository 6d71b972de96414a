/*
 * queue.h: the queued changes, in order and by key, and the rules for what must wait for what.
 *
 * Each key has a line of the changes that write it or copy from it. Changes are sent in parallel,
 * except that:
 *
 * - A change waits for those before it in its key's line, and a copy for its source to be written.
 * - A write waits for the markers of the directories above it, and for earlier changes to a file
 *   or directory that it takes the place of. Some stores cannot hold both "a" and "a/b".
 * - The last file that is queued for a directory waits for the earlier writes at and below that
 *   directory, unless it alone is urgent. So a checkpoint's marker follows its shards.
 * - A delete waits for every earlier write. So whatever a program has put in the place of an
 *   object reaches the bucket before that object leaves it.
 *
 * Threading: the caller serialises all calls. There is no I/O, and no clock.
 */
#pragma once

#include "change.h"

struct queued_key {
	struct key_use *uses; /* in the queue's order */
	char key[];
};

struct change_queue {
	struct change *writes, *deletes; /* each in order */
	size_t count;
	uint64_t bytes;	       /* the contents of the PUTs */
	uint64_t last_removal; /* the order of the latest delete of something that the store has */

	struct queued_key **keys; /* sorted */
	size_t key_count, key_room;
};

void queue_clear(struct change_queue *queue);

/* Return: the index of the first key that does not sort before @key. */
size_t queue_seek(const struct change_queue *queue, const char *key);
struct queued_key *queue_find(const struct change_queue *queue, const char *key);

/* The last change that writes the key, and so says what the mount sees there; or NULL. */
struct change *queue_last_write(const struct queued_key *line);

/*
 * Make the lines that @change will join, so that queue_add() cannot fail. Undo that with
 * queue_unprepare() if it is not added after all.
 */
int queue_prepare(struct change_queue *queue, struct change *change);
void queue_unprepare(struct change_queue *queue, struct change *change);

/* Take over the caller's reference, and drop the change that @change supersedes, if it is there. */
void queue_add(struct change_queue *queue, struct change *change);

/* Return: the change with this id that writes @key, or NULL. */
struct change *queue_find_change(const struct change_queue *queue, const char *key, uint64_t id);

/*
 * Return: a change before @order that a write of @key has to wait for, or NULL. With @clashes_only,
 * leave out those to the key itself and to the markers above it.
 */
struct change *queue_blocker(const struct change_queue *queue, const char *key, uint64_t order,
			     bool clashes_only);
bool queue_is_ready(const struct change_queue *queue, const struct change *change);

/* Whether the next change to its key overwrites or deletes what @change writes, unread. */
bool queue_is_overwritten(const struct change *change);

/* Remove @change, drop the queue's reference, and pass @outcome on to those that depend on it. */
void queue_end(struct change_queue *queue, struct change *change,
	       const struct change_outcome *outcome);
