#include "s3/request/xml_writer.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "transport/xml.h"

/* This avoids printf, which is too slow for the thousands of tags in a listing. */
static void add_tag(struct strbuf *xml, const char *start, const char *name)
{
	strbuf_puts(xml, start);
	strbuf_puts(xml, name);
	strbuf_puts(xml, ">");
}

void xml_open(struct strbuf *xml, const char *name)
{
	add_tag(xml, "<", name);
}

void xml_close(struct strbuf *xml, const char *name)
{
	add_tag(xml, "</", name);
}

void xml_text(struct strbuf *xml, const char *name, const char *text)
{
	xml_open(xml, name);
	xml_escape(xml, text);
	xml_close(xml, name);
}

void xml_number(struct strbuf *xml, const char *name, uint64_t number)
{
	strbuf_printf(xml, "<%s>%" PRIu64 "</%s>", name, number, name);
}

void xml_bool(struct strbuf *xml, const char *name, bool value)
{
	xml_text(xml, name, value ? "true" : "false");
}

void xml_date(struct strbuf *xml, const char *name, time_t time)
{
	char text[DATE_SIZE];

	date_format(DATE_ISO, time, text);
	xml_text(xml, name, text);
}

/*
 * Whether @text is valid UTF-8 without U+FFFE and U+FFFF, which XML forbids. Control characters,
 * most of which XML forbids too, are left for the caller to check.
 */
static bool is_xml_unicode(const char *text)
{
	return utf8_valid(text) && !strstr(text, "\uFFFE") && !strstr(text, "\uFFFF");
}

static bool is_xml_text(const char *text)
{
	for (const char *p = text; *p; p++)
		if ((unsigned char)*p < ' ' && !strchr("\t\n\r", *p))
			return false;
	return is_xml_unicode(text);
}

static bool is_xml_name(const char *name)
{
	for (const char *p = name; *p; p++)
		if (!isalnum((unsigned char)*p) && !strchr("-._", *p))
			return false;
	return isalpha((unsigned char)*name);
}

/* A key that XML cannot represent is left out. The client knows which key it asked for. */
void xml_object_name(struct strbuf *xml, const struct object_name *name)
{
	xml_text(xml, "Bucket", name->bucket);
	if (is_xml_text(name->key))
		xml_text(xml, "Key", name->key);
}

/* MinIO spells the names that start with "x-" with a capital for each word, and its clients too. */
static void add_header_tag(struct strbuf *xml, const char *start, const char *name)
{
	size_t len = strlen(name);
	char *copy;

	add_tag(xml, start, name);
	if (xml->failed || !skip_prefix(name, "x-"))
		return;
	copy = xml->data + xml->len - strlen(">") - len;
	for (size_t i = 0; i < len; i++)
		if (!i || copy[i - 1] == '-')
			copy[i] = toupper((unsigned char)copy[i]);
}

void xml_stored_headers(struct strbuf *xml, const struct fields *headers)
{
	for (size_t i = 0; i < headers->count; i++)
		if (!is_xml_name(headers->items[i].name) || !is_xml_text(headers->items[i].value))
			return;
	xml_open(xml, "UserMetadata");
	if (!fields_get(headers, "content-type"))
		xml_text(xml, "content-type", CONTENT_TYPE_DEFAULT);
	for (size_t i = 0; i < headers->count; i++) {
		add_header_tag(xml, "<", headers->items[i].name);
		xml_escape(xml, headers->items[i].value);
		add_header_tag(xml, "</", headers->items[i].name);
	}
	xml_close(xml, "UserMetadata");
}

void xml_etag(struct strbuf *xml, const char *etag)
{
	strbuf_puts(xml, "<ETag>&quot;");
	xml_escape(xml, etag);
	strbuf_puts(xml, "&quot;</ETag>");
}

void xml_checksum(struct strbuf *xml, const struct checksum_value *checksum)
{
	char text[CHECKSUM_VALUE_TEXT_SIZE];
	const char *name;

	if (!checksum->kind)
		return;
	name = checksum_info(checksum->kind)->name;
	checksum_value_format(checksum, text);
	strbuf_printf(xml, "<Checksum%s>%s</Checksum%s>", name, text, name);
}

/*
 * A message may quote arbitrary bytes of the request, or be truncated in the middle of a character.
 * Such bytes are replaced by "?", so that the reply is still well-formed.
 */
void xml_error(struct strbuf *xml, const struct s3_error *error)
{
	struct err message = error->message;
	bool is_unicode = is_xml_unicode(message.msg);

	for (unsigned char *p = (unsigned char *)message.msg; *p; p++)
		if (*p < ' ' || (*p > '~' && !is_unicode))
			*p = '?';
	xml_text(xml, "Code", error->code);
	xml_text(xml, "Message", message.msg);
}
