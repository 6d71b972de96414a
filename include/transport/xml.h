/* xml.h: parses the simple XML of S3, with one callback for each element. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define XML_MAX_DEPTH 16

/*
 * Called as each element closes, so children come before their parent. @path is like
 * "ListBucketResult/Contents/Key". @text is the content of a leaf element; the callback may alter
 * it, but not keep it. Any result but 0 ends the parse.
 */
typedef int (*xml_element_fn)(void *ctx, const char *path, char *text);

/*
 * Blanks before the document are skipped, as stores send them to keep a connection alive.
 * Return: 0; the callback's error; -ENOMEM; or -EBADMSG if the document is cut short, malformed,
 * nested too deeply or has a DOCTYPE.
 */
int xml_parse(const char *data, size_t len, xml_element_fn element, void *ctx);

/*
 * Like xml_parse(), but for a store's reply, in which a character reference such as &#x01; gives
 * that control character. XML forbids this, but stores escape object keys that way. A reference to
 * NUL is still an error.
 */
int xml_parse_reply(const char *data, size_t len, xml_element_fn element, void *ctx);

/* Whether the parser rejects this document because it is nested too deeply. */
bool xml_is_too_deep(const char *data, size_t len);
