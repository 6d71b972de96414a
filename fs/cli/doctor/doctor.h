/*
 * doctor.h: the state that doctor's checks share. command.c runs the checks in order.
 *
 * Each check prints at least one line. It returns false if the checks that depend on it cannot run.
 */
#pragma once

#include "cli/mount/setup.h"
#include "output.h"

struct doctor {
	const struct options *options;
	struct doctor_report report;
	struct s3_ping_reply ping; /* zero unless the endpoint has answered */
	struct mount mount;	   /* its .s3 is set once the bucket has been listed */
	bool writable;		   /* an object has been written, read and deleted */
};

/*
 * The grade for a fabric that fails. Normally a mount would fall back to HTTP, so the grade is a
 * warning. If the user demanded the fabric with rdma=, it is a failure.
 */
static inline enum check_grade fabric_grade(const struct doctor *doctor)
{
	return doctor->options->fabric ? GRADE_FAIL : GRADE_WARN;
}
