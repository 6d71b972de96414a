#include "preconditions.h"

#include <string.h>

bool s3_needs_precheck(const struct s3_call *call)
{
	if (call->req->only_if_repeated)
		return call->req->reply.repeated && call->req->op != STORE_RENAME;
	return s3_enforces_by_head(call) && (call->attempts || !call->precondition.just_checked);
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

/*
 * If no probe has succeeded, remember whether this successful write had its ETag quoted, so that
 * the next write starts with the same form.
 */
static void remember_form(const struct s3_call *call)
{
	struct condition_finding *finding =
		&call->s3->preconditions.entries[s3_condition_index(call->req)].finding;
	LOCK_GUARD(&call->s3->preconditions.lock);

	if (finding->support == CONDITION_UNPROVED)
		finding->unquoted = call->precondition.form == S3_FORM_UNQUOTED;
}

/*
 * If the probe could not be made, the form of conditional header that the store accepts is found
 * here by trial and error. A HEAD has just found the condition true, so a refusal suggests that the
 * store dislikes the form. But a 412 never justifies omitting the header, as the object may really
 * have changed since that HEAD.
 */
bool s3_retry_in_other_form(struct s3_call *call)
{
	const struct store_req *req = call->req;
	long status = call->http.reply.status;

	if (call->precondition.enforcement != S3_ENFORCE_UNPROVED ||
	    call->precondition.form == S3_FORM_OMITTED)
		return false;
	if (!req->reply.result) {
		remember_form(call);
		return false;
	}
	if (call->attempt.faults & S3_FAULT_NOT_IMPLEMENTED)
		call->precondition.form = S3_FORM_OMITTED;
	else if (status == 412 && req->if_match && call->precondition.form == S3_FORM_USUAL)
		call->precondition.form = S3_FORM_UNQUOTED;
	else
		return false;
	return true;
}
