#include "precondition_probe.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "s3/request/retry.h"
#include "transport/scratch_key.h"

#define REPROBE_PAUSE (60 * SEC) /* after a probe has failed for a transient reason */
#define PROOF_PAUSE (500 * MSEC) /* the same, while a lock is waiting for the result */

#define OTHER_ETAG "0123456789abcdef0123456789abcdef"
#define CONTENT "s3rdmafs was trying a condition. This object may be deleted.\n"

struct precondition_probe {
	struct store store; /* sends requests without checking their conditions by HEAD */
	struct s3 *s3;
	enum s3_precondition_form form;
	struct scratch target, source;
	char content[sizeof(CONTENT)];
	struct store_object stored, original; /* what @target and @source hold */
	struct err *err;
	struct work cleanup;
};

static void submit(struct store *store, struct store_req *req)
{
	struct precondition_probe *probe = container_of(store, struct precondition_probe, store);

	s3_start(probe->s3, req,
		 (struct s3_call_options){ .role = S3_ROLE_PRECONDITION_PROBE,
					   .precondition.form = probe->form });
}

/*
 * Send @req to a scratch key, and free its reply. If the request was retried, its own earlier
 * attempt may have made the condition false. A failed condition then proves nothing, so it is
 * reported as -EIO.
 */
static int call(struct precondition_probe *probe, struct scratch *scratch, struct store_req *req,
		struct store_object *made)
{
	int ret = scratch_call(scratch, req);

	if (ret)
		*probe->err = req->reply.err;
	else if (made)
		*made = req->reply.object;
	if (req->reply.repeated && (ret == -ESTALE || ret == -ENOENT))
		ret = -EIO;
	store_req_fini(req);
	return ret;
}

static struct fabric_window content(struct precondition_probe *probe)
{
	return (struct fabric_window){ .addr = probe->content, .len = strlen(probe->content) };
}

static int put_unconditionally(struct precondition_probe *probe, struct scratch *scratch,
			       struct store_object *made)
{
	struct store_req req = { .op = STORE_PUT, .data = content(probe) };

	return call(probe, scratch, &req, made);
}

static int finish_upload(struct precondition_probe *probe, struct store_req finish,
			 const char *upload_id)
{
	struct store_req part = { .op = STORE_UPLOAD_PART,
				  .upload_id = upload_id,
				  .data = content(probe) };
	int ret = scratch_call(&probe->target, &part);

	finish.upload_id = upload_id;
	finish.parts = &part.reply.part;
	finish.part_count = 1;
	if (ret)
		ret = err_set(probe->err, -EIO, "%s", part.reply.err.msg);
	else
		ret = call(probe, &probe->target, &finish, &probe->stored);
	store_req_fini(&part);
	return ret;
}

static int upload(struct precondition_probe *probe, struct store_req finish)
{
	struct store_req start = { .op = STORE_UPLOAD_START };
	int ret = scratch_call(&probe->target, &start);

	if (ret) {
		*probe->err = start.reply.err;
	} else {
		ret = finish_upload(probe, finish, start.reply.upload_id);
		if (ret)
			scratch_abort(&probe->target, start.reply.upload_id);
	}
	store_req_fini(&start);
	return ret;
}

/* Make a write with @condition. @etag is used only if the condition is If-Match. */
static int try_write(struct precondition_probe *probe, const struct condition *condition,
		     const char *etag)
{
	struct store_req req = { .op = condition->op,
				 .size = strlen(probe->content),
				 .if_absent = condition->if_absent,
				 .if_match = condition->if_absent ? NULL : etag };

	if (req.op == STORE_UPLOAD_FINISH)
		return upload(probe, req);
	if (req.op == STORE_PUT)
		req.data = content(probe);
	if (req.op == STORE_COPY) {
		req.source = probe->source.key;
		req.source_etag = probe->original.etag;
	}
	return call(probe, &probe->target, &req, &probe->stored);
}

static bool is_refusal(int result)
{
	return result == -ESTALE || result == -EOPNOTSUPP;
}

