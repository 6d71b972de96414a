#include "send.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/meta.h"
#include "contents.h"
#include "lost_race.h"
#include "queued_append.h"
#include "remote_meta.h"
#include "settle.h"
#include "upload/commit_review.h"

#define RETRY_PAUSE SEC
#define FULL_DISK_PAUSE (30 * SEC) /* when the bytes of a failed change could not be kept */

enum {
	SEND_ATTEMPTS = 3
};

struct write_attempt {
	struct journal *journal;
	struct change *change;
	struct store_req req;
	struct store_req seen; /* the HEAD that has read the current metadata, if any */
	struct store_req head; /* what the key holds after a failure */
	struct fields meta;
	struct commit_history history;
	struct queued_race race;
	bool has_download;
	struct kept_writer download; /* the source's bytes, if the store will not copy them */
};

static bool is_transient(int error, bool expired)
{
	return expired || error == -ECANCELED || error == -ENOMEM;
}

static void fail(struct write_attempt *attempt, int error, enum kept_cause cause, const char *why)
{
	if (settle_failed(attempt->journal, attempt->change, error, cause, why))
		settle_later(attempt->journal, attempt->change, FULL_DISK_PAUSE);
}

static void fail_by_reply(struct write_attempt *attempt, const struct store_req *req)
{
	if (is_transient(req->reply.result, req->reply.expired)) {
		if (req->reply.result != -ECANCELED)
			store_report(req);
		settle_later(attempt->journal, attempt->change, RETRY_PAUSE);
	} else {
		fail(attempt, req->reply.result == -ENOENT ? -EIO : req->reply.result, KEPT_REFUSED,
		     req->reply.err.msg);
	}
}

static void build_request(struct write_attempt *attempt)
{
	const struct change *change = attempt->change;
	bool any = strcmp(change->replaces, ETAG_ANY) == 0;

	attempt->req = (struct store_req){
		.op = change->kind == CHANGE_PUT ? STORE_PUT : STORE_COPY,
		.key = change->key,
		.route = STORE_ROUTE_HTTP,
		.data.len = change->data.len,
		.fd = journal_extent_fd(&change->data),
		.offset = change->data.offset,
		.size = change->object.size,
		.source = change->kind == CHANGE_COPY ? change->source : NULL,
		.source_etag = change->kind == CHANGE_COPY ? change->source_etag : NULL,
		.meta = &change->meta,
		.base_meta = &change->base_meta,
		.predecessor = change->predecessor,
		.if_absent = !*change->replaces,
		.if_match = any || !*change->replaces ? NULL : change->replaces,
	};
}

/* Turn the COPY into a PUT of the source's bytes. */
static int download_source(struct write_attempt *attempt)
{
	struct store_req *req = &attempt->req;
	int ret = contents_save(attempt->journal, attempt->change, &attempt->download);

	attempt->has_download = !ret;
	req->op = STORE_PUT;
	req->source = req->source_etag = NULL;
	req->data.len = req->size;
	req->fd = ret ? -1 : kept_writer_fd(&attempt->download);
	req->offset = 0;
	return ret;
}

/* Of two nodes that make one directory, the first gives it its attributes, and neither fails. */
static bool is_marker_of_other(const struct write_attempt *attempt)
{
	return attempt->req.if_absent && !attempt->head.reply.result &&
	       change_is_to_marker(attempt->change);
}

static void succeed(struct write_attempt *attempt, const char *etag)
{
	if (attempt->race.resends)
		race_report(attempt->journal->cache, attempt->change->key, attempt->race.verdict);
	settle_stored(attempt->journal, attempt->change, etag);
}

static bool is_append(const struct change *change)
{
	return change->kind == CHANGE_PUT && change->intent.kind == WRITE_APPEND &&
	       change->intent.append_from < change->object.size;
}

static void merge_append(struct write_attempt *attempt, bool may_have_won)
{
	struct journal *journal = attempt->journal;
	struct err why;
	int ret = queued_append_merge(journal, attempt->change, may_have_won, &why);

	if (ret == -EAGAIN) {
		settle_later(journal, attempt->change, RETRY_PAUSE);
		return;
	}
	race_report(journal->cache, attempt->change->key, ret ? RACE_LOST : RACE_APPEND);
	if (ret)
		fail(attempt, ret, ret == -ESTALE ? KEPT_CONFLICT : KEPT_REFUSED, why.msg);
	else
		settle_outdone(journal, attempt->change, ETAG_MERGED);
}

/* Another client has written the key first. Return: whether to send the request again. */
static bool settle_race(struct write_attempt *attempt)
{
	struct queued_race *queued = &attempt->race;
	struct change *change = attempt->change;
	struct err why;

	queued->reply_lost = attempt->history.unanswered || attempt->history.in_doubt;
	if (is_append(change)) {
		merge_append(attempt, attempt->history.repeated || attempt->history.in_doubt);
		return false;
	}
	if (queued_race_judge(queued, &attempt->req, &attempt->meta))
		return true;
	if (queued->verdict == RACE_LOST && queued->race.may_pass) {
		settle_later(attempt->journal, change, RETRY_PAUSE);
		return false;
	}
	race_report(attempt->journal->cache, change->key, queued->verdict);
	if (queued->verdict == RACE_SAME) {
		settle_outdone(attempt->journal, change, queued->race.head.reply.object.etag);
	} else if (queued->verdict == RACE_GIVE_WAY || queued->verdict == RACE_BEHIND) {
		settle_outdone(attempt->journal, change, change->replaces);
	} else {
		err_format(&why, "someone else wrote it first, and %s", queued->race.why.msg);
		fail(attempt, -ESTALE, KEPT_CONFLICT, why.msg);
	}
	return false;
}

