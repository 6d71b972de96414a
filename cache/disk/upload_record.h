/*
 * upload_record.h: a small file in cache_dir for each multipart upload that is in progress, so that
 * the next mount can abort the uploads that a crash has left open. docs/contributing/formats.md has
 * the format.
 *
 * Ownership: whoever holds a record has its file locked. The lock ends with the process.
 */
#pragma once

#include "cache_dir.h"

struct upload_record {
	void *mapping; /* a mapping of the file, which keeps it locked; NULL for no record */
	struct cache_name name;
};

#define NO_UPLOAD_RECORD ((struct upload_record){ .mapping = NULL })

/*
 * Record an upload. An upload works without a record, so this cannot fail: it returns
 * NO_UPLOAD_RECORD if there is no cache_dir, or (with a warning) if the file cannot be written.
 */
struct upload_record upload_record_add(struct disk *disk, const char *key, const char *upload_id);

/*
 * Unlock @record, which may be NO_UPLOAD_RECORD. If the upload has @ended, delete the record too.
 * Otherwise it stays for a later mount to find.
 */
void upload_record_release(struct disk *disk, struct upload_record record, bool ended);

/*
 * Call @found for each unlocked record that belongs to this endpoint, bucket and prefix. @found
 * takes ownership of the record, which must eventually be passed to upload_record_release().
 * Damaged records are deleted.
 */
void upload_record_scan(struct disk *disk,
			void (*found)(void *context, const char *key, const char *upload_id,
				      struct upload_record record),
			void *context);

/* Call @found with the origin of each record in the user's directory, without taking any record. */
void upload_record_origins(int user_dir, void (*found)(void *context, const char *origin),
			   void *context);
