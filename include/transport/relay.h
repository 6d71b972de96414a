/*
 * relay.h: passing somebody else's request on to the store, under our own signature.
 *
 * It has the client's keys, servers, region and clock, but none of its judgement: the answer is
 * handed back as it is, and it is for the asker to try again. Only a request that cannot have
 * taken effect, and whose body has not begun, is repeated here.
 *
 * Ownership: a request and all that it points to stay put until s3_relay_call_destroy().
 * Threading: any thread; a call belongs to one at a time.
 * Blocking:  all but the creation and destruction of a call wait for the store.
 * Errors:    a negative errno, with @err set, after which a call can only be destroyed:
 *   -EREMOTEIO     the store has refused, and the answer says how;
 *   -EKEYREJECTED  it has refused our keys or signature, which is nothing to the asker;
 *   -EAGAIN        likewise, but that has been put right;
 *   -ECANCELED     the asker has hung up;
 *   -ETIMEDOUT, -ENOMEM, or another failure on the way.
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
	const struct fields *headers; /* without those of the connection and of a signature */
	const char *payload_hash;
	uint64_t body_len; /* only of a PUT or POST */
	bool slow;	   /* the store may work on it for long in silence */
	int asker;	   /* its socket, or -1 */
};

struct s3_answer {
	unsigned status;
	const struct fields *headers;
	uint64_t length; /* of a success's body, or of what a HEAD is about */

	/* Of a refusal. */
	char code[64];
	struct strbuf document;
};

/*
 * @config has an empty bucket and prefix, and its timeout is how long the store may be silent.
 * This gets the keys, and sends nothing to the store.
 */
int s3_relay_open(const struct s3_config *config, struct s3_relay **out, struct err *err);
void s3_relay_close(struct s3_relay *relay); /* every relayed must be gone */

/* Whether the store answers, and knows our keys. */
int s3_relay_check(struct s3_relay *relay, struct err *err);

/* Nothing is sent before the first write, or the finish. Return: NULL without memory. */
struct s3_relay_call *s3_relay_call_create(struct s3_relay *relay,
					   const struct s3_relay_request *request);

/* The store gets a short body, and so keeps nothing, unless all of it was written. */
void s3_relay_call_destroy(struct s3_relay_call *relayed);

int s3_relay_call_write(struct s3_relay_call *relayed, const void *data, size_t len,
			struct err *err);

/* After the whole body. Return: 0 if the answer is a success. */
int s3_relay_call_finish(struct s3_relay_call *relayed, struct err *err);
const struct s3_answer *s3_relay_call_answer(const struct s3_relay_call *relayed);

/* Return: from @least to @room bytes of a success's body, or fewer at its end. */
ssize_t s3_relay_call_read(struct s3_relay_call *relayed, void *buf, size_t room, size_t least,
			   struct err *err);
