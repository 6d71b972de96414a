/*
 * relay.h: forwards a request from one of the gateway's clients to the store, signed with the
 * gateway's own credentials.
 *
 * The relay shares the S3 client's keys, endpoint pool, region and clock, but does not interpret
 * replies. They are handed back as they are, and retrying is up to the gateway's client. The relay
 * repeats a request only if the request cannot have taken effect and none of its body has been
 * sent.
 *
 * Ownership: a request and all that it points to must stay valid until s3_relay_call_destroy().
 * Threading: any thread, but one at a time for each call.
 * Blocking:  everything waits for the store, except creating and destroying a call.
 * Errors:    a negative errno, with @err set. After an error, the call can only be destroyed.
 * - -EREMOTEIO: the store has refused the request, and s3_relay_call_answer() has its reply.
 * - -EKEYREJECTED: the store has refused our own keys or signature, which is not the client's
 *   fault.
 * - -EAGAIN: like -EKEYREJECTED, but the cause has been corrected, so a new call may succeed.
 * - -ECANCELED: the client has hung up.
 * - -ETIMEDOUT, -ENOMEM, or another failure of the connection.
 */
#pragma once

#include "transport/s3.h"

#define S3_LENGTH_UNKNOWN UINT64_MAX

struct s3_relay;
struct s3_relay_call;

struct s3_relay_request {
	const char *method;
	const char *bucket, *key; /* not encoded; either may be NULL */
	const struct fields *query;
	const struct fields *headers; /* without hop-by-hop or signature headers */
	const char *payload_hash;
	uint64_t body_len; /* 0 except for a PUT or POST */
	bool slow;	   /* the store may take long to answer, so allow a longer time-out */
	int asker;	   /* the client's socket, which is watched for a hang-up; or -1 */
};

struct s3_relay_answer {
	unsigned status;
	const struct fields *headers;
	uint64_t length; /* the length of a successful reply's body; for a HEAD, of the object */

	/* If the store refused the request: the S3 error code, and the body of the error reply. */
	char code[64];
	struct strbuf document;
};

/*
 * Create the relay and fetch its credentials, without contacting the store. The bucket and prefix
 * in @config must be empty. The timeout in @config is how long the store may stay silent.
 */
int s3_relay_open(const struct s3_config *config, struct s3_relay **out, struct err *err);
void s3_relay_close(struct s3_relay *relay); /* every call must have been destroyed */

/* Return: 0 if the store answers and recognizes our credentials. */
int s3_relay_check(struct s3_relay *relay, struct err *err);

/*
 * Nothing is sent until the first write or s3_relay_call_finish(). Return: NULL if out of memory.
 */
struct s3_relay_call *s3_relay_call_create(struct s3_relay *relay,
					   const struct s3_relay_request *request);

/* Unless the whole body was written, the store sees a truncated request and stores nothing. */
void s3_relay_call_destroy(struct s3_relay_call *relayed);

int s3_relay_call_write(struct s3_relay_call *relayed, const void *data, size_t len,
			struct err *err);

/* Call this after writing the whole body. Return: 0 if the answer is a success. */
int s3_relay_call_finish(struct s3_relay_call *relayed, struct err *err);
const struct s3_relay_answer *s3_relay_call_answer(const struct s3_relay_call *relayed);

/*
 * Read the body of a successful reply. Return: the number of bytes read, from @least to @room, or
 * fewer at the end of the body.
 */
ssize_t s3_relay_call_read(struct s3_relay_call *relayed, void *buf, size_t room, size_t least,
			   struct err *err);
