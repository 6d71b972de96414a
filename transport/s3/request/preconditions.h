/*
 * guard.h: holding a write to its condition, as far as the store allows.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include <pthread.h>

#include "transport/preconditions.h"

struct s3_call;

/* How a request's condition is sent. */
enum s3_precondition_form {
	S3_FORM_USUAL,
	S3_FORM_UNQUOTED,
	S3_FORM_OMITTED,
};

struct s3_precondition_table {
	pthread_mutex_t lock;
	pthread_cond_t probe_ended;
	struct s3_precondition_entry {
		struct condition_finding finding;
		bool probing;
		int64_t next_probe;
	} entries[CONDITION_COUNT];
};

void s3_precondition_table_init(struct s3_precondition_table *preconditions);
void s3_precondition_table_fini(struct s3_precondition_table *preconditions);

/* Set the call's form and support. It sleeps if the condition has yet to be tried. */
void s3_guard_prepare(struct s3_call *call);

/* Whether a HEAD has to go before the next attempt. */
bool s3_needs_precheck(const struct s3_call *call);

/* Return: 0 if that HEAD lets the write go ahead. A failure is explained in the call's reply. */
int s3_read_precheck(struct s3_call *call, const struct store_reply *head);

/* After a final answer. Return: whether to ask again, with the condition in another form. */
bool s3_retry_in_other_form(struct s3_call *call);

/*
 * trial.c. Waits for the store. Return: 0 with a support in @out, or why there is none.
 * -EPERM: nothing can be tried without leaving it in the bucket.
 */
int run_probe(struct s3 *s3, const struct condition *condition, struct condition_finding *out,
	      struct err *err);
