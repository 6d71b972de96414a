/*
 * abort.h: aborting multipart uploads, so that the store discards their parts. An abort that the
 * store does not answer is retried in the background.
 *
 * Threading: any thread.
 */
#pragma once

#include "cache_state.h"
#include "disk/upload_record.h"

/*
 * The time-out for requests that follow a failure. It is short, because the store may be down, and
 * a program is waiting to be told that its file has failed.
 */
#define CLEANUP_TIMEOUT (5 * SEC)

/*
 * Abort the multipart upload. If the store does not answer within CLEANUP_TIMEOUT, the attempts
 * continue in the background. This takes ownership of @record, the upload's entry in the cache_dir.
 */
void abort_upload(struct cache *cache, const char *key, const char *upload_id,
		  struct upload_record record);
