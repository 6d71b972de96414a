/* transfer.h: one call as a curl easy handle. Only the thread that drives the call uses these. */
#pragma once

#include "http.h"

/* Large enough to spare system calls, and small enough to stay in the CPU's cache. */
#define BULK_BUFFER_SIZE (256L * 1024)

static inline bool http_sends_file(const struct http_call *call)
{
	return call->body_len && !call->body;
}

/* Make @call->transfer.easy. Whatever the result, http_transfer_end() follows. */
int http_transfer_begin(struct http_call *call, const char *ca_bundle);

/* Record why the call fails, unless an earlier reason stands. Return: the error. */
int http_transfer_fail(struct http_call *call, int error, bool permanent, const char *why);

/* Put the status and the ends of the connection, as far as they are known, in the reply. */
void http_transfer_note(struct http_call *call);

/* Complete the reply and free the easy handle, which must be off its multi handle. */
void http_transfer_end(struct http_call *call, CURLcode code);
