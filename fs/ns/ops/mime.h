/* mime.h: content types by file name, from the system's table. Any thread, once it is loaded. */
#pragma once

#define MIME_TYPES_PATH "/etc/mime.types"

struct mime;

/* A table that cannot be read is an empty one. Return: 0 or -ENOMEM. */
int mime_load(const char *path, struct mime **out);
void mime_free(struct mime *mime); /* takes NULL */

/* It is application/octet-stream if nothing better is known. */
const char *mime_type_of(const struct mime *mime, const char *name);
