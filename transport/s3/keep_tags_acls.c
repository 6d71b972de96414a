#include "keep_tags_acls.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/parse.h"
#include "s3/probe/precondition_probe.h"
#include "s3/request/ops/tags_acls.h"
#include "s3/request/retry.h"
#include "s3/request/timeouts.h"

/*
 * How long to stop asking for tags or ACLs after being denied. The denial may concern that one
 * object, so we do not stop for good.
 */
#define PAUSE_AFTER_REFUSAL (60 * SEC)

/* The tags and grants of one object, and how reading them went. */
struct tags_acl_read {
	const char *key;
	const struct fields *meta; /* the object's metadata, for its tag count; NULL if unknown */
	struct fields headers;	   /* the tags and grants, as the headers that would set them */
	bool acl_refused;
	bool expired;
	struct err err;
};

/*
 * The state of copying the tags and ACL from the old object (the predecessor) to the one that @req
 * creates (the successor). All requests go through @store.
 */
struct carry_over {
	struct store store;
	struct s3 *s3;
	struct store_req *req;
	struct tags_acl_read predecessor, successor;
	/* The tags and grants that the new object is created with, or NULL if unknown. */
	const struct fields *given;
};

static uint64_t tag_count(const struct fields *meta)
{
	const char *text = meta ? fields_get(meta, S3_TAG_COUNT_HEADER) : NULL;
	uint64_t count;

	return text && parse_u64(text, &count) == 0 ? count : 0;
}

static bool may_ask(const struct s3_optional_api *feature)
{
	return clock_now() >= feature->ask_after;
}

/* Whether the tags have to be read, for an object with the metadata @meta, which may be NULL. */
static bool wants_tags(const struct carry_over *carry, const struct fields *meta)
{
	const struct s3_tag_acl_support *support = &carry->s3->tag_acl_support;

	if (carry->req->op == STORE_COPY && support->keeps_tags[STORE_COPY])
		return false;
	return tag_count(meta) || (!(meta && support->counts_tags) && may_ask(&support->tags));
}

static void submit(struct store *store, struct store_req *req)
{
	struct carry_over *carry = container_of(store, struct carry_over, store);

	s3_start(carry->s3, req, (struct s3_call_options){ .role = S3_ROLE_WRITE_STEP });
}

static void learn_feature(struct s3_optional_api *feature, int result)
{
	if (!result)
		feature->allowed = true;
	else if (result == -EOPNOTSUPP && !feature->allowed)
		feature->ask_after = FOREVER;
	else if (result == -EPERM && !feature->allowed)
		feature->ask_after = clock_now() + PAUSE_AFTER_REFUSAL;
}

/*
 * @asked is a finished request for tags, an ACL or the ownership controls. Return: the error that
 * it makes the write @req fail with, or 0. A denial is usually tolerated. But tags can decide who
 * may read an object, so a write fails with -EACCES if it would drop tags that are known to exist.
 */
static int failure_of(const struct store_req *req, const struct tags_acl_read *reading,
		      const struct store_req *asked)
{
	bool has_tags = tag_count(reading->meta ?: req->meta) || *s3_tags_in(req->begun_with);
	int result = asked->reply.result;

	if (result == -ENOENT || result == -EOPNOTSUPP || asked->op == STORE_GET_OWNERSHIP)
		return 0;
	if (result != -EPERM)
		return result;
	return asked->op == STORE_GET_TAGS && has_tags && req->op != STORE_COPY ? -EACCES : 0;
}

static int take_answer(struct carry_over *carry, struct tags_acl_read *reading,
		       const struct store_req *asked)
{
	struct s3_tag_acl_support *support = &carry->s3->tag_acl_support;
	const struct fields *found = &asked->reply.meta;
	int result = asked->reply.result, ret = failure_of(carry->req, reading, asked);

	if (asked->op != STORE_GET_OWNERSHIP)
		learn_feature(asked->op == STORE_GET_TAGS ? &support->tags : &support->acls,
			      result);
	else if (result == -EOPNOTSUPP)
		support->acls.ask_after = FOREVER;
	if (ret) {
		reading->expired = asked->reply.expired;
		return err_set(&reading->err, ret, "cannot read the %s that it is to keep: %s",
			       asked->op == STORE_GET_TAGS ? "tags" : "ACL", asked->reply.err.msg);
	}
	reading->acl_refused |= asked->op == STORE_GET_ACL && result == -EPERM;
	for (size_t i = 0; !result && i < found->count; i++)
		fields_add(&reading->headers, found->items[i].name, found->items[i].value);
	return fields_error(&reading->headers) ? err_nomem(&reading->err) : 0;
}

