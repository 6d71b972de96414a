/*
 * sent_parts.h: what happens to the local data of a part once the store has it.
 *
 * The store cannot return a part before the commit. So the part's buffer stays in the pool as a
 * clean extent, and if the file has readers, a copy is also kept in the upload's spill file.
 *
 * Threading: see upload.h. Only the thread that currently owns a part may pass it here.
 * Blocking:  all may wait for the disk, except for the two upload_mark functions.
 */
#pragma once

#include "upload.h"

/* Create the upload's spill file, unless it has one. */
int upload_ensure_spill(struct object_upload *upload);

/* Record that the spill file now has the only copy of @part's dirty bytes. */
void upload_mark_on_disk(struct object_upload *upload, struct dirty_part *part);

/* Discard whatever the spill file has of @part. */
void upload_free_disk(struct object_upload *upload, struct dirty_part *part);

/* The store now has @range. Turn @part's buffer into cached, evictable data of the new version. */
void upload_mark_clean(struct object_upload *upload, struct dirty_part *part, struct range range);

/* @part has just been uploaded. Keep a copy on disk if readers may need it, and mark it clean. */
void upload_release_sent_part(struct object_upload *upload, struct dirty_part *part);
