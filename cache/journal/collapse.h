/*
 * collapse.h: letting a new change stand for the last queued change to its key, so that only the
 * new one is sent. A file that is written under a temporary name, given attributes and renamed
 * then costs one PUT. These are pure decisions; the caller serialises them with all changes to
 * the queue.
 */
#pragma once

#include "queue.h"

/*
 * @copy is to copy the version that the queued change @from writes. If the log has those bytes and
 * uploading them is as good, turn @copy into a PUT of them, which does not depend on @from.
 */
void collapse_into_put(struct change *copy, struct change *from);

/*
 * @put takes its tags and ACL from another key, as when an empty file is renamed. If @from, which
 * may be NULL, is to write a new file there, there are none, and @put does not depend on it.
 */
void collapse_predecessor(struct change *put, const struct change *from);

/* If @change can supersede the last change to its key, give it that one's conditions. */
int collapse_with_last(const struct change_queue *queue, struct change *change);
