/*
 * transfer.h: runs one HTTP call as a curl easy handle. Only the thread that drives the call uses
 * these functions.
 */
#pragma once

#include "http.h"

/* Large enough to save system calls, and small enough to stay in the CPU's cache. */
#define BULK_BUFFER_SIZE (256L * 1024)

static inline bool http_sends_file(const struct http_call *call)
{
	return call->body_len && !call->body;
}

/* Create @call->transfer.easy. Call http_transfer_end() whatever the result. */
int http_transfer_begin(struct http_call *call, const char *ca_bundle);

/* Record why the call has failed, unless it has an error already. Return: the call's error. */
int http_transfer_fail(struct http_call *call, int error, bool permanent, const char *why);

/* Copy the HTTP status and the connection's addresses into the reply, as far as they are known. */
void http_transfer_note(struct http_call *call);

/*
 * Fill in the rest of the reply, and free the easy handle. The caller must first remove the easy
 * handle from its multi handle.
 */
void http_transfer_end(struct http_call *call, CURLcode code);
