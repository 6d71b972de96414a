/*
 * journal_record.h: how one record of a journal's log (journal_log.h) is laid out in a segment.
 * There is no I/O here.
 */
#pragma once

#include "journal_log.h"

#define JOURNAL_MAGIC "S3RDJNL1"

/* A record's header, and the fields that follow it. Its data comes after those. */
struct record_head {
	/*
	 * The record's own place. A file in the queue may itself hold a copy of a journal, whose
	 * records must not be taken for ours.
	 */
	uint64_t segment, offset;
	uint64_t oldest; /* the sequence number of the oldest record that the log still needs */
	size_t len;	 /* of the header and the fields */
};

/* Append the header and the fields of @record to @out, and set @head->len. */
int record_encode(const struct journal_record *record, struct record_head *head,
		  struct strbuf *out);

/*
 * Decode the record at @head->offset of the segment @head->segment, which has @size bytes at
 * @bytes. Its data is not verified. Return: 0; -ENOMEM; or -EBADMSG if no whole record is there.
 */
int record_decode(const char *bytes, uint64_t size, struct record_head *head,
		  struct journal_record *out);
