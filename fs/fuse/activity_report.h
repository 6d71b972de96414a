/*
 * activity_report.h: building the JSON reports of filesystem calls, for "s3rdmafs status" and
 * "s3rdmafs top". Neither function waits for the store.
 */
#pragma once

#include "control/ioctl.h"
#include "mount.h"

/* Answer CALLS_IOCTL. */
int activity_report_calls(const struct mount *mount, struct activity_text *out);

/* Answer TOP_IOCTL. Unless @sees_all is set, the sample has only the calls of @viewer. */
int activity_report_top(const struct mount *mount, uid_t viewer, bool sees_all,
			union top_exchange *exchange);
