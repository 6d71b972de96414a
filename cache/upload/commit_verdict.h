/*
 * commit_verdict.h: deciding whether a commit that reported a failure has stored the data. This is
 * a pure function, with no I/O.
 *
 * A failed commit may have taken effect all the same. If its reply was lost, the store holds our
 * object, and refuses the repeated request because the precondition no longer holds. So the caller
 * sends a HEAD, and recognises our object by the write id in its metadata.
 *
 * The write id alone is not always enough. After an RDMA transfer with an unknown outcome, or a
 * reply with the wrong checksum, the store may hold other bytes under our metadata. Such an object
 * is "in doubt", and has to be written again.
 */
#pragma once

#include <stdbool.h>

/* How the commit's request failed. */
enum commit_reply {
	REPLY_PRECONDITION_FAILED, /* -ESTALE */
	REPLY_NOT_FOUND,	   /* -ENOENT: no such object, or no such multipart upload */
	REPLY_OTHER_ERROR,
	COMMIT_REPLIES
};

/* What the HEAD found under the key afterwards. */
enum commit_found {
	FOUND_OURS,	       /* an object with our write id and the right size */
	FOUND_OURS_WRONG_SIZE, /* an object with our write id and another size */
	FOUND_OTHER,	       /* an object without our write id */
	FOUND_NOTHING,
	FOUND_UNKNOWN, /* the HEAD failed too */
	COMMIT_FINDINGS
};

struct commit_facts {
	enum commit_reply reply;
	enum commit_found found;

	/* As far as the HEAD shows, the request's precondition is still satisfied. */
	bool precondition_holds;

	bool is_copy;  /* the request was a copy of another object */
	bool is_retry; /* it was the retry of a deferred commit, made some time after the writes */

	/* The request was to overwrite a bad object that an earlier attempt of this commit left. */
	bool overwrites_ours;

	bool repeated;	       /* it was resent after an attempt that may have taken effect */
	bool only_if_repeated; /* only a resend had the precondition, as for a rename */

	bool in_doubt;	/* this attempt or an earlier one may have stored the wrong bytes */
	bool corrupted; /* in this very attempt, the store confirmed other bytes than we sent */
};

enum commit_verdict {
	VERDICT_STORED,		/* the store has our data: the commit has succeeded */
	VERDICT_OVERWRITE_OURS, /* try again, replacing the bad object that has our write id */
	VERDICT_CREATE,		/* the object has been deleted: try again, as a new object */
	VERDICT_FAILED,		/* return the request's own error */
	VERDICT_REFUSED,	/* the store refused it, although its precondition holds */
	VERDICT_SOURCE_CHANGED, /* the object to be copied has changed, not the target */
	VERDICT_UNKNOWN,	/* the outcome is unknown: return the HEAD's error */
	VERDICT_OVERTAKEN,	/* it may have been stored, but the key has changed again since */
	VERDICT_CONFLICT,	/* another client has written or deleted the object */
	COMMIT_VERDICTS
};

enum commit_verdict commit_verdict(const struct commit_facts *facts);
