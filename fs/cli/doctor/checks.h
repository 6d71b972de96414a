/*
 * checks.h: the checks, and what each leaves for those after it. command.c has their order.
 *
 * A check reports at least one line. It returns false if those that need it cannot run.
 */
#pragma once

#include "cli/mount/setup.h"
#include "output.h"

struct doctor {
	const struct options *options;
	struct doctor_report report;
	struct s3_greeting greeting; /* zero unless the endpoint has answered */
	struct mount mount;	     /* .s3 is set once the bucket has been listed */
	bool writable;		     /* an object has been written, read and deleted */
};

/* host.c */
bool check_fuse(struct doctor *doctor); /* may fork, so it comes before any thread */

/* disk.c */
bool check_uring(struct doctor *doctor);
bool check_disk(struct doctor *doctor);

/* bucket.c */
bool check_credentials(struct doctor *doctor);
bool check_endpoint(struct doctor *doctor);
bool check_list(struct doctor *doctor);
bool check_clock(struct doctor *doctor);
bool check_servers(struct doctor *doctor); /* once the fabric is settled */

/* rdma.c */
bool check_ports(struct doctor *doctor);
bool check_transport(struct doctor *doctor);
bool check_memory(struct doctor *doctor);

/* writes.c */
bool check_write(struct doctor *doctor);
bool check_conditions(struct doctor *doctor);

/* trip.c */
bool check_round_trip(struct doctor *doctor);
bool check_fence(struct doctor *doctor);

/* For a fabric that lets us down: HTTP will do, unless the user has named the fabric. */
static inline enum check_grade fabric_grade(const struct doctor *doctor)
{
	return doctor->options->fabric ? GRADE_FAIL : GRADE_WARN;
}
