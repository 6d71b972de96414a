/*
 * kernel_size.h: telling the kernel that a file has other contents at its end than it has cached.
 *
 * Given a larger size in a reply, the kernel drops all the file's pages, and only after readers
 * could see the zeros that pad the last one. So we have it drop that page first. That makes it
 * ignore the reply, and the only other way to raise its size is to give it the file's last byte.
 *
 * Blocking: the byte is fetched on a "follow" thread, and the kernel is told on the "drop" thread.
 */
#pragma once

#include "ns_state.h"

/* Have the kernel drop all the file's pages and learn its size, and wait for that. */
void kernel_size_reset(struct ns *ns, struct inode *inode);