/* Ask for the tags and the ACL in parallel, so that together they cost one round trip. */
static int read_tags_and_acl(struct carry_over *carry, struct tags_acl_read *reading)
{
	struct s3_tag_acl_support *support = &carry->s3->tag_acl_support;
	struct store_req asked[3];
	size_t count = 0;
	int ret = 0;

	if (wants_tags(carry, reading->meta))
		asked[count++] = (struct store_req){ .op = STORE_GET_TAGS, .key = reading->key };
	if (may_ask(&support->acls)) {
		asked[count++] = (struct store_req){ .op = STORE_GET_ACL, .key = reading->key };
		/*
		 * AWS returns an ACL even if the bucket has ACLs switched off. So read the bucket's
		 * ownership controls once, to learn whether ACLs are worth asking for.
		 */
		if (support->acls.allowed && !atomic_exchange(&support->asked_ownership, true))
			asked[count++] =
				(struct store_req){ .op = STORE_GET_OWNERSHIP,
						    .key = "",
						    .timeout = s3_probe_timeout(carry->s3) };
	}
	store_call_all(&carry->store, asked, count);
	for (size_t i = 0; i < count; i++) {
		ret = ret ?: take_answer(carry, reading, &asked[i]);
		store_req_fini(&asked[i]);
	}
	return ret;
}

/*
 * Return: the current metadata of the old object, @req->predecessor, or NULL if unknown. For
 * UPLOAD_FINISH, @req->meta was read when the upload began and may be out of date. So only the
 * result of a HEAD that the caller has just made is used.
 */
static const struct fields *meta_of_predecessor(const struct store_req *req)
{
	bool checked = req->just_checked && req->seen_meta && req->seen_meta->count;

	if (req->op != STORE_UPLOAD_FINISH)
		return req->meta;
	return checked && strcmp(req->key, req->predecessor) == 0 ? req->seen_meta : NULL;
}

/* Read the old object's tags and ACL. On failure, put the message in the write's reply. */
static int read_predecessor(struct carry_over *carry)
{
	struct tags_acl_read *reading = &carry->predecessor;
	struct store_req *req = carry->req;
	int ret;

	reading->key = req->predecessor;
	reading->meta = meta_of_predecessor(req);
	ret = read_tags_and_acl(carry, reading);
	if (ret) {
		req->reply.err = reading->err;
		req->reply.expired = reading->expired;
	}
	return ret;
}

/*
 * Whether the object in @head has the size and user metadata that @req sent. The user metadata
 * includes the write ID, which is unique to each commit, so a match identifies our object.
 */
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

/*
 * Whether the object in @head is the one that @req created. If @req succeeded, compare ETags. If it
 * failed, it returned no ETag, so compare metadata. For a multipart upload compare only the write
 * ID, because a resumed upload does not know the rest of the metadata that it began with.
 */
static bool is_result_of(const struct store_req *req, const struct store_reply *head)
{
	const char *id = req->meta ? fields_get(req->meta, STORE_WRITE_ID) : NULL;

	if (!req->reply.result)
		return strcmp(req->reply.object.etag, head->object.etag) == 0;
	if (req->op != STORE_UPLOAD_FINISH || !id)
		return has_meta_of(req, head);
	return strcmp(fields_get(&head->meta, STORE_WRITE_ID) ?: "", id) == 0;
}

static bool may_have_worked(const struct store_reply *reply)
{
	return !reply->result || reply->repeated || reply->expired;
}

static size_t tag_len(const char *tag)
{
	return strcspn(tag, "&");
}

static const char *next_tag(const char *tag)
{
	tag += tag_len(tag);
	return *tag ? tag + 1 : tag;
}

static bool has_tag(const char *tags, const char *tag)
{
	for (; *tags; tags = next_tag(tags))
		if (tag_len(tags) == tag_len(tag) && memcmp(tags, tag, tag_len(tag)) == 0)
			return true;
	return false;
}

