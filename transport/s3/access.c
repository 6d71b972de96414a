#include "access.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/parse.h"
#include "client.h"

/* A refusal may be about that object alone, so the question is not given up for good. */
#define PAUSE_AFTER_REFUSAL (60 * SEC)

/* Sends the requests of this file, and then the one that they are for. */
struct succession {
	struct store store;
	struct s3 *s3;
	struct store_req *req;
	struct fields headers; /* the predecessor's tags and grants */
};

void s3_access_learn(struct s3 *s3, const struct fields *headers)
{
	const char *server;

	if (s3->access.counts_tags)
		return;
	/* These two are known to count, so a bucket without any tags never has to be asked. */
	server = fields_get(headers, "server") ?: "";
	if (fields_get(headers, S3_TAG_COUNT_HEADER) || strcmp(server, "AmazonS3") == 0 ||
	    skip_prefix(server, "MinIO"))
		s3->access.counts_tags = true;
}

static uint64_t tag_count(const struct fields *meta)
{
	const char *text = meta ? fields_get(meta, S3_TAG_COUNT_HEADER) : NULL;
	uint64_t count;

	return text && parse_u64(text, &count) == 0 ? count : 0;
}

/* The store does it for a copy, and the start of an upload has done it for its end. */
static bool should_have_tags_already(const struct store_req *req)
{
	return req->op == STORE_COPY || req->op == STORE_UPLOAD_FINISH;
}

static bool wants_tags(const struct s3_access *access, const struct store_req *req)
{
	if (access->keeps_tags[req->op])
		return false;
	return tag_count(req->meta) ||
	       (!access->counts_tags && clock_now() >= access->tags.ask_after);
}

static bool wants_acl(const struct s3_access *access, const struct store_req *req)
{
	return req->op != STORE_UPLOAD_FINISH && clock_now() >= access->acls.ask_after;
}

static void submit(struct store *store, struct store_req *req)
{
	struct succession *succession = container_of(store, struct succession, store);

	s3_start(succession->s3, req, (struct s3_manner){ .nested = true, .for_write = true });
}

static void learn_feature(struct s3_feature *feature, int result)
{
	if (!result)
		feature->allowed = true;
	else if (result == -EOPNOTSUPP && !feature->allowed)
		feature->ask_after = FOREVER;
	else if (result == -EPERM && !feature->allowed)
		feature->ask_after = clock_now() + PAUSE_AFTER_REFUSAL;
}

/* Tags can decide who may read an object, so one that is known to have them never loses them. */
static int judge_answer(const struct store_req *req, const struct store_req *asked)
{
	int result = asked->reply.result;

	if (result == -ENOENT || result == -EOPNOTSUPP || asked->op == STORE_GET_OWNERSHIP)
		return 0;
	if (result != -EPERM)
		return result;
	return asked->op == STORE_GET_TAGS && tag_count(req->meta) && !should_have_tags_already(req)
		       ? -EACCES
		       : 0;
}

static int take_answer(struct succession *succession, const struct store_req *asked)
{
	struct s3_access *access = &succession->s3->access;
	struct store_reply *reply = &succession->req->reply;
	const struct fields *found = &asked->reply.meta;
	int result = asked->reply.result, ret = judge_answer(succession->req, asked);

	if (asked->op != STORE_GET_OWNERSHIP)
		learn_feature(asked->op == STORE_GET_TAGS ? &access->tags : &access->acls, result);
	else if (result == -EOPNOTSUPP)
		access->acls.ask_after = FOREVER;
	if (ret) {
		reply->expired = asked->reply.expired;
		return err_set(&reply->err, ret, "cannot read the %s that it is to keep: %s",
			       asked->op == STORE_GET_TAGS ? "tags" : "ACL", asked->reply.err.msg);
	}
	for (size_t i = 0; !result && i < found->count; i++)
		fields_add(&succession->headers, found->items[i].name, found->items[i].value);
	return fields_error(&succession->headers) ? err_nomem(&reply->err) : 0;
}

/* All in one round trip. A failure is explained in the reply of the successor's request. */
static int read_predecessor(struct succession *succession)
{
	struct s3_access *access = &succession->s3->access;
	const struct store_req *req = succession->req;
	struct store_req asked[3];
	size_t count = 0;
	int ret = 0;

	if (wants_tags(access, req))
		asked[count++] =
			(struct store_req){ .op = STORE_GET_TAGS, .key = req->predecessor };
	if (wants_acl(access, req)) {
		asked[count++] = (struct store_req){ .op = STORE_GET_ACL, .key = req->predecessor };
		/* AWS gives an ACL for each object even in a bucket that has switched them off. */
		if (access->acls.allowed && !atomic_exchange(&access->asked_ownership, true))
			asked[count++] =
				(struct store_req){ .op = STORE_GET_OWNERSHIP,
						    .key = "",
						    .timeout = s3_trial_timeout(succession->s3) };
	}
	store_call_all(&succession->store, asked, count);
	for (size_t i = 0; i < count; i++) {
		ret = ret ?: take_answer(succession, &asked[i]);
		store_req_fini(&asked[i]);
	}
	return ret;
}

