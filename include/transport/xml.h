/* xml.h: the flat XML of S3, as one call for each element. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define XML_MAX_DEPTH 16

/*
 * Called as each element closes, so children come before their parent. @path is like
 * "ListBucketResult/Contents/Key". @text is that of a leaf, and is the callback's to alter
 * until it returns. Anything but 0 ends the parse.
 */
typedef int (*xml_element_fn)(void *ctx, const char *path, char *text);

/*
 * Blanks before the document are skipped, as stores send them to keep a connection alive.
 * Return: 0; the callback's error; -ENOMEM; or -EBADMSG if the document is cut short, malformed,
 * nested too deeply or has a DOCTYPE.
 */
int xml_parse(const char *data, size_t len, xml_element_fn element, void *ctx);

/*
 * The same for what a store says, where a reference such as &#x01; gives that control character.
 * XML forbids it, but that is how stores quote a key. NUL stays an error.
 */
int xml_parse_reply(const char *data, size_t len, xml_element_fn element, void *ctx);

/* Whether it is for its depth that a document is refused. */
bool xml_is_too_deep(const char *data, size_t len);