/* Find out what became of the failed request. Return: whether to send it again. */
static bool review_failure(struct write_attempt *attempt)
{
	struct store_req *req = &attempt->req, *head = &attempt->head;
	struct commit_facts facts;
	enum commit_verdict verdict;

	store_req_fini(head);
	*head = (struct store_req){ .op = STORE_HEAD, .key = req->key };
	store_call(attempt->journal->inner, head);
	facts = commit_gather_facts(req, head, &attempt->meta, &attempt->history);
	facts.repeated = true;
	verdict = commit_verdict(&facts);
	if (commit_prepare_retry(verdict, req, head, &attempt->history))
		return true;
	if (verdict == VERDICT_STORED || is_marker_of_other(attempt))
		succeed(attempt, head->reply.object.etag);
	else if (is_transient(head->reply.result, head->reply.expired))
		fail_by_reply(attempt, head);
	else if (verdict == VERDICT_FAILED || verdict == VERDICT_REFUSED)
		fail_by_reply(attempt, req);
	else if (verdict == VERDICT_SOURCE_CHANGED)
		fail(attempt, -ESTALE, KEPT_CONFLICT,
		     "somebody else has changed what it is made of");
	else
		return settle_race(attempt);
	return false;
}

/* Return: whether to send it again. Otherwise the change has been settled. */
static bool send_once(struct write_attempt *attempt)
{
	struct store_req *req = &attempt->req;
	int ret = store_call(attempt->journal->inner, req);

	commit_note_reply(&attempt->history, &req->reply);
	req->just_checked = false;
	req->seen_meta = NULL;
	if (!ret) {
		succeed(attempt, req->reply.object.etag);
	} else if (is_transient(ret, req->reply.expired)) {
		fail_by_reply(attempt, req);
	} else if (ret == -EOPNOTSUPP && req->op == STORE_COPY) {
		ret = download_source(attempt);
		if (!ret)
			return true;
		fail(attempt, -EIO, KEPT_REFUSED, "the store will not copy it");
	} else {
		return review_failure(attempt);
	}
	return false;
}

static void send_checked(struct write_attempt *attempt)
{
	struct store_req *req = &attempt->req, *seen = &attempt->seen;
	bool again = true;

	build_request(attempt);
	if (remote_meta_merge(attempt->journal->inner, req, seen, &attempt->meta)) {
		fail_by_reply(attempt, seen);
		return;
	}
	req->meta = &attempt->meta;
	req->base_meta = NULL;
	if (req->if_match && seen->key == req->key &&
	    strcmp(seen->reply.object.etag, req->if_match) == 0) {
		req->just_checked = true;
		req->seen_meta = &seen->reply.meta;
	}
	for (int i = 0;
	     i < SEND_ATTEMPTS + attempt->race.resends + attempt->history.collisions && again;
	     i++) {
		store_req_fini(req);
		again = send_once(attempt);
	}
	if (again)
		fail(attempt, -EIO, KEPT_REFUSED, "the store does not keep what it is sent");
}

void send_write(struct journal *journal, struct change *change)
{
	struct write_attempt attempt = { .journal = journal,
					 .change = change_get(change),
					 .race = { .journal = journal, .change = change } };
	int ret = change->kind == CHANGE_PUT ? contents_verify(change) : 0;

	if (ret == -ENOMEM)
		settle_later(journal, change, RETRY_PAUSE);
	else if (ret)
		fail(&attempt, -EBADMSG, KEPT_JOURNAL, "its contents are damaged in the journal");
	else if (is_append(change) && strcmp(change->replaces, ETAG_MERGED) == 0)
		merge_append(&attempt, false);
	else if (etag_is_provisional(change->replaces) || etag_is_provisional(change->source_etag))
		fail(&attempt, -ESTALE, KEPT_CONFLICT, "a change that it builds on has failed");
	else
		send_checked(&attempt);
	if (attempt.has_download)
		kept_writer_end(&attempt.download);
	store_req_fini(&attempt.req);
	store_req_fini(&attempt.seen);
	store_req_fini(&attempt.head);
	fields_free(&attempt.meta);
	race_fini(&attempt.race.race);
	change_put(change);
}

/* A file that was deleted before it was ever sent needs no request. */
static bool needs_request(const struct change *removal)
{
	return *removal->replaces && !etag_is_provisional(removal->replaces);
}

static void settle_delete(struct journal *journal, struct change *removal,
			  const struct store_victim *victim)
{
	if (!victim->result)
		settle_stored(journal, removal, "");
	else if (victim->result == -ESTALE)
		settle_skipped(journal, removal);
	else if (is_transient(victim->result, victim->expired))
		settle_later(journal, removal, RETRY_PAUSE);
	else
		settle_failed(journal, removal, victim->result, KEPT_REFUSED,
			      strerror(-victim->result));
}

void send_deletes(struct journal *journal, struct change *first)
{
	struct store_victim *victims = calloc(STORE_DELETE_MAX, sizeof(*victims));
	size_t count = 0;

	for (const struct change *each = first; each && victims; each = each->next_taken)
		if (needs_request(each))
			victims[count++] = (struct store_victim){
				.key = each->key,
				.etag = strcmp(each->replaces, ETAG_ANY) == 0 ? "" : each->replaces,
				.meta_hash = each->meta_hash
			};
	if (count)
		store_unlink_many(journal->inner, victims, count);
	count = 0;
	for (struct change *each = first, *next; each; each = next) {
		struct store_victim unsent = { .result = !victims	   ? -ENOMEM
							 : *each->replaces ? -ESTALE
									   : 0 };

		next = each->next_taken;
		settle_delete(journal, each,
			      victims && needs_request(each) ? &victims[count++] : &unsent);
	}
	free(victims);
}
