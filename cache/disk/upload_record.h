/*
 * upload_record.h: a record in cache_dir of each multipart upload that is under way, so that the
 * next mount can abort what a crash has left. docs/contributing/formats.md has the format.
 *
 * Ownership: whoever holds a record has it locked. The lock ends with the process.
 */
#pragma once

#include "cache_dir.h"

struct upload_record {
	void *mapping; /* which keeps the lock, as a descriptor would; NULL for no record */
	struct cache_name name;
};

#define NO_UPLOAD_RECORD ((struct upload_record){ .mapping = NULL })

/* An upload can do without: this gives no record if there is no cache_dir, or, with a warning, no
 * room. */
struct upload_record upload_record_add(struct disk *disk, const char *key, const char *upload_id);

/* Let go of @record, if it is one. Unless the upload has @ended, it stays for a later mount. */
void upload_record_release(struct disk *disk, struct upload_record record, bool ended);

/* Hand @found each record of this origin that nobody holds. Damaged ones are removed. */
void upload_record_scan(struct disk *disk,
			void (*found)(void *context, const char *key, const char *upload_id,
				      struct upload_record record),
			void *context);
