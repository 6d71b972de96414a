#include "precondition_support.h"

#include "base/thread.h"
#include "s3/client.h"

const struct condition conditions_all[CONDITION_COUNT] = {
	{ STORE_PUT, true },	       { STORE_PUT, false },
	{ STORE_UPLOAD_FINISH, true }, { STORE_UPLOAD_FINISH, false },
	{ STORE_COPY, true },	       { STORE_COPY, false },
	{ STORE_DELETE, false },
};

int s3_condition_index(const struct store_req *req)
{
	for (int i = 0; i < CONDITION_COUNT && (req->if_match || req->if_absent); i++)
		if (conditions_all[i].op == req->op &&
		    conditions_all[i].if_absent == !req->if_match)
			return i;
	return -1;
}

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

/* Append a clause that lists the probed conditions whose support is @support. */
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
	nosleep_mutex_init(&table->lock.mutex);
	pthread_cond_init(&table->probe_ended, NULL);
}

void s3_precondition_table_fini(struct s3_precondition_table *table)
{
	pthread_cond_destroy(&table->probe_ended);
	pthread_mutex_destroy(&table->lock.mutex);
}

void s3_conditions(struct s3 *s3, struct condition_finding out[CONDITION_COUNT])
{
	LOCK_GUARD(&s3->preconditions.lock);

	for (unsigned i = 0; i < CONDITION_COUNT; i++)
		out[i] = s3->preconditions.entries[i].finding;
}