/* Whether @headers has every tag of @other. A store may list tags in another order each time. */
static bool has_tags_of(const struct fields *headers, const struct fields *other)
{
	for (const char *tag = s3_tags_in(other); *tag; tag = next_tag(tag))
		if (!has_tag(s3_tags_in(headers), tag))
			return false;
	return true;
}

static bool has_grants_of(const struct fields *headers, const struct fields *other)
{
	for (size_t i = 0; i < other->count; i++) {
		const struct field *grant = &other->items[i];

		if (s3_is_grant(grant) &&
		    strcmp(fields_get(headers, grant->name) ?: "", grant->value) != 0)
			return false;
	}
	return true;
}

static bool same_grants(const struct fields *a, const struct fields *b)
{
	return has_grants_of(a, b) && has_grants_of(b, a);
}

static bool acl_may_differ(const struct carry_over *carry)
{
	const struct fields *given = carry->given, *wanted = &carry->predecessor.headers;
	const struct s3_optional_api *acls = &carry->s3->tag_acl_support.acls;

	if (!given)
		return acls->allowed && may_ask(acls);
	return !same_grants(given, wanted);
}

static bool tags_may_differ(const struct carry_over *carry)
{
	const struct fields *given = carry->given, *wanted = &carry->predecessor.headers;

	if (!given)
		return *s3_tags_in(wanted) || may_ask(&carry->s3->tag_acl_support.tags);
	return !has_tags_of(given, wanted) || !has_tags_of(wanted, given);
}

/*
 * Ceph 16 loses the tags of a copy and of a multipart upload. So the new object's tags are checked
 * after each such operation, until that operation has once been seen to keep them.
 */
static bool tags_may_be_lost(const struct carry_over *carry)
{
	return *s3_tags_in(carry->given) && !carry->s3->tag_acl_support.keeps_tags[carry->req->op];
}

static void describe_acl(const struct fields *headers, struct strbuf *out)
{
	for (size_t i = 0; headers && i < headers->count; i++)
		if (s3_is_grant(&headers->items[i]))
			strbuf_printf(out, "%s%s: %s", out->len ? "; " : "",
				      skip_prefix(headers->items[i].name, S3_GRANT_HEADERS),
				      headers->items[i].value);
	if (!out->len)
		strbuf_puts(out, headers ? "private" : "unknown");
}

static void report_acl(const struct carry_over *carry, const char *why)
{
	struct strbuf given = { 0 }, wanted = { 0 };

	describe_acl(carry->given, &given);
	describe_acl(&carry->predecessor.headers, &wanted);
	log_error("\"%s\" should have the ACL [%s], but may have that of its upload, [%s]: %s",
		  carry->req->key, strbuf_str(&wanted), strbuf_str(&given), why);
	strbuf_free(&wanted);
	strbuf_free(&given);
}

static void report_tags(const struct carry_over *carry, const char *why)
{
	const char *key = carry->req->key, *wanted = s3_tags_in(&carry->predecessor.headers);

	if (!tags_may_differ(carry))
		log_error("\"%s\" may have lost its tags, which were %s: %s", key, wanted, why);
	else
		log_error("\"%s\" should have the tags [%s], but may have those of its upload, "
			  "[%s]: %s",
			  key, wanted, carry->given ? s3_tags_in(carry->given) : "unknown", why);
}

/*
 * Read the tags and grants of the new object. They are not known if another mount began its upload.
 * If this read fails, they stay unknown, and are then set without being compared first.
 */
static void read_successor(struct carry_over *carry, const struct fields *meta)
{
	struct tags_acl_read *reading = &carry->successor;

	reading->key = carry->req->key;
	reading->meta = meta;
	if (!read_tags_and_acl(carry, reading) &&
	    !(reading->acl_refused && carry->s3->tag_acl_support.acls.allowed))
		carry->given = &reading->headers;
}

/*
 * Ceph acknowledges an ACL but drops it if the object changes at that moment, so the ACL is read
 * back.
 */
