/*
 * stream.h: one HTTP call that its caller drives, a piece at a time, on its own thread.
 *
 * Bytes go straight between the caller's memory and libcurl. While the caller is away, the kernel
 * goes on filling or draining the socket. As in http.h, a call is sent at most once.
 *
 * Threading: one thread at a time for each stream, and any for the lines, whose lock is a leaf.
 * Blocking:  all but the close sleep, until no byte has moved for the call's patience.
 * Errors:    a negative errno, which is also the reply's, and lasts.
 */
#pragma once

#include "connection_cache.h"
#include "http.h"

struct http_stream {
	/* The caller sets these. The call takes no turn, and its body is only a length. */
	struct http_call *call;
	int watched; /* a socket: if its peer hangs up, the stream ends with -ECANCELED; or -1 */

	bool all_sent; /* libcurl has had the whole body */
	bool answered; /* the reply has its status and headers */

	/* Private. */
	struct http_conn_cache *conns;
	struct http_conn *conn;
	const char *source;
	char *sink;
	size_t source_len, sink_room;
	struct strbuf spare; /* what has come ahead of a read, */
	size_t spare_used;   /* and how much of that has been read */
	bool starved, paused, ended;
};

/*
 * Send the head of the request, and wait until its body is wanted or the answer has begun. Streams
 * with one @tag are likely to go to one server. Whatever the result, http_stream_close() follows.
 */
int http_stream_open(struct http_stream *stream, struct http_conn_cache *conns, const void *tag,
		     const char *ca_bundle);

/* The server sees a short body unless all of it was written. The stream can be opened again. */
void http_stream_close(struct http_stream *stream);

/* Wait until more is wanted, or the answer has begun. After the last byte, only that can be. */
int http_stream_write(struct http_stream *stream, const void *data, size_t len);

/* Return: from @least to @room bytes of the reply's body, or fewer at its end. */
ssize_t http_stream_read(struct http_stream *stream, void *buf, size_t room, size_t least);
