/*
 * top.h: adding calls up by process, directory and path, while "s3rdmafs top" is watching.
 *
 * Each running command has a watch, which collects one sample at a time. Only the calls that its
 * user may see are ever added to it. A watch ends when its command says so, or stops asking.
 *
 * Threading: any thread. No other lock is taken under this module's.
 * Blocking:  top_identify() reads /proc. Nothing else sleeps.
 */
#pragma once

#include "top_table.h"

struct top;

/* Who has made a call, about what, and when. */
struct call_origin {
	uid_t uid;
	pid_t thread; /* 0 for the kernel itself, or outside the mount's PID namespace */
	int64_t arrived;

	/* These are filled in only while somebody is watching. */
	char *path;			 /* as from ns_path() */
	struct process_identity process; /* its pid is 0 until the thread has been identified */
};

struct top_sample {
	uid_t viewer;
	bool sees_all;	      /* otherwise it has only the viewer's own calls */
	int64_t began, ended; /* they are equal in the first sample of a watch */
	struct top_usage total;
	struct top_table processes, directories, paths;
};

struct top *top_create(void); /* NULL if out of memory */
void top_destroy(struct top *top);

/* This takes no lock. */
bool top_is_watched(const struct top *top);

/* Fill in @origin->process, unless that has been done. */
void top_identify(struct top *top, struct call_origin *origin);

/* Add a call that has just ended to the watches. Its time is worked out from @ended. */
void top_record(struct top *top, const struct call_origin *origin, int64_t ended,
		struct top_usage usage);

/*
 * Move what the watch @args->id of @viewer has collected to @out, and begin its next sample. If
 * there is no such watch, start it. Return: 0; -EINVAL; -ENOMEM; or -EUSERS if there are too many.
 */
int top_take_sample(struct top *top, uid_t viewer, bool sees_all, const struct top_args *args,
		    struct top_sample *out);

/* Add a call that is still in progress to a sample that has been taken. */
void top_sample_add_pending(struct top_sample *sample, const struct call_origin *origin);

void top_sample_free(struct top_sample *sample);
