/*
 * rdma_token_reply.h: decides from the reply whether the server really moved the data by RDMA
 * token. docs/reference/rdma.md lists how the servers differ.
 *
 * Only a completed transfer proves that nothing more will touch the window, which is the memory
 * that the token names. An error may come from a proxy while the server is still at work, and a
 * server may fall back to HTTP after it has begun. So any other outcome sets @exposed in the store
 * reply, unless our gateway says that it has finished with the window.
 */
#pragma once

#include "call.h"

enum s3_token_outcome {
	S3_TOKEN_OK,	      /* go on to read the reply like any other */
	S3_TOKEN_FAILED,      /* the store reply's result and message say how */
	S3_TOKEN_UNCONFIRMED, /* only a HEAD can tell whether the PUT used the token */
};

/* The first step, for every attempt that carried a token. */
enum s3_token_outcome s3_read_token_reply(struct s3_call *call);

/* After S3_TOKEN_UNCONFIRMED: check that the object in @head is ours and has the right size. */
enum s3_token_outcome s3_read_token_confirmation(struct s3_call *call,
						 const struct store_reply *head);

/*
 * The last step, for an attempt whose data moved by token. @verdict comes from reading and
 * verifying its reply.
 */
enum s3_token_outcome s3_conclude_token(struct s3_call *call, enum s3_verdict verdict);
