#include "preconditions.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "s3/client.h"

#define REPROBE_PAUSE (60 * SEC) /* after one that a passing fault has spoilt */

const struct condition conditions_all[CONDITION_COUNT] = {
	{ STORE_PUT, true },	       { STORE_PUT, false },
	{ STORE_UPLOAD_FINISH, true }, { STORE_UPLOAD_FINISH, false },
	{ STORE_COPY, true },	       { STORE_COPY, false },
	{ STORE_DELETE, false },
};

const char *condition_header(const struct condition *condition)
{
	return condition->if_absent ? "If-None-Match" : "If-Match";
}

const char *condition_support_name(enum condition_support support)
{
	static const char *const names[] = {
		[CONDITION_UNPROVED] = "unproved",
		[CONDITION_ENFORCED] = "enforced",
		[CONDITION_IGNORED] = "ignored",
		[CONDITION_REFUSED] = "refused",
	};

	return names[support];
}

static void describe_gap(const struct condition_finding *findings, enum condition_support support,
			 const char *verb, struct strbuf *out)
{
	bool first = true;

	for (unsigned i = 0; i < CONDITION_COUNT; i++) {
		if (!findings[i].tried || findings[i].support != support)
			continue;
		if (first)
			strbuf_printf(out, "%s %s", out->len ? "; it" : "the store", verb);
		strbuf_printf(out, "%s %s on %s", first ? "" : ",",
			      condition_header(&conditions_all[i]),
			      store_op_name(conditions_all[i].op));
		first = false;
	}
}

void conditions_describe_gaps(const struct condition_finding findings[CONDITION_COUNT],
			      struct strbuf *out)
{
	describe_gap(findings, CONDITION_IGNORED, "ignores", out);
	describe_gap(findings, CONDITION_REFUSED, "refuses", out);
	describe_gap(findings, CONDITION_UNPROVED, "could not be tried with", out);
}

void s3_precondition_table_init(struct s3_precondition_table *table)
{
	*table = (struct s3_precondition_table){ 0 };
	nosleep_mutex_init(&table->lock);
	pthread_cond_init(&table->probe_ended, NULL);
}

void s3_precondition_table_fini(struct s3_precondition_table *table)
{
	pthread_cond_destroy(&table->probe_ended);
	pthread_mutex_destroy(&table->lock);
}

void s3_conditions(struct s3 *s3, struct condition_finding out[CONDITION_COUNT])
{
	LOCK_GUARD(&s3->preconditions.lock);

	for (unsigned i = 0; i < CONDITION_COUNT; i++)
		out[i] = s3->preconditions.entries[i].finding;
}

int s3_try_condition(struct s3 *s3, unsigned index, struct err *err)
{
	struct s3_precondition_table *table = &s3->preconditions;
	struct s3_precondition_entry *entry = &table->entries[index];
	struct condition_finding finding = { .tried = true };
	int ret = run_probe(s3, &conditions_all[index], &finding, err);
	bool lasting = !ret || ret == -EACCES || ret == -EOPNOTSUPP;
	LOCK_GUARD(&table->lock);

	if (!ret)
		entry->finding = finding;
	entry->finding.tried = true;
	entry->next_probe = lasting ? FOREVER : clock_now() + REPROBE_PAUSE;
	for (unsigned i = 0; ret == -EPERM && i < CONDITION_COUNT; i++) {
		table->entries[i].finding.tried = true;
		table->entries[i].next_probe = FOREVER;
	}
	entry->probing = false;
	pthread_cond_broadcast(&table->probe_ended);
	return ret;
}

/* Return: its place in conditions_all, or -1 if @req is no conditional write. */
static int index_of(const struct store_req *req)
{
	for (int i = 0; i < CONDITION_COUNT && (req->if_match || req->if_absent); i++)
		if (conditions_all[i].op == req->op &&
		    conditions_all[i].if_absent == !req->if_match)
			return i;
	return -1;
}

/*
 * Return: whether the trial falls to the caller. Somebody else's is waited for, but not for long.
 * Either way the caller's own HEAD is then too old.
 */
static bool claim_probe(struct s3_call *call, struct s3_precondition_entry *entry)
{
	struct s3_precondition_table *table = &call->s3->preconditions;
	int64_t deadline = clock_now() + s3_probe_timeout(call->s3);
	LOCK_GUARD(&table->lock);

	call->looked = call->req->just_looked && clock_now() < entry->next_probe;
	while (entry->probing)
		if (cond_wait_until(&table->probe_ended, &table->lock, deadline))
			return false;
	entry->probing = clock_now() >= entry->next_probe;
	return entry->probing;
}

void s3_guard_prepare(struct s3_call *call)
{
	struct s3 *s3 = call->s3;
	int index = index_of(call->req);
	struct condition_finding finding;
	struct err err;

	if (index < 0)
		return;
	if (call->req->only_if_repeated) {
		call->form = S3_FORM_OMITTED;
		return;
	}
	if (claim_probe(call, &s3->preconditions.entries[index]) &&
	    s3_try_condition(s3, index, &err))
		log_debug("cannot try %s on %s: %s", condition_header(&conditions_all[index]),
			  store_op_name(call->req->op), err.msg);
	pthread_mutex_lock(&s3->preconditions.lock);
	finding = s3->preconditions.entries[index].finding;
	pthread_mutex_unlock(&s3->preconditions.lock);

	call->guarded = true;
	call->support = finding.support;
	if (finding.support == CONDITION_REFUSED)
		call->form = S3_FORM_OMITTED;
	else if (finding.unquoted)
		call->form = S3_FORM_UNQUOTED;
}

bool s3_needs_precheck(const struct s3_call *call)
{
	if (call->req->only_if_repeated)
		return call->req->reply.repeated;
	return call->guarded && call->support != CONDITION_ENFORCED &&
	       (call->attempts || !call->looked);
}

int s3_read_precheck(struct s3_call *call, const struct store_reply *head)
{
	struct store_req *req = call->req;

	if (head->result == -ENOENT && !req->if_match)
		return 0;
	if (head->result)
		return err_set(&req->reply.err, head->result, "looking first: %s", head->err.msg);
	if (!req->if_match)
		return err_set(&req->reply.err, -ESTALE, "the object exists");
	if (strcmp(head->object.etag, req->if_match) != 0)
		return err_set(&req->reply.err, -ESTALE, "the object has been replaced");
	return 0;
}

static void remember_form(const struct s3_call *call)
{
	struct condition_finding *finding =
		&call->s3->preconditions.entries[index_of(call->req)].finding;
	LOCK_GUARD(&call->s3->preconditions.lock);

	if (finding->support == CONDITION_UNPROVED)
		finding->unquoted = call->form == S3_FORM_UNQUOTED;
}

/*
 * Without a trial, all that we have is a refusal just after a HEAD that found the condition true.
 * A 412 is never reason enough to leave the condition out: the HEAD may have been out of date.
 */
bool s3_retry_in_other_form(struct s3_call *call)
{
	const struct store_req *req = call->req;
	long status = call->http.reply.status;

	if (!call->guarded || call->support != CONDITION_UNPROVED || call->form == S3_FORM_OMITTED)
		return false;
	if (!req->reply.result) {
		remember_form(call);
		return false;
	}
	if (call->not_implemented)
		call->form = S3_FORM_OMITTED;
	else if (status == 412 && req->if_match && call->form == S3_FORM_USUAL)
		call->form = S3_FORM_UNQUOTED;
	else
		return false;
	return true;
}
