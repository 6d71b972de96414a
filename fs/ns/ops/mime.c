#include "mime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"

#define BLANKS " \t\r\n"

struct mime {
	struct fields types; /* by extension, sorted */
};

static int by_extension(const void *left, const void *right)
{
	return strcasecmp(((const struct field *)left)->name, ((const struct field *)right)->name);
}

/* Each line has a content type, followed by its extensions. */
static void add_line(struct fields *types, char *line)
{
	const char *type, *extension;
	char *rest;

	line[strcspn(line, "#")] = '\0';
	type = strtok_r(line, BLANKS, &rest);
	while (type && (extension = strtok_r(NULL, BLANKS, &rest)))
		fields_add(types, extension, type);
}

int mime_load(const char *path, struct mime **out)
{
	struct mime *mime = calloc(1, sizeof(*mime));
	FILE *file = mime ? fopen(path, "re") : NULL;
	char *line = NULL;
	size_t room = 0;

	while (file && getline(&line, &room, file) > 0)
		add_line(&mime->types, line);
	free(line);
	if (file)
		fclose(file);
	if (!mime || fields_error(&mime->types)) {
		mime_free(mime);
		return -ENOMEM;
	}
	if (mime->types.count)
		qsort(mime->types.items, mime->types.count, sizeof(struct field), by_extension);
	*out = mime;
	return 0;
}

void mime_free(struct mime *mime)
{
	if (mime)
		fields_free(&mime->types);
	free(mime);
}

const char *mime_type_of(const struct mime *mime, const char *name)
{
	char *dot = strrchr(name, '.');
	const struct field *found = NULL;

	if (dot && dot != name && mime->types.count)
		found = bsearch(&(struct field){ dot + 1, NULL }, mime->types.items,
				mime->types.count, sizeof(*found), by_extension);
	return found ? found->value : "application/octet-stream";
}
