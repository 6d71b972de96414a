/*
 * same_bytes.h: recognising an upload of the bytes that its key holds already. Such an object keeps
 * its ETag, as it does on a store whose ETags are digests, so readers that send If-Match can go on.
 */
#pragma once

#include "backend/dir/files/root.h"

/*
 * Whether the object @name has just the bytes of the file @fd, whose @checksum may be NULL. If so,
 * @out describes that object. This may read both files to their end, and any failure counts as no.
 */
bool object_has_same_bytes(struct served_root *root, const struct object_name *name, int fd,
			   const struct checksum_value *checksum, struct object_info *out);
