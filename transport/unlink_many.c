/*
 * unlink_many.c: deletes many objects, each only if it is still the expected version.
 *
 * Many stores ignore conditions on deletes, so each delete directly follows a check. One listing
 * checks many keys that lie close together. It is only a short cut: any object that it does not
 * show as expected gets a HEAD. Whatever a batch fails to delete is checked again in the next
 * round, and the last round sends a DELETE for each object.
 */
#include <stdlib.h>
#include <string.h>

#include "transport/store.h"

enum {
	BATCH_ROUNDS = 2,
	PARALLEL_HEADS = 64,
	LISTING_WORTH = 8,   /* a listing pays if it saves this many HEADs */
	LISTINGS_WASTED = 3, /* after this many that have not paid, the keys count as scattered */
};

struct deletion {
	struct store_victim *victim;
	char etag[STORE_ETAG_SIZE]; /* the version to delete; empty until it is known */
	bool sent;		    /* a batch in this round has named it */
	bool alone;		    /* a batch has refused it, so it needs a DELETE of its own */
};

struct unlink_job {
	struct store *store;
	struct deletion *all; /* sorted by key */
	size_t count;
	bool one_by_one;

	struct deletion **open; /* those that the current pass has to deal with */
	size_t open_count;
	struct deletion *checked[STORE_DELETE_MAX]; /* those to delete next */
	size_t checked_count;

	struct store_victim batch[STORE_DELETE_MAX];
	struct store_req reqs[PARALLEL_HEADS];
};

static bool is_pending(const struct deletion *deletion)
{
	return deletion->victim->result == -EINPROGRESS;
}

/* Once one request has run out of time, the others would only wait as long. */
static void give_up(struct unlink_job *job, const struct store_req *req)
{
	store_report(req);
	for (struct deletion *each = job->all; each < job->all + job->count; each++) {
		if (is_pending(each)) {
			each->victim->result = req->reply.result;
			each->victim->expired = true;
		}
	}
	job->open_count = job->checked_count = 0;
}

static void settle_as_replaced(struct deletion *deletion)
{
	deletion->victim->result = *deletion->victim->etag ? -ESTALE : 0;
}

/* Settle @deletion by the reply to its DELETE, or to a HEAD that has failed. */
static void settle(struct deletion *deletion, const struct store_req *req)
{
	if (req->reply.result == -ESTALE && req->reply.repeated) {
		deletion->victim->result = 0; /* an attempt whose reply was lost may have done it */
	} else if (req->reply.result == -ESTALE) {
		settle_as_replaced(deletion);
	} else {
		deletion->victim->result = store_report_unless_absent(req);
		deletion->victim->expired = req->reply.expired;
	}
}

/* Free the replies to the first @count of @job->reqs. */
static void end_requests(struct unlink_job *job, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (job->reqs[i].reply.expired) {
			give_up(job, &job->reqs[i]);
			break;
		}
	}
	for (size_t i = 0; i < count; i++)
		store_req_fini(&job->reqs[i]);
}

/* Return: whether @object is the version to delete. If so, it is added to @job->checked. */
static bool check(struct unlink_job *job, struct deletion *deletion,
		  const struct store_object *object, const struct fields *meta)
{
	uint64_t meta_hash = deletion->victim->meta_hash;

	if (!*object->etag || (*deletion->etag && strcmp(deletion->etag, object->etag) != 0))
		return false;
	if (meta_hash && (!meta || store_meta_hash(meta) != meta_hash))
		return false;
	memcpy(deletion->etag, object->etag, sizeof(deletion->etag));
	job->checked[job->checked_count++] = deletion;
	return true;
}

static void check_head(struct unlink_job *job, struct deletion *deletion,
		       const struct store_req *head)
{
	if (head->reply.result)
		settle(deletion, head);
	else if (!check(job, deletion, &head->reply.object, &head->reply.meta))
		settle_as_replaced(deletion);
}

static void delete_in_batch(struct unlink_job *job)
{
	struct store_req *req = job->reqs;
	int ret;

	for (size_t i = 0; i < job->checked_count; i++) {
		job->batch[i] = (struct store_victim){ .key = job->checked[i]->victim->key,
						       .etag = job->checked[i]->etag };
		job->checked[i]->sent = true;
	}
	*req = (struct store_req){ .op = STORE_DELETE_MANY,
				   .key = job->batch->key,
				   .victims = job->batch,
				   .victim_count = job->checked_count };
	ret = store_call(job->store, req);
	job->one_by_one = ret == -EOPNOTSUPP || ret == -EACCES;
	for (size_t i = 0; i < job->checked_count && !ret; i++) {
		if (job->batch[i].result)
			job->checked[i]->alone = true;
		else
			job->checked[i]->victim->result = 0;
	}
	end_requests(job, 1);
}

static void delete_one_by_one(struct unlink_job *job)
{
	for (size_t i = 0; i < job->checked_count; i++)
		job->reqs[i] = (struct store_req){ .op = STORE_DELETE,
						   .key = job->checked[i]->victim->key,
						   .if_match = job->checked[i]->etag,
						   .just_checked = true };
	store_call_all(job->store, job->reqs, job->checked_count);
	for (size_t i = 0; i < job->checked_count; i++)
		settle(job->checked[i], &job->reqs[i]);
	end_requests(job, job->checked_count);
}

static void begin_pass(struct unlink_job *job, bool alone)
{
	job->open_count = 0;
	for (struct deletion *each = job->all; each < job->all + job->count; each++)
		if (is_pending(each) && !each->sent && each->alone == alone)
			job->open[job->open_count++] = each;
}

