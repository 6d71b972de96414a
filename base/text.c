#include "base/text.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/parse.h"

void hex_encode(const void *data, size_t len, char *out)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *bytes = data;

	for (size_t i = 0; i < len; i++) {
		*out++ = digits[bytes[i] >> 4];
		*out++ = digits[bytes[i] & 15];
	}
	*out = '\0';
}

void base64_encode(const void *data, size_t len, char *out)
{
	EVP_EncodeBlock((unsigned char *)out, data, len);
}

/*
 * Decode four characters at a time, because libcrypto also writes bytes for the padding, which
 * could overrun @out.
 */
ssize_t base64_decode(const char *text, size_t len, void *out, size_t room)
{
	size_t done = 0;

	if (len % 4)
		return -EINVAL;
	for (const char *group = text; group < text + len; group += 4) {
		size_t pad = group + 4 < text + len || group[3] != '=' ? 0 : 1 + (group[2] == '=');
		unsigned char bytes[3];

		if (memchr(group, '=', 4 - pad) || done + 3 - pad > room ||
		    EVP_DecodeBlock(bytes, (const unsigned char *)group, 4) != 3)
			return -EINVAL;
		if (pad && bytes[3 - pad])
			return -EINVAL; /* the unused bits before the padding must be zero */
		memcpy((char *)out + done, bytes, 3 - pad);
		done += 3 - pad;
	}
	return done;
}

static void percent_encode(struct strbuf *sb, const char *text, const char *kept)
{
	static const char digits[] = "0123456789ABCDEF";

	for (const unsigned char *p = (const unsigned char *)text; *p; p++) {
		char escape[] = { '%', digits[*p >> 4], digits[*p & 15] };

		if (isalnum(*p) || strchr(kept, *p))
			strbuf_add(sb, p, 1);
		else
			strbuf_add(sb, escape, sizeof(escape));
	}
}

void uri_encode(struct strbuf *sb, const char *text)
{
	percent_encode(sb, text, "-_.~");
}

void uri_encode_path(struct strbuf *sb, const char *text)
{
	percent_encode(sb, text, "-_.~/");
}

int uri_decode(char *text, bool plus_is_space)
{
	char *out = text;

	for (; *text; text++) {
		uint64_t byte;

		if (*text != '%') {
			*out++ = plus_is_space && *text == '+' ? ' ' : *text;
			continue;
		}
		if (parse_digits(text + 1, 2, 16, &byte))
			return -EINVAL;
		if (!byte)
			return -EILSEQ;
		*out++ = byte;
		text += 2;
	}
	*out = '\0';
	return 0;
}

void xml_escape(struct strbuf *sb, const char *text)
{
	const char *plain = text;

	for (; *text; text++) {
		unsigned char c = *text;

		if (c >= ' ' && c != '<' && c != '>' && c != '&' && c != '"' && c != '\'')
			continue;
		strbuf_add(sb, plain, text - plain);
		strbuf_printf(sb, "&#%u;", c);
		plain = text + 1;
	}
	strbuf_add(sb, plain, text - plain);
}

bool utf8_valid(const char *text)
{
	static const uint32_t smallest[] = { 0, 0x80, 0x800, 0x10000 };
	const unsigned char *p = (const unsigned char *)text;

	while (*p) {
		uint32_t code = *p++;
		unsigned more;

		if (code < 0x80)
			continue;
		if (code < 0xc0 || code >= 0xf8)
			return false;
		more = 1 + (code >= 0xe0) + (code >= 0xf0);
		code &= 0x3f >> more;
		for (unsigned i = 0; i < more; i++) {
			if ((*p & 0xc0) != 0x80)
				return false;
			code = code << 6 | (*p++ & 0x3f);
		}
		if (code < smallest[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
			return false;
	}
	return true;
}

/*
 * Terminals also obey the C1 controls, U+0080 to U+009F. If the text is not valid UTF-8, a terminal
 * may take any byte from 0x80 up for a C1 control, so in such text all those bytes count as
 * controls.
 */
static bool is_control(const unsigned char *p, bool utf8)
{
	if (*p < 0x80)
		return *p < ' ' || *p == 0x7f;
	if (!utf8)
		return true;
	return *p == 0xc2 ? p[1] < 0xa0 : *p < 0xa0 && p[-1] == 0xc2;
}

void escape_controls(const char *text, char *out)
{
	bool utf8 = utf8_valid(text);

	for (const unsigned char *p = (const unsigned char *)text; *p; p++) {
		if (is_control(p, utf8))
			out += sprintf(out, "\\x%02x", *p);
		else
			*out++ = *p;
	}
	*out = '\0';
}

struct size_text size_text(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
	struct size_text out;
	double size = bytes;
	size_t unit = 0;

	for (; size >= KIB && unit < ARRAY_SIZE(units) - 1; unit++)
		size /= KIB;
	snprintf(out.text, sizeof(out.text), "%.*f %s", unit ? 1 : 0, size, units[unit]);
	return out;
}

struct span_text span_text(int64_t span)
{
	struct span_text out;

	if (span < MSEC)
		snprintf(out.text, sizeof(out.text), "%.0f us", (double)span / USEC);
	else if (span < SEC)
		snprintf(out.text, sizeof(out.text), "%.1f ms", (double)span / MSEC);
	else
		snprintf(out.text, sizeof(out.text), "%.1f s", (double)span / SEC);
	return out;
}

const char *skip_prefix(const char *text, const char *prefix)
{
	size_t len = strlen(prefix);

	return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

void random_bytes(void *out, size_t len)
{
	while (len) {
		ssize_t got = getrandom(out, len, 0);

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			/*
			 * Only a kernel before 3.17 fails here. Aborting is safer than going on
			 * with ids that could be guessed.
			 */
			abort();
		out = (char *)out + got;
		len -= got;
	}
}