static void set_acl(struct carry_over *carry)
{
	struct store_req put = { .op = STORE_PUT_ACL,
				 .key = carry->req->key,
				 .meta = &carry->predecessor.headers };
	struct store_req get = { .op = STORE_GET_ACL, .key = put.key };

	if (store_call(&carry->store, &put))
		report_acl(carry, put.reply.err.msg);
	else if (store_call(&carry->store, &get))
		report_acl(carry, get.reply.err.msg);
	else if (carry->given && same_grants(&get.reply.meta, carry->given))
		report_acl(carry, "the store has not changed it");
	store_req_fini(&get);
	store_req_fini(&put);
}

static void set_tags(struct carry_over *carry)
{
	struct store_req put = { .op = STORE_PUT_TAGS,
				 .key = carry->req->key,
				 .meta = &carry->predecessor.headers };

	if (store_call(&carry->store, &put))
		report_tags(carry, put.reply.err.msg);
	store_req_fini(&put);
}

/*
 * Correct the tags and ACL of the new object, which @head has shown to be the one that we wrote.
 * The ACL and the tags are set one after the other, because parallel requests would race in the
 * store.
 */
static void set_tags_and_acl(struct carry_over *carry, const struct store_reply *head)
{
	const struct store_req *req = carry->req;
	bool tagged = tag_count(&head->meta);

	if (!carry->given)
		read_successor(carry, &head->meta);
	else if (tagged && tags_may_be_lost(carry) && has_meta_of(req, head))
		carry->s3->tag_acl_support.keeps_tags[req->op] = true;
	if (acl_may_differ(carry))
		set_acl(carry);
	if (tags_may_differ(carry) || (!tagged && tags_may_be_lost(carry)))
		set_tags(carry);
}

/*
 * The HEAD has not confirmed that the key holds our object, so only log which tags or grants may be
 * wrong. Another writer's object is never changed. It still needs the log line, as it may have been
 * derived from ours, or our write may yet take effect.
 */
static void report_unset(const struct carry_over *carry, const struct store_reply *head)
{
	const char *why = head->result ? head->err.msg : "the name holds another object just now";

	if (acl_may_differ(carry))
		report_acl(carry, why);
	if (tags_may_differ(carry) || (head->result && tags_may_be_lost(carry)))
		report_tags(carry, why);
}

/*
 * Give the new object the old object's tags and ACL, if it may lack them. The write has happened,
 * or may have, and cannot be undone, so a failure here is only logged.
 */
static void correct_successor(struct carry_over *carry)
{
	const struct store_req *req = carry->req;
	struct store_req head = { .op = STORE_HEAD, .key = req->key };

	if (!acl_may_differ(carry) && !tags_may_differ(carry) && !tags_may_be_lost(carry))
		return;
	if (req->reply.expired)
		head.timeout = s3_grace_time(carry->s3);
	if (!store_call(&carry->store, &head) && is_result_of(req, &head.reply))
		set_tags_and_acl(carry, &head.reply);
	else if (head.reply.result != -ENOENT)
		report_unset(carry, &head.reply);
	store_req_fini(&head);
}

static void submit_successor(struct store *store, struct store_req *req)
{
	struct carry_over *carry = container_of(store, struct carry_over, store);

	s3_start(carry->s3, req,
		 (struct s3_call_options){ .tags_and_grants = &carry->predecessor.headers,
					   .precondition = s3_plan_precondition(carry->s3, req) });
}

/*
 * Send the write and wait for it. A copy of the request is sent, because the caller's done() must
 * not run until the tags and ACL are in place.
 */
static void call_successor(struct carry_over *carry)
{
	struct store_req sent = *carry->req;

	carry->store.submit = submit_successor;
	store_call(&carry->store, &sent);
	carry->store.submit = submit;
	carry->req->reply = sent.reply;
}

void s3_submit_keeping_tags_acls(struct s3 *s3, struct store_req *req)
{
	struct carry_over carry = { .store.submit = submit, .s3 = s3, .req = req };
	const struct fields *begun = req->begun_with;

	if (req->op != STORE_UPLOAD_FINISH)
		carry.given = &carry.predecessor.headers;
	else if (begun && begun->count && !fields_error(begun))
		carry.given = begun;
	req->reply.result = read_predecessor(&carry);
	if (!req->reply.result) {
		call_successor(&carry);
		if (s3_inherits_tags(req) && may_have_worked(&req->reply))
			correct_successor(&carry);
	}
	fields_free(&carry.successor.headers);
	fields_free(&carry.predecessor.headers);
	req->done(req);
}
