/* text.h: hex, base64, percent-encoding and escaping, for URLs, headers, XML and logs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/strbuf.h"

#define HEX_SIZE(bytes) ((bytes)*2 + 1)
#define BASE64_SIZE(bytes) (((bytes) + 2) / 3 * 4 + 1)
#define ESCAPED_SIZE(bytes) ((bytes)*4 + 1)

/* The encoders write a NUL-terminated string. Hex is lower case. */
void hex_encode(const void *data, size_t len, char *out);
void base64_encode(const void *data, size_t len, char *out);

/*
 * Return: the number of bytes, or -EINVAL if @text is not padded base64 or decodes to more than
 * @room bytes.
 */
ssize_t base64_decode(const char *text, size_t len, void *out, size_t room);

/*
 * Percent-encode all but the unreserved characters, as SigV4 does. uri_encode_path() also leaves
 * slashes as they are.
 */
void uri_encode(struct strbuf *sb, const char *text);
void uri_encode_path(struct strbuf *sb, const char *text);

/* Decode in place. Return: 0, -EINVAL for a broken escape, or -EILSEQ for an encoded NUL. */
int uri_decode(char *text, bool plus_is_space);

void xml_escape(struct strbuf *sb, const char *text);
bool utf8_valid(const char *text);

/*
 * Replace with \xNN each byte that could forge a log line or control a terminal. @out must have
 * room for ESCAPED_SIZE(strlen(@text)) bytes.
 */
void escape_controls(const char *text, char *out);

struct size_text {
	char text[32];
};

/* Format a size, as in "8.0 MiB". size_text(n).text lasts until the end of the statement. */
struct size_text size_text(uint64_t bytes);

struct span_text {
	char text[32];
};

/* Format a time in nanoseconds in the same way, as in "250 us", "2.5 ms" or "61.0 s". */
struct span_text span_text(int64_t span);

/* What follows @prefix in @text, or NULL if @text does not start with it. */
const char *skip_prefix(const char *text, const char *prefix);

/* Fill @out from the kernel's random number generator. */
void random_bytes(void *out, size_t len);
