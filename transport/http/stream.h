/*
 * stream.h: an HTTP call that its caller drives, a piece at a time, on its own thread. The
 * gateway's relay uses it.
 *
 * Bytes go straight between the caller's memory and libcurl. Between the caller's steps, the kernel
 * goes on filling or draining the socket. As in http.h, a call is sent at most once.
 *
 * Threading: one thread at a time for each stream.
 * Blocking:  every function but http_stream_close() may sleep. They fail once no byte has moved for
 *            the call's stall_timeout.
 * Errors:    a negative errno, which is also put in the reply. The stream has then ended.
 */
#pragma once

#include "connection_cache.h"
#include "http.h"

struct http_stream {
	/*
	 * The caller sets @call and @watched. The call is not subject to a concurrency limit. Of
	 * its body fields only @body_len is used, as the bytes come from http_stream_write().
	 */
	struct http_call *call;
	/* A socket to watch, or -1. If its peer hangs up, the stream ends with -ECANCELED. */
	int watched;

	bool all_sent; /* the whole request body has been passed to libcurl */
	bool answered; /* the reply's status and headers have arrived */

	/* Private. */
	struct http_conn_cache *conns;
	struct http_conn *conn;
	const char *source;
	char *sink;
	size_t source_len, sink_room;
	struct strbuf spare; /* body bytes that arrived before a read asked for them */
	size_t spare_used;   /* how many of those have been read since */
	bool starved, paused, ended;
};

/*
 * Send the request's headers, and wait until libcurl wants the body or the reply has begun. @tag
 * identifies the server, and selects a connection to reuse. Call http_stream_close() whatever the
 * result.
 */
int http_stream_open(struct http_stream *stream, struct http_conn_cache *conns, const void *tag,
		     const char *ca_bundle);

/*
 * Close the stream, which can then be opened again. If only part of the request body was written,
 * the server sees a truncated request.
 */
void http_stream_close(struct http_stream *stream);

/*
 * Send part of the body, and wait until libcurl wants more or the reply has begun. The write of the
 * last byte therefore waits for the reply.
 */
int http_stream_write(struct http_stream *stream, const void *data, size_t len);

/* Return: from @least to @room bytes of the reply's body, or fewer at its end. */
ssize_t http_stream_read(struct http_stream *stream, void *buf, size_t room, size_t least);
