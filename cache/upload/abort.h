/*
 * abort.h: seeing to it that the store discards an unfinished upload, now or when it is back.
 *
 * Threading: any thread.
 */
#pragma once

#include "disk/upload_record.h"
#include "memory/budget.h"

/* The store may be dead, and a program is waiting to hear that its file failed. */
#define CLEANUP_TIMEOUT (5 * SEC)

/* Waits that long for the store, and then goes on in the background. Takes over @record. */
void abort_upload(struct cache *cache, const char *key, const char *upload_id,
		  struct upload_record record);
