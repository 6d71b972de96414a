/*
 * copied_parts.h: having the store copy bytes from another object into a dirty file.
 *
 * The bytes become parts of the file's multipart upload at once. So nothing that happens to the
 * source afterwards affects the file, and its commit is that of any large file, with the same
 * conditions, metadata and tags. A copied part is like an uploaded one whose local copy has been
 * evicted, except that it can be read from the source for as long as the store has that version.
 */
#pragma once

#include "dirty_state.h"

/*
 * Return: the piece at the start of @wanted, a range of @source, that can be copied to the same
 * offsets in a file of @size bytes. It is empty if there is none.
 */
struct range copyable_range(const struct version *source, struct range wanted, uint64_t size);

/*
 * Copy @range, which copyable_range() gave. A failure leaves the contents unchanged. After
 * -EOPNOTSUPP the caller can still write the bytes.
 */
int dirty_file_copy(struct dirty_file *dirty, struct version *source, struct range range);
