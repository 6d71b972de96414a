/*
 * http.h: asynchronous HTTP requests on I/O threads, each of which owns a curl multi handle. A
 * further thread is started when all are busy, up to a number that follows the cores.
 *
 * A call (struct http_call) is one HTTP request. It is sent at most once; retrying is up to the
 * caller. Calls whose body is in a file share a thread of their own, so that a slow disk holds up
 * no others.
 *
 * Ownership: a call and all that it points to are the caller's, and must stay valid until done().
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
#define HTTP_REPLY_MAX (16 * MIB) /* the largest reply body, unless it goes to a call's @sink */

struct http_engine;

/*
 * Each traffic class has its own concurrency limit, so a call never queues behind those of another
 * class. NAMES is for lookups and listings.
 */
enum http_class {
	HTTP_CLASS_NAMES,
	HTTP_CLASS_READS,
	HTTP_CLASS_WRITES,
	HTTP_CLASSES
};

struct http_status {
	unsigned limits[HTTP_CLASSES];
	uint64_t throttled; /* how many replies have asked us to slow down */
};

struct http_call {
	const char *method, *url;
	const struct fields *headers;
	const void *body;
	size_t body_len;
	uint64_t body_offset;
	/* If @body is NULL but @body_len is not 0, the body is at @body_offset in this file. */
	int body_fd;
	/* The address to connect to. If it has no family, libcurl resolves the URL's host. */
	union net_addr address;
	void *sink; /* if set, receives the body of a 2xx reply */
	size_t sink_len;
	int64_t not_before, deadline;
	/* The longest wait for a slot under the concurrency limit, or for the next byte to move. */
	int64_t stall_timeout;
	int64_t connect_timeout; /* a shorter limit for connecting, or 0 */
	enum http_class traffic_class;
	/*
	 * The index of the call's server, and the total number of servers. They are used to choose
	 * an I/O thread for the call. Both may be 0.
	 */
	unsigned server, servers;
	bool urgent; /* start at once, even if that exceeds the concurrency limit */
	/*
	 * The request carries an RDMA token. Some servers refuse a token with a 503, so a 503 for
	 * this request need not mean throttling.
	 */
	bool has_token;
	bool ignore_throttling; /* do not lower the concurrency limit if this call is throttled */
	bool direct;		/* never use a proxy */
	/*
	 * If set, this is asked just before the transfer would start. It must not sleep. To fail
	 * the call instead, it fills in the error of @reply, and returns that.
	 */
	int (*veto)(struct http_call *call);
	void (*done)(struct http_call *call);

	/* Filled in by the engine, and freed by http_call_reset(). */
	struct http_reply {
		int error; /* 0 if a whole reply came, whatever its status */
		struct err err;
		CURLcode code;	 /* libcurl's error code, if the error came from libcurl */
		bool permanent;	 /* a retry would fail in the same way */
		bool overflowed; /* the body did not fit the sink */
		bool began;	 /* the call got a slot, and its transfer was started */
		bool sent;	 /* the server may have seen the request */
		long status;
		struct fields headers;
		struct strbuf body;
		size_t sink_used;
		int64_t queued_for; /* from @not_before until the call got a slot */
		int64_t moving_for; /* from @not_before to the last byte that moved */
		union net_addr local,
			peer; /* the ends of the connection; only @peer has its port */
	} reply;

	/* Private to the engine. */
	struct http_transfer {
		CURL *easy;
		struct curl_slist *header_lines, *connect_to;
		size_t body_sent, header_bytes;
		int64_t last_moved;
		bool headers_complete; /* the empty line that ends the headers has come */
		char detail[CURL_ERROR_SIZE];
	} transfer;
	struct http_slot { /* guarded by the lock in struct http_admission */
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

/*
 * @ca_bundle may be NULL, and is borrowed. @mem is the size of the mount's pool, or 0, and decides
 * the concurrency limit together with the number of cores (sizing.h).
 */
int http_engine_create(const char *ca_bundle, uint64_t mem, struct http_engine **out);
void http_engine_destroy(struct http_engine *engine); /* every call must be done */

/*
 * Pin the I/O threads to the CPUs of @home, which must have at least one. From then on, use only as
 * many threads as suit that number of CPUs.
 */
void http_engine_move(struct http_engine *engine, const struct numa_locality *home);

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

/*
 * Whether the failure of @call may be due to its RDMA token. Our gateway rules that out by sending
 * WINDOW_RELEASED_HEADER with its error reply.
 */
static inline bool http_may_blame_token(const struct http_call *call)
{
	return call->has_token && (call->reply.status < 400 ||
				   !fields_get(&call->reply.headers, WINDOW_RELEASED_HEADER));
}
