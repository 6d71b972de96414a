/* permissions.h: keeping a file's owner, mode and ACL when a PUT replaces it. */
#pragma once

#include "backend/dir/files/root.h"

/*
 * Give the new file @fd the permissions of the file that @name has now, if there is one, so that a
 * private file stays private. Where the group or the ACL cannot be copied, access is narrowed.
 *
 * Return: 0 or a negative errno.
 */
int inherit_permissions(struct served_root *root, const struct object_name *name, int fd);