/*
 * Find a form of the conditional header that the store accepts, and leave it in @probe->form. A
 * write whose condition is true is tried with the usual header, then with an unquoted ETag, and
 * last with no header.
 */
static int find_form(struct precondition_probe *probe, const struct condition *condition)
{
	int ret = try_write(probe, condition, probe->stored.etag);

	if (ret == -ESTALE && !condition->if_absent) {
		probe->form = S3_FORM_UNQUOTED;
		ret = try_write(probe, condition, probe->stored.etag);
	}
	if (is_refusal(ret)) {
		probe->form = S3_FORM_OMITTED;
		ret = try_write(probe, condition, probe->stored.etag);
	}
	return ret;
}

/*
 * Write with a true condition, and then with a false one. For If-None-Match, the first write
 * creates the object, which makes the condition false for the second write.
 */
static int examine(struct precondition_probe *probe, const struct condition *condition,
		   struct condition_finding *out)
{
	int ret = 0;

	if (condition->op == STORE_COPY)
		ret = put_unconditionally(probe, &probe->source, &probe->original);
	if (!ret && !condition->if_absent)
		ret = put_unconditionally(probe, &probe->target, &probe->stored);
	ret = ret ?: find_form(probe, condition);
	if (ret)
		return ret;
	if (probe->form == S3_FORM_OMITTED) {
		out->support = CONDITION_REFUSED;
		return 0;
	}
	if (condition->op == STORE_DELETE)
		ret = put_unconditionally(probe, &probe->target, &probe->stored);
	ret = ret ?: try_write(probe, condition, OTHER_ETAG);
	if (ret && ret != -ESTALE)
		return ret;
	out->support = ret ? CONDITION_ENFORCED : CONDITION_IGNORED;
	out->unquoted = probe->form == S3_FORM_UNQUOTED;
	return 0;
}

static void begin(struct precondition_probe *probe, struct scratch *scratch)
{
	scratch_init(scratch, &probe->store, s3_probe_timeout(probe->s3));
	scratch_mark(scratch, "if-");
	scratch->versioned = probe->s3->versioned;
}

static void end(struct precondition_probe *probe)
{
	scratch_fini(&probe->target);
	scratch_fini(&probe->source);
	free(probe);
}

/*
 * The scratch objects could not be deleted, so the store is in trouble. Try again with the full
 * time-out, on a thread that no write waits for.
 */
static void end_in_background(struct work *work)
{
	struct precondition_probe *probe = container_of(work, struct precondition_probe, cleanup);

	probe->target.timeout = probe->source.timeout = probe->s3->config.timeout;
	end(probe);
}

/*
 * Return: 0 with the result in @out, or a negative errno. -EPERM means that no kind of condition
 * can be probed, because we would not be able to delete the scratch objects afterwards.
 */
static int run_probe(struct s3 *s3, const struct condition *condition,
		     struct condition_finding *out, struct err *err)
{
	struct precondition_probe *probe = malloc(sizeof(*probe));
	int ret, cleanup_error;

	if (!probe)
		return err_nomem(err);
	*probe = (struct precondition_probe){ .store = { .submit = submit,
							 .key_max = s3->store.key_max },
					      .s3 = s3,
					      .content = CONTENT,
					      .err = err,
					      .cleanup.run = end_in_background };
	begin(probe, &probe->target);
	begin(probe, &probe->source);
	ret = scratch_may_write(&probe->target, err);
	if (ret == -EACCES || ret == -ENAMETOOLONG)
		ret = -EPERM;
	ret = ret ?: examine(probe, condition, out);
	cleanup_error = scratch_remove(&probe->target) ?: scratch_remove(&probe->source);
	if (cleanup_error && cleanup_error != -EACCES)
		workq_add(s3->probe_cleanup, &probe->cleanup);
	else
		end(probe);
	return cleanup_error == -EACCES ? err_set(err, -EPERM, "a probe could not be deleted")
					: ret;
}

int s3_probe_condition(struct s3 *s3, unsigned index, struct err *err)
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

