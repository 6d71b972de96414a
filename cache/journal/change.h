/*
 * change.h: one queued change to the bucket, and its record in the log.
 *
 * Ownership: a change is reference counted, and holds the parts of the log that it needs.
 * Threading: its fields are constant once it is in the queue, unless their comment says otherwise.
 * Blocking:  nothing here blocks, except change_decode().
 */
#pragma once

#include <stdatomic.h>

#include "base/workq.h"
#include "disk/journal_log.h"

#define ETAG_PROVISIONAL "queued-" /* such an ETag goes on with random hex digits */
#define ETAG_ANY "*"		   /* as a condition: whatever the key holds, if anything */

/* No version has this ETag, so a change that has it as its condition fails. */
#define ETAG_WITHDRAWN ETAG_PROVISIONAL "never"

/* The outcome of an append that has been added to another version; see queued_append.h. */
#define ETAG_MERGED ETAG_PROVISIONAL "merged"

enum change_kind {
	CHANGE_PUT,
	CHANGE_COPY,
	CHANGE_DELETE,
	CHANGE_KINDS
};

/* A change's place in the line of those that write or read one key. See queue.h. */
struct key_use {
	struct change *change;
	struct queued_key *line; /* NULL if the change has no such use */
	struct key_use *prev, *next;
};

struct change {
	uint64_t id;	     /* the sequence number of its record */
	uint64_t order;	     /* its place in the queue: its id, or that of what it supersedes */
	uint64_t supersedes; /* the id of an unsent change to the same key that it stands for */

	enum change_kind kind;
	char *key;
	char *source; /* the key to copy, which may be @key; for a PUT, a @predecessor elsewhere */

	struct store_object object; /* the new version, with its provisional ETag */
	struct fields meta;
	uint64_t meta_hash;	    /* DELETE: as in struct store_victim */
	struct journal_extent data; /* PUT: the contents */

	/*
	 * The conditions. @replaces is empty if the key must have no object. A provisional ETag
	 * here is replaced, under the journal's lock, when that version's change ends. So these are
	 * constant once the change is ready to be sent.
	 */
	char replaces[STORE_ETAG_SIZE];
	char source_etag[STORE_ETAG_SIZE];

	/* These too can change until then, if the change before it fails. */
	struct write_intent intent;
	char *predecessor; /* as in struct store_req; it is NULL, or equal to @key or @source */
	struct fields base_meta; /* the predecessor's, as @meta was derived from it; or empty */

	struct journal_extent record;
	atomic_uint refs;
	atomic_bool verified; /* @data has been found to have its CRC */

	/* Under the journal's lock. */
	uint64_t oldest;     /* the id of the first change whose effect this one carries */
	int64_t due_at;	     /* it is not sent before then */
	int64_t fresh_until; /* it may overwrite a race's winner until then; see lost_race.h */
	bool urgent;	     /* somebody waits for it */
	bool shared;	     /* another PUT has the same data */
	bool taken;	     /* a sender has it */
	bool sent;	     /* it may have reached the store, so nothing may supersede it */
	struct key_use write, read;
	struct change *prev, *next;

	/* For the scheduler and the sender that has taken it. */
	struct journal *journal;
	struct work work;
	struct change *next_taken;
};

/* How a change has ended. */
struct change_outcome {
	int error;
	char etag[STORE_ETAG_SIZE]; /* the store's, for a PUT or COPY that has succeeded */
};

bool etag_is_provisional(const char *etag);

/* @source and @predecessor may be NULL. Return: NULL if memory is short. */
struct change *change_create(enum change_kind kind, const char *key, const char *source,
			     const char *predecessor);
struct change *change_get(struct change *change);
void change_put(struct change *change); /* accepts NULL */

bool change_is_to_marker(const struct change *change); /* of a directory, or of the mount's top */

/* Whether it copies another key than its own, or takes its tags from one. */
bool change_reads_other_key(const struct change *change);

/*
 * Describe the change's beginning, or with an @outcome its end. The second record is complete in
 * itself, because the first may have been trimmed from the log by the time of a replay.
 */
void change_encode(const struct change *change, const struct change_outcome *outcome,
		   struct fields *out);

/*
 * Return: 0, and *@ended says whether @outcome was filled in; -ENOMEM; or -EBADMSG. @log is where
 * the change's data is looked for.
 */
int change_decode(struct journal_log *log, const struct journal_record *record, struct change **out,
		  bool *ended, struct change_outcome *outcome);

/* Note where the change's first record is. The change takes over the hold on @record->data. */
void change_set_record(struct change *change, const struct journal_record *record);
