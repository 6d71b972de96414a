/*
 * checks.h: the list of doctor's checks, and the state that they share. command.c runs them in
 * order.
 *
 * Each check prints at least one line. It returns false if the checks that depend on it cannot run.
 */
#pragma once

#include "cli/mount/setup.h"
#include "output.h"

struct doctor {
	const struct options *options;
	struct doctor_report report;
	struct s3_greeting greeting; /* zero unless the endpoint has answered */
	struct mount mount;	     /* its .s3 is set once the bucket has been listed */
	bool writable;		     /* an object has been written, read and deleted */
};

/* trial_mount.c */
bool check_fuse(struct doctor *doctor); /* may fork, so run it before any thread starts */

/* disk.c */
bool check_uring(struct doctor *doctor);
bool check_disk(struct doctor *doctor);

/* bucket.c */
bool check_credentials(struct doctor *doctor);
bool check_endpoint(struct doctor *doctor);
bool check_list(struct doctor *doctor);
bool check_clock(struct doctor *doctor);
bool check_servers(struct doctor *doctor); /* run it after the fabric has been chosen */

/* rdma.c */
bool check_ports(struct doctor *doctor);
bool check_transport(struct doctor *doctor);
bool check_memory(struct doctor *doctor);

/* writes.c */
bool check_write(struct doctor *doctor);
bool check_conditions(struct doctor *doctor);

/* round_trip.c */
bool check_round_trip(struct doctor *doctor);
bool check_fence(struct doctor *doctor);

/*
 * The grade for a fabric that fails. A mount would fall back to HTTP, so it is only a warning,
 * unless the user named that fabric.
 */
static inline enum check_grade fabric_grade(const struct doctor *doctor)
{
	return doctor->options->fabric ? GRADE_FAIL : GRADE_WARN;
}