/* The user metadata has the write id, so this tells our object from any other. */
static bool has_meta_of(const struct store_req *req, const struct store_reply *head)
{
	for (size_t i = 0; req->meta && i < req->meta->count; i++) {
		const struct field *sent = &req->meta->items[i];

		if (skip_prefix(sent->name, STORE_USER_META) &&
		    strcmp(fields_get(&head->meta, sent->name) ?: "", sent->value) != 0)
			return false;
	}
	return req->meta && head->object.size == req->size;
}

static bool is_result_of(const struct store_req *req, const struct store_reply *head)
{
	return req->reply.result ? has_meta_of(req, head)
				 : strcmp(req->reply.object.etag, head->object.etag) == 0;
}

static bool may_have_worked(const struct store_reply *reply)
{
	return !reply->result || reply->repeated || reply->expired;
}

/* Ceph 16 loses the tags of a copy and of a multipart upload, so it is given them afterwards. */
static void restore_tags(struct succession *succession)
{
	const struct store_req *req = succession->req;
	struct store_req head = { .op = STORE_HEAD, .key = req->key };
	struct store_req put = { .op = STORE_PUT_TAGS,
				 .key = req->key,
				 .meta = &succession->headers };
	const struct store_req *last = &head;

	if (req->reply.expired)
		head.timeout = s3_grace_time(succession->s3);
	if (!store_call(&succession->store, &head) && is_result_of(req, &head.reply)) {
		if (!tag_count(&head.reply.meta)) {
			store_call(&succession->store, &put);
			last = &put;
		} else if (has_meta_of(req, &head.reply)) {
			succession->s3->access.keeps_tags[req->op] = true;
		}
	}
	if (last->reply.result && last->reply.result != -ENOENT)
		log_error("\"%s\" may have lost its tags, which were %s: %s", req->key,
			  fields_get(&succession->headers, S3_TAGS_HEADER), last->reply.err.msg);
	store_req_fini(&put);
	store_req_fini(&head);
}

static void submit_successor(struct store *store, struct store_req *req)
{
	struct succession *succession = container_of(store, struct succession, store);

	s3_start(succession->s3, req, (struct s3_manner){ .access = &succession->headers });
}

/* The request is done() only when its tags are in place, so a copy of it is what is sent. */
static void call_successor(struct succession *succession)
{
	struct store_req sent = *succession->req;

	succession->store.submit = submit_successor;
	store_call(&succession->store, &sent);
	succession->store.submit = submit;
	succession->req->reply = sent.reply;
}

void s3_submit_successor(struct s3 *s3, struct store_req *req)
{
	struct succession succession = { .store.submit = submit, .s3 = s3, .req = req };

	req->reply.result = read_predecessor(&succession);
	if (!req->reply.result) {
		call_successor(&succession);
		if (should_have_tags_already(req) &&
		    fields_get(&succession.headers, S3_TAGS_HEADER) && may_have_worked(&req->reply))
			restore_tags(&succession);
	}
	fields_free(&succession.headers);
	req->done(req);
}

static bool is_grant(const struct field *header)
{
	return skip_prefix(header->name, S3_GRANT_HEADERS);
}

void s3_write_access(struct s3_call *call)
{
	for (size_t i = 0; call->access && i < call->access->count; i++) {
		const struct field *header = &call->access->items[i];

		if (is_grant(header) ? !call->without_grants : !should_have_tags_already(call->req))
			fields_add(&call->headers, header->name, header->value);
	}
}

static bool has_sent_grants(const struct s3_call *call)
{
	for (size_t i = 0; i < call->headers.count; i++)
		if (is_grant(&call->headers.items[i]))
			return true;
	return false;
}

/*
 * The keys may lack the right to set an ACL, the bucket may forbid public ones, or a grantee may
 * be gone, for which Ceph says 404. Without its grants an object is open to nobody new.
 */
bool s3_reconsider_grants(struct s3_call *call)
{
	long status = call->http.reply.status;

	if (call->without_grants && !call->req->reply.result &&
	    !atomic_exchange(&call->s3->access.warned_of_grants, true))
		log_warn("\"%s\" is private now, as the store refused its ACL; "
			 "allow s3:PutObjectAcl to keep such ACLs",
			 call->req->key);
	if (!call->req->reply.result || !has_sent_grants(call) ||
	    (status != 400 && status != 403 && status != 404 && status != 501))
		return false;
	call->without_grants = true;
	return true;
}
