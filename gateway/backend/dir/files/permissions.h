/* permissions.h: keeping a file's owner, mode and ACL when a PUT replaces it. */
#pragma once

#include "backend/dir/files/root.h"

/*
 * Give the new file @fd the permissions of the file that it will replace, the object @name, so that
 * a private file stays private. Does nothing if there is no such file. If the group cannot be
 * copied, the group's permissions are dropped. If the ACL cannot be copied, only the owner's are
 * kept.
 *
 * Return: 0 or a negative errno.
 */
int inherit_permissions(struct served_root *root, const struct object_name *name, int fd);
