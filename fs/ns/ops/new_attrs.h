/* new_attrs.h: the mode, owner, time and content type that a new file or directory starts with. */
#pragma once

#include "ns/inode/path_pin.h"

/* Return: 0; or -EPERM, with the cause in the log, if this mount cannot store that type of file. */
int new_attrs_check_type(struct ns *ns, mode_t type);

/* Add the metadata for a new @name in @dir to @out, which the caller frees whatever the result. */
int new_attrs_make(const struct path_pin *dir, const char *name, mode_t type,
		   const struct ns_creator *maker, struct fields *out);
