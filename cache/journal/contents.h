/*
 * contents.h: getting at the bytes of the version that a queued change writes.
 *
 * Blocking: these wait for the disk, and for a copy's bytes they wait for the store.
 */
#pragma once

#include "disk/kept_writer.h"
#include "journal_state.h"

/* Check the data of a PUT against its CRC, unless that has been done. -EBADMSG: it is damaged. */
int contents_verify(struct change *change);

/*
 * Read @range of a change that is ready to be sent. Return: -ENODATA if the store no longer has or
 * gives a copy's source.
 */
int contents_read(struct journal *journal, const struct change *change, struct range range,
		  char *out);

/*
 * Write the contents to a new data file of a kept change, which is not linked yet. A copy must be
 * ready to be sent. After a success, the caller calls kept_writer_end().
 *
 * Return: 0; -ENODATA if the bytes are damaged, or the store no longer has or gives them; or an
 * error that may pass.
 */
int contents_save(struct journal *journal, struct change *change, struct kept_writer *out);
