/* How the store treats one condition: a write for which it is true, and one for which it is not. */
#include <stdlib.h>
#include <string.h>

#include "s3/client.h"
#include "transport/scratch.h"

#define OTHER_ETAG "0123456789abcdef0123456789abcdef"
#define CONTENT "s3rdmafs was trying a condition. This object may be deleted.\n"

struct trial {
	struct store store; /* sends each request just as it is given */
	struct s3 *s3;
	enum s3_form form;
	struct scratch target, source;
	char content[sizeof(CONTENT)];
	struct store_object stored, original; /* what the two keys hold */
	struct err *err;
	struct work tidying;
};

static void submit(struct store *store, struct store_req *req)
{
	struct trial *trial = container_of(store, struct trial, store);

	s3_start(trial->s3, req, (struct s3_manner){ .trial = true, .form = trial->form });
}

/* A refusal shows nothing if an earlier attempt of ours may be its cause. Frees the reply. */
static int call(struct trial *trial, struct scratch *scratch, struct store_req *req,
		struct store_object *made)
{
	int ret = scratch_call(scratch, req);

	if (ret)
		*trial->err = req->reply.err;
	else if (made)
		*made = req->reply.object;
	if (req->reply.repeated && (ret == -ESTALE || ret == -ENOENT))
		ret = -EIO;
	store_req_fini(req);
	return ret;
}

static struct fabric_window content(struct trial *trial)
{
	return (struct fabric_window){ .addr = trial->content, .len = strlen(trial->content) };
}

static int put_plainly(struct trial *trial, struct scratch *scratch, struct store_object *made)
{
	struct store_req req = { .op = STORE_PUT, .data = content(trial) };

	return call(trial, scratch, &req, made);
}

static int finish_upload(struct trial *trial, struct store_req finish, const char *upload_id)
{
	struct store_req part = { .op = STORE_UPLOAD_PART,
				  .upload_id = upload_id,
				  .data = content(trial) };
	int ret = scratch_call(&trial->target, &part);

	finish.upload_id = upload_id;
	finish.parts = &part.reply.part;
	finish.part_count = 1;
	if (ret)
		ret = err_set(trial->err, -EIO, "%s", part.reply.err.msg);
	else
		ret = call(trial, &trial->target, &finish, &trial->stored);
	store_req_fini(&part);
	return ret;
}

static int upload(struct trial *trial, struct store_req finish)
{
	struct store_req start = { .op = STORE_UPLOAD_START };
	int ret = scratch_call(&trial->target, &start);

	if (ret) {
		*trial->err = start.reply.err;
	} else {
		ret = finish_upload(trial, finish, start.reply.upload_id);
		if (ret)
			scratch_abort(&trial->target, start.reply.upload_id);
	}
	store_req_fini(&start);
	return ret;
}

/* @etag is for a condition that takes one. */
static int try_write(struct trial *trial, const struct condition *condition, const char *etag)
{
	struct store_req req = { .op = condition->op,
				 .size = strlen(trial->content),
				 .if_absent = condition->if_absent,
				 .if_match = condition->if_absent ? NULL : etag };

	if (req.op == STORE_UPLOAD_FINISH)
		return upload(trial, req);
	if (req.op == STORE_PUT)
		req.data = content(trial);
	if (req.op == STORE_COPY) {
		req.source = trial->source.key;
		req.source_etag = trial->original.etag;
	}
	return call(trial, &trial->target, &req, &trial->stored);
}

static bool is_refusal(int result)
{
	return result == -ESTALE || result == -EOPNOTSUPP;
}

/* Leaves the trial with the first form in which a true condition lets the write through. */
static int find_form(struct trial *trial, const struct condition *condition)
{
	int ret = try_write(trial, condition, trial->stored.etag);

	if (ret == -ESTALE && !condition->if_absent) {
		trial->form = S3_FORM_UNQUOTED;
		ret = try_write(trial, condition, trial->stored.etag);
	}
	if (is_refusal(ret)) {
		trial->form = S3_FORM_OMITTED;
		ret = try_write(trial, condition, trial->stored.etag);
	}
	return ret;
}

static int examine(struct trial *trial, const struct condition *condition,
		   struct condition_finding *out)
{
	int ret = 0;

	if (condition->op == STORE_COPY)
		ret = put_plainly(trial, &trial->source, &trial->original);
	if (!ret && !condition->if_absent)
		ret = put_plainly(trial, &trial->target, &trial->stored);
	ret = ret ?: find_form(trial, condition);
	if (ret)
		return ret;
	if (trial->form == S3_FORM_OMITTED) {
		out->support = CONDITION_REFUSED;
		return 0;
	}
	if (condition->op == STORE_DELETE)
		ret = put_plainly(trial, &trial->target, &trial->stored);
	ret = ret ?: try_write(trial, condition, OTHER_ETAG);
	if (ret && ret != -ESTALE)
		return ret;
	out->support = ret ? CONDITION_ENFORCED : CONDITION_IGNORED;
	out->unquoted = trial->form == S3_FORM_UNQUOTED;
	return 0;
}

static void begin(struct trial *trial, struct scratch *scratch)
{
	scratch_init(scratch, &trial->store, s3_trial_timeout(trial->s3));
	scratch_mark(scratch, "if-");
	scratch->versioned = trial->s3->versioned;
}

static void end(struct trial *trial)
{
	scratch_fini(&trial->target);
	scratch_fini(&trial->source);
	free(trial);
}

/* The store is in trouble. It gets all of the time-out to come back, but no write waits for that.
 */
static void end_patiently(struct work *work)
{
	struct trial *trial = container_of(work, struct trial, tidying);

	trial->target.timeout = trial->source.timeout = trial->s3->config.timeout;
	end(trial);
}

int s3_run_trial(struct s3 *s3, const struct condition *condition, struct condition_finding *out,
		 struct err *err)
{
	struct trial *trial = malloc(sizeof(*trial));
	int ret, untidy;

	if (!trial)
		return err_nomem(err);
	*trial = (struct trial){ .store = { .submit = submit, .key_max = s3->store.key_max },
				 .s3 = s3,
				 .content = CONTENT,
				 .err = err,
				 .tidying.run = end_patiently };
	begin(trial, &trial->target);
	begin(trial, &trial->source);
	ret = scratch_may_write(&trial->target, err);
	if (ret == -EACCES || ret == -ENAMETOOLONG)
		ret = -EPERM;
	ret = ret ?: examine(trial, condition, out);
	untidy = scratch_tidy(&trial->target) ?: scratch_tidy(&trial->source);
	if (untidy && untidy != -EACCES)
		workq_add(s3->tidier, &trial->tidying);
	else
		end(trial);
	return untidy == -EACCES ? err_set(err, -EPERM, "a probe could not be deleted") : ret;
}
