#include "transport/xml.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/strbuf.h"

/*
 * Expat rejects a character reference to a control character. So before parsing, we replace each
 * such reference with the processing instruction <?control N?>, which on_instruction() turns back
 * into the character.
 */
#define CONTROL "control"

struct xml_reader {
	XML_Parser parser;
	xml_element_fn element;
	void *ctx;
	struct strbuf path, text;
	size_t parent_len[XML_MAX_DEPTH];
	unsigned depth;
	int error;
	bool too_deep, with_controls;
};

/* Expat may still call a few handlers after the parser is stopped, so they check @reader->error. */
static void stop(struct xml_reader *reader, int error)
{
	reader->error = error;
	XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *data, const char *name, const char **attrs)
{
	const char *colon = strchr(name, ':');
	struct xml_reader *reader = data;

	if (reader->error)
		return;
	if (reader->depth == XML_MAX_DEPTH) {
		reader->too_deep = true;
		stop(reader, -EBADMSG);
		return;
	}
	reader->parent_len[reader->depth++] = reader->path.len;
	strbuf_puts(&reader->path, reader->path.len ? "/" : "");
	strbuf_puts(&reader->path, colon ? colon + 1 : name);
	strbuf_truncate(&reader->text, 0);
}

static void on_text(void *data, const char *text, int len)
{
	struct xml_reader *reader = data;

	strbuf_add(&reader->text, text, len);
}

static void on_end(void *data, const char *name)
{
	struct xml_reader *reader = data;
	int ret = -ENOMEM;

	if (reader->error)
		return;
	strbuf_puts(&reader->text, ""); /* so that @text.data is never NULL */
	if (!reader->path.failed && !reader->text.failed)
		ret = reader->element(reader->ctx, reader->path.data, reader->text.data);
	if (ret)
		stop(reader, ret);
	strbuf_truncate(&reader->path, reader->parent_len[--reader->depth]);
	strbuf_truncate(&reader->text, 0);
}

static void on_doctype(void *data, const char *name, const char *sysid, const char *pubid,
		       int has_subset)
{
	stop(data, -EBADMSG);
}

static void on_instruction(void *data, const char *target, const char *text)
{
	char byte = (char)strtoul(text, NULL, 10);

	if (strcmp(target, CONTROL) == 0 && byte > 0 && byte < ' ')
		on_text(data, &byte, 1);
}

/*
 * Return: the length of the reference to a control character that starts at @p, or 0 if there is
 * none.
 */
static size_t control_at(const char *p, const char *end, unsigned *code)
{
	char text[sizeof("&#x0000;")] = "", *after;
	bool hex;

	memcpy(text, p, MIN((size_t)(end - p), sizeof(text) - 1));
	hex = text[2] == 'x';
	if (!isxdigit((unsigned char)text[2 + hex]))
		return 0;
	*code = strtoul(text + 2 + hex, &after, hex ? 16 : 10);
	return *after == ';' && *code && *code < ' ' ? after + 1 - text : 0;
}

static bool feed(struct xml_reader *reader, const char *data, size_t len, bool last)
{
	return XML_Parse(reader->parser, data, len, last) == XML_STATUS_OK;
}

static bool feed_with_controls(struct xml_reader *reader, const char *data, const char *end)
{
	XML_SetProcessingInstructionHandler(reader->parser, on_instruction);
	for (const char *p = data; (p = memmem(p, end - p, "&#", 2)); p += 2) {
		char instruction[sizeof("<?" CONTROL " 4294967295?>")];
		unsigned code;
		size_t len = control_at(p, end, &code);

		if (!len || strchr("\t\n\r", code))
			continue;
		snprintf(instruction, sizeof(instruction), "<?" CONTROL " %u?>", code);
		if (!feed(reader, data, p - data, false) ||
		    !feed(reader, instruction, strlen(instruction), false))
			return false;
		data = p + len;
	}
	return feed(reader, data, end - data, true);
}

/*
 * Inside CDATA a character reference is plain text and must not be replaced. So in a document that
 * has any CDATA, no references are replaced at all.
 */
static bool feed_all(struct xml_reader *reader, const char *data, size_t len)
{
	if (reader->with_controls && !memmem(data, len, "<![CDATA[", strlen("<![CDATA[")))
		return feed_with_controls(reader, data, data + len);
	return feed(reader, data, len, true);
}

static int run(struct xml_reader *reader, const char *data, size_t len)
{
	for (; len && isspace((unsigned char)*data); len--)
		data++;
	if (len > INT_MAX)
		return -EBADMSG;
	reader->parser = XML_ParserCreate(NULL);
	if (!reader->parser)
		return -ENOMEM;
	XML_SetUserData(reader->parser, reader);
	XML_SetElementHandler(reader->parser, on_start, on_end);
	XML_SetCharacterDataHandler(reader->parser, on_text);
	XML_SetStartDoctypeDeclHandler(reader->parser, on_doctype);
	if (!feed_all(reader, data, len) && !reader->error)
		reader->error = XML_GetErrorCode(reader->parser) == XML_ERROR_NO_MEMORY ? -ENOMEM
											: -EBADMSG;
	XML_ParserFree(reader->parser);
	strbuf_free(&reader->text);
	strbuf_free(&reader->path);
	return reader->error;
}

int xml_parse(const char *data, size_t len, xml_element_fn element, void *ctx)
{
	return run(&(struct xml_reader){ .element = element, .ctx = ctx }, data, len);
}

int xml_parse_reply(const char *data, size_t len, xml_element_fn element, void *ctx)
{
	return run(&(struct xml_reader){ .element = element, .ctx = ctx, .with_controls = true },
		   data, len);
}

static int pass_over(void *ctx, const char *path, char *text)
{
	return 0;
}

bool xml_is_too_deep(const char *data, size_t len)
{
	struct xml_reader reader = { .element = pass_over };

	return run(&reader, data, len) && reader.too_deep;
}
