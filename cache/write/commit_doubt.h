/*
 * commit_doubt.h: a commit that has failed, but may have been stored, or may yet be. It is repeated
 * with the same bytes and the same write id, so that the object is recognised as ours whichever of
 * the attempts has made it.
 */
#pragma once

#include "dirty_state.h"
#include "upload/append_race.h"

/* A zeroed struct means no doubt. */
struct commit_doubt {
	bool pending;
	bool corrupt;			/* an object with its write id may have the wrong bytes */
	char replaces[STORE_ETAG_SIZE]; /* its precondition */
	struct fields meta;		/* as it was sent */
	uint64_t size;
	struct append_attempt attempt;
};

void commit_doubt_clear(struct commit_doubt *doubt);

/* Whether @doubt is about an attempt to replace the version @etag, which is empty for no object. */
bool commit_doubt_is_about(const struct commit_doubt *doubt, const char *etag);

/*
 * Like dirty_file_commit(). If @doubt is about the version that @dirty is to replace, then @dirty
 * must have the bytes of that attempt, which is repeated. A failure that leaves a doubt sets
 * @doubt.
 */
int dirty_file_commit_or_doubt(struct dirty_file *dirty, struct commit_doubt *doubt,
			       struct version **out);

/*
 * End the commit of @dirty without a request, because the object that @head describes holds its
 * changes. This takes over @head->meta. On success, *@out is as for dirty_file_commit().
 */
int dirty_file_take_object(struct dirty_file *dirty, struct store_reply *head,
			   struct version **out);
