/*
 * readahead_window.h: deciding how far ahead of a stream to fetch. This is private to read-ahead
 * (readahead.h), and likewise takes no locks and does no I/O.
 */
#pragma once

#include "readahead.h"

/* Return: the largest window that the memory, the store and its rate allow the latest stream. */
uint64_t readahead_window_max(const struct readahead *readahead);

/* Set the latest stream's @window and @stop, after a read has been added to it. */
void readahead_size_window(struct readahead *readahead);