static int64_t next_probe_of(struct s3 *s3, unsigned index)
{
	LOCK_GUARD(&s3->preconditions.lock);

	return s3->preconditions.entries[index].next_probe;
}

static struct condition_finding finding_of(struct s3 *s3, unsigned index)
{
	LOCK_GUARD(&s3->preconditions.lock);

	return s3->preconditions.entries[index].finding;
}

/*
 * Return: whether the caller is to run the probe, which is so if it falls due before @due_before.
 * If another thread is running it, first wait for the result, until @deadline.
 */
static bool claim_probe(struct s3 *s3, unsigned index, int64_t due_before, int64_t deadline)
{
	struct s3_precondition_table *table = &s3->preconditions;
	struct s3_precondition_entry *entry = &table->entries[index];
	LOCK_GUARD(&table->lock);

	while (entry->probing)
		if (cond_wait_until(&table->probe_ended, &table->lock.mutex, deadline))
			return false;
	entry->probing = entry->next_probe < due_before;
	return entry->probing;
}

static enum s3_enforcement enforcement_for(enum condition_support support)
{
	if (support == CONDITION_ENFORCED)
		return S3_ENFORCE_BY_STORE;
	return support == CONDITION_UNPROVED ? S3_ENFORCE_UNPROVED : S3_ENFORCE_BY_HEAD;
}

struct s3_precondition s3_plan_precondition(struct s3 *s3, const struct store_req *req)
{
	struct s3_precondition plan = { .form = S3_FORM_USUAL, .enforcement = S3_ENFORCE_NONE };
	int index = s3_condition_index(req);
	int64_t now = clock_now();
	struct condition_finding finding;
	struct err err;

	if (index < 0)
		return plan;
	if (req->only_if_repeated) {
		plan.form = S3_FORM_OMITTED;
		return plan;
	}
	/* A probe takes so long that the caller's HEAD is out of date afterwards. */
	plan.just_checked = req->just_checked && next_probe_of(s3, index) >= now;
	if (claim_probe(s3, index, now, now + s3_probe_timeout(s3)) &&
	    s3_probe_condition(s3, index, &err))
		log_debug("cannot try %s on %s: %s", condition_header(&conditions_all[index]),
			  store_op_name(req->op), err.msg);
	finding = finding_of(s3, index);
	plan.enforcement = enforcement_for(finding.support);
	if (finding.support == CONDITION_REFUSED)
		plan.form = S3_FORM_OMITTED;
	else if (finding.unquoted)
		plan.form = S3_FORM_UNQUOTED;
	return plan;
}

/*
 * The caller cannot do without the answer, so a probe that has failed for a passing reason is
 * repeated at once, for as long as a request would be.
 */
static int prove(struct s3 *s3, unsigned index, struct err *err)
{
	int64_t deadline = clock_add(clock_now(), s3->config.timeout);
	enum condition_support support;
	int ret = 0;

	while (next_probe_of(s3, index) != FOREVER) {
		if (clock_now() >= deadline)
			return ret ? -EIO
				   : err_set(err, -EIO, "the store has not answered a probe");
		if (ret)
			usleep(PROOF_PAUSE / USEC);
		if (claim_probe(s3, index, FOREVER, deadline))
			ret = s3_probe_condition(s3, index, err);
	}
	support = finding_of(s3, index).support;
	if (support == CONDITION_UNPROVED)
		return err_set(err, -EOPNOTSUPP,
			       "the keys may not write and delete objects at the top of the mount");
	if (support != CONDITION_ENFORCED)
		return err_set(err, -EOPNOTSUPP, "the store does not enforce %s on %s",
			       condition_header(&conditions_all[index]),
			       store_op_name(conditions_all[index].op));
	return 0;
}

int s3_prove_conditions(struct s3 *s3, struct err *err)
{
	int ret = 0;

	for (unsigned i = 0; i < CONDITION_COUNT && !ret; i++)
		if (conditions_all[i].op == STORE_PUT)
			ret = prove(s3, i, err);
	if (!ret)
		*err->msg = '\0';
	return ret;
}
