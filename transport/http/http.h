/*
 * http.h: HTTP requests on a few I/O threads, each of which owns a curl multi handle.
 *
 * One call is sent at most once: retrying is the caller's business. Calls whose body is in a file
 * share a thread of their own, so that a slow disk holds up no others.
 *
 * Ownership: a call and all that it points to are the caller's, and stay put until done().
 * Threading: submit from any thread. done() runs on an I/O thread and must not sleep.
 */
#pragma once

#include <curl/curl.h>

#include "base/err.h"
#include "base/fields.h"
#include "base/net.h"
#include "base/numa.h"
#include "base/strbuf.h"
#include "transport/token.h"

#define HTTP_HEADERS_MAX (128 * KIB)
#define HTTP_REPLY_MAX (16 * MIB) /* for a body that does not go to the sink */

struct http_engine;

/* No call waits for one in another lane. lane.h says how many each lets through. */
enum http_class {
	HTTP_CLASS_NAMES,
	HTTP_CLASS_READS,
	HTTP_CLASS_WRITES,
	HTTP_CLASSES
};

struct http_status {
	unsigned limits[HTTP_CLASSES];
	uint64_t throttled; /* replies */
};

struct http_call {
	const char *method, *url;
	const struct fields *headers;
	const void *body;
	size_t body_len;
	uint64_t body_offset;
	int body_fd; /* a body with a length but no address is at @body_offset in this file */
	union net_addr address; /* to connect to; of no family for any of the URL's host */
	void *sink;		/* if set, takes the body of a 2xx reply */
	size_t sink_len;
	int64_t not_before, deadline;
	int64_t stall_timeout;	 /* the longest wait for its turn, and for the next byte to move */
	int64_t connect_timeout; /* a shorter one for a new connection, or 0 */
	enum http_class traffic_class;
	unsigned server, servers; /* which of how many it goes to, from 0; or both 0 */
	bool urgent;		  /* it counts in its lane, but does not wait for a turn */
	bool has_token;		/* which some servers refuse with a 503, so that is no throttling */
	bool ignore_throttling; /* it has been refused so often that one more says nothing of the
				   load */
	bool direct;		/* never through a proxy */
	void (*done)(struct http_call *call);

	/* Filled in by the engine, and freed by http_call_reset(). */
	struct http_reply {
		int error; /* 0 if a whole reply came, whatever its status */
		struct err err;
		CURLcode code;	 /* if the error is libcurl's */
		bool permanent;	 /* another try would end the same way */
		bool overflowed; /* the body did not fit the sink */
		bool began;	 /* it has had its turn */
		bool sent;	 /* the server may have seen the request */
		long status;
		struct fields headers;
		struct strbuf body;
		size_t sink_used;
		int64_t queued_for;	    /* from @not_before to its turn */
		int64_t moving_for;	    /* from @not_before to the last byte that moved */
		union net_addr local, peer; /* only the second has its port */
	} reply;

	/* Private to the engine. */
	struct http_transfer {
		CURL *easy;
		struct curl_slist *header_lines, *connect_to;
		size_t body_sent, header_bytes;
		int64_t last_moved;
		bool headers_complete; /* the last line of the header was the empty one */
		char detail[CURL_ERROR_SIZE];
	} transfer;
	struct http_slot { /* under the gate's lock */
		enum {
			HTTP_SLOT_NONE,
			HTTP_SLOT_AWAITED,
			HTTP_SLOT_GRANTED
		} state;
		int64_t granted_at;
		CURLM *multi;
		struct http_slot *prev, *next;
	} slot;
	struct http_call *prev, *next;
};

/* @ca_bundle may be NULL, and is borrowed. */
int http_engine_create(const char *ca_bundle, struct http_engine **out);
void http_engine_destroy(struct http_engine *engine); /* every call must be done */

/* Go on with as many threads as suit the CPUs of @home, which has some, and keep them there. */
void http_engine_move(struct http_engine *engine, const struct numa_home *home);

/* End all calls, present and future, with -ECANCELED. */
void http_engine_cancel(struct http_engine *engine);

void http_engine_status(struct http_engine *engine, struct http_status *out);

void http_submit(struct http_engine *engine, struct http_call *call);

/* Free the reply. The call can then be submitted again. */
void http_call_reset(struct http_call *call);

/* Read exactly @len bytes of a body that is in a file. Sleeps. Return: 0 or -EIO. */
int http_read_file(int fd, void *buf, size_t len, uint64_t offset, struct err *err);

static inline bool http_succeeded(const struct http_reply *reply)
{
	return !reply->error && reply->status / 100 == 2;
}

/* For a call that has failed: it had a token, and nobody has said that this is not why. */
static inline bool http_may_blame_token(const struct http_call *call)
{
	return call->has_token && (call->reply.status < 400 ||
				   !fields_get(&call->reply.headers, WINDOW_RELEASED_HEADER));
}
