/*
 * mime.h: choosing a file's content type by its extension, from the system's table.
 *
 * Threading: any thread, once the table is loaded.
 */
#pragma once

#define MIME_TYPES_PATH "/etc/mime.types"

struct mime;

/* A file that cannot be read gives an empty table. Return: 0 or -ENOMEM. */
int mime_load(const char *path, struct mime **out);
void mime_free(struct mime *mime); /* @mime may be NULL */

/* Return: the type, or application/octet-stream if the extension is unknown. */
const char *mime_type_of(const struct mime *mime, const char *name);