/* Set @out to the deepest directory that holds both keys. */
static void common_directory(const char *first, const char *last, char out[STORE_KEY_MAX + 1])
{
	size_t len = 0;

	for (size_t i = 0; i < STORE_KEY_MAX && first[i] && first[i] == last[i]; i++)
		if (first[i] == '/')
			len = i + 1;
	*(char *)mempcpy(out, first, len) = '\0';
}

/*
 * Check the first of @count keys by a HEAD, and at the same time those after it by one page of a
 * listing. Return: how many of the keys that page reaches.
 */
static size_t check_by_listing(struct unlink_job *job, struct deletion **open, size_t count)
{
	struct store_req *head = &job->reqs[0], *list = &job->reqs[1];
	const struct store_page *page = &list->reply.page;
	const char *first = open[0]->victim->key;
	char prefix[STORE_KEY_MAX + 1];
	size_t reached = 1;

	common_directory(first, open[count - 1]->victim->key, prefix);
	*head = (struct store_req){ .op = STORE_HEAD, .key = first };
	*list = (struct store_req){ .op = STORE_LIST,
				    .key = prefix,
				    .start_after = *first ? first : NULL,
				    .max_keys = MIN(count + count / 2, STORE_DELETE_MAX),
				    .recursive = true };
	for (size_t i = 0; i < count; i++)
		list->with_meta |= open[i]->victim->meta_hash != 0;
	store_call_all(job->store, job->reqs, 2);
	check_head(job, open[0], head);
	for (; reached < count && page->count && !list->reply.result; reached++) {
		const char *name = open[reached]->victim->key + strlen(prefix);
		const struct store_entry *entry = store_page_find(page, name);

		if (entry)
			check(job, open[reached], &entry->object,
			      entry->has_meta ? &entry->meta : NULL);
		else if (page->next && strcmp(name, page->entries[page->count - 1].name) > 0)
			break;
	}
	end_requests(job, 2);
	return reached;
}

static void unlink_by_listings(struct unlink_job *job)
{
	unsigned wasted = 0;

	begin_pass(job, false);
	for (size_t at = 0; at + LISTING_WORTH <= job->open_count && wasted < LISTINGS_WASTED &&
			    !job->one_by_one;) {
		job->checked_count = 0;
		at += check_by_listing(job, job->open + at,
				       MIN(job->open_count - at, STORE_DELETE_MAX));
		wasted += job->checked_count < LISTING_WORTH;
		if (job->checked_count > 1)
			delete_in_batch(job);
	}
}

static void unlink_by_heads(struct unlink_job *job, bool alone)
{
	begin_pass(job, alone);
	for (size_t at = 0; at < job->open_count; at += PARALLEL_HEADS) {
		size_t count = MIN(job->open_count - at, PARALLEL_HEADS);

		for (size_t i = 0; i < count; i++)
			job->reqs[i] = (struct store_req){ .op = STORE_HEAD,
							   .key = job->open[at + i]->victim->key };
		store_call_all(job->store, job->reqs, count);
		job->checked_count = 0;
		for (size_t i = 0; i < count; i++)
			check_head(job, job->open[at + i], &job->reqs[i]);
		end_requests(job, count);
		if (alone || job->one_by_one || job->checked_count < 2)
			delete_one_by_one(job);
		else
			delete_in_batch(job);
	}
}

static int by_key(const void *left, const void *right)
{
	const struct deletion *a = left, *b = right;

	return strcmp(a->victim->key, b->victim->key);
}

/* A store that queues its deletes needs no check. It leaves those that it cannot queue. */
static void queue_deletes(struct unlink_job *job, struct store_victim *victims)
{
	*job->reqs = (struct store_req){ .op = STORE_DELETE_MANY,
					 .key = victims->key,
					 .victims = victims,
					 .victim_count = job->count };
	store_call(job->store, job->reqs);
	store_req_fini(job->reqs);
	for (size_t i = 0; i < job->count; i++)
		if (victims[i].result == -EOPNOTSUPP)
			victims[i].result = -EINPROGRESS;
}

static void run_rounds(struct unlink_job *job, struct store_victim *victims)
{
	for (size_t i = 0; i < job->count; i++) {
		job->all[i].victim = &victims[i];
		stpcpy(job->all[i].etag, victims[i].etag);
		victims[i].result = -EINPROGRESS;
	}
	if (job->store->queue_max)
		queue_deletes(job, victims);
	qsort(job->all, job->count, sizeof(*job->all), by_key);
	for (unsigned round = 0; round <= BATCH_ROUNDS; round++) {
		job->one_by_one |= round == BATCH_ROUNDS;
		for (size_t i = 0; i < job->count; i++)
			job->all[i].sent = false;
		unlink_by_listings(job);
		unlink_by_heads(job, false);
		unlink_by_heads(job, true);
	}
}

int store_unlink_many(struct store *store, struct store_victim *victims, size_t count)
{
	struct unlink_job *job = count ? calloc(1, sizeof(*job)) : NULL;

	for (size_t i = 0; i < count; i++) {
		victims[i].result = -ENOMEM;
		victims[i].expired = false;
	}
	if (job) {
		job->store = store;
		job->count = count;
		job->all = calloc(count, sizeof(*job->all));
		job->open = calloc(count, sizeof(struct deletion *));
		if (job->all && job->open)
			run_rounds(job, victims);
		free(job->open);
		free(job->all);
		free(job);
	}
	for (size_t i = 0; i < count; i++)
		if (victims[i].result && victims[i].result != -ESTALE)
			return victims[i].result;
	return 0;
}
