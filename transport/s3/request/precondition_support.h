/*
 * precondition_support.h: what is known about the store's support for each kind of conditional
 * write. probe/precondition_probe.h fills in the table.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include "base/lock.h"
#include "transport/preconditions.h"

LOCK_CLASS(s3_precondition_lock);

/* The table's lock guards every field. */
struct s3_precondition_entry {
	struct condition_finding finding GUARDED_BY(s3_precondition_lock);
	bool probing GUARDED_BY(s3_precondition_lock);	     /* a thread is running its probe */
	int64_t next_probe GUARDED_BY(s3_precondition_lock); /* FOREVER once the result is final */
};

struct s3_precondition_table {
	struct s3_precondition_lock lock;
	pthread_cond_t probe_ended;
	struct s3_precondition_entry entries[CONDITION_COUNT]; /* in the order of conditions_all */
};

void s3_precondition_table_init(struct s3_precondition_table *table);
void s3_precondition_table_fini(struct s3_precondition_table *table);

/*
 * Return: the index in conditions_all of the condition of @req, or -1 if it is not a conditional
 * write.
 */
int s3_condition_index(const struct store_req *req);
