/*
 * stream_table.h: the process's streams, and which of them a transfer continues.
 *
 * Threading: any thread.
 */
#pragma once

#include "stream.h"

/* Call this once, when the preload is loaded. */
void stream_table_init(void);

/*
 * Return: whether this process may use the table. It may not before stream_table_init(), nor if it
 * was created without fork handlers, as by vfork(), since the table is then its parent's.
 */
bool stream_table_is_ours(void);

/*
 * Do stream_transfer() on the stream that the transfer continues, or else on a new one. Call this
 * in a critical section.
 */
int stream_table_transfer(struct stream_transfer *transfer);
