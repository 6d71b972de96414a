#include "transport/xml.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>
#include <string.h>

#include "base/strbuf.h"

struct walk {
	XML_Parser parser;
	xml_element_fn element;
	void *ctx;
	struct strbuf path, text;
	size_t parent_len[XML_MAX_DEPTH];
	unsigned depth;
	int error;
	bool too_deep;
};

/* expat may still call a handler or two after this. */
static void stop(struct walk *walk, int error)
{
	walk->error = error;
	XML_StopParser(walk->parser, XML_FALSE);
}

static void on_start(void *data, const char *name, const char **attrs)
{
	const char *colon = strchr(name, ':');
	struct walk *walk = data;

	if (walk->error)
		return;
	if (walk->depth == XML_MAX_DEPTH) {
		walk->too_deep = true;
		stop(walk, -EBADMSG);
		return;
	}
	walk->parent_len[walk->depth++] = walk->path.len;
	strbuf_puts(&walk->path, walk->path.len ? "/" : "");
	strbuf_puts(&walk->path, colon ? colon + 1 : name);
	strbuf_truncate(&walk->text, 0);
}

static void on_text(void *data, const char *text, int len)
{
	struct walk *walk = data;

	strbuf_add(&walk->text, text, len);
}

static void on_end(void *data, const char *name)
{
	struct walk *walk = data;
	int ret = -ENOMEM;

	if (walk->error)
		return;
	strbuf_puts(&walk->text, ""); /* so that there is a string to hand out */
	if (!walk->path.failed && !walk->text.failed)
		ret = walk->element(walk->ctx, walk->path.data, walk->text.data);
	if (ret)
		stop(walk, ret);
	strbuf_truncate(&walk->path, walk->parent_len[--walk->depth]);
	strbuf_truncate(&walk->text, 0);
}

static void on_doctype(void *data, const char *name, const char *sysid, const char *pubid,
		       int has_subset)
{
	stop(data, -EBADMSG);
}

static int run(struct walk *walk, const char *data, size_t len)
{
	for (; len && isspace((unsigned char)*data); len--)
		data++;
	if (len > INT_MAX)
		return -EBADMSG;
	walk->parser = XML_ParserCreate(NULL);
	if (!walk->parser)
		return -ENOMEM;
	XML_SetUserData(walk->parser, walk);
	XML_SetElementHandler(walk->parser, on_start, on_end);
	XML_SetCharacterDataHandler(walk->parser, on_text);
	XML_SetStartDoctypeDeclHandler(walk->parser, on_doctype);
	if (XML_Parse(walk->parser, data, len, XML_TRUE) != XML_STATUS_OK && !walk->error)
		walk->error =
			XML_GetErrorCode(walk->parser) == XML_ERROR_NO_MEMORY ? -ENOMEM : -EBADMSG;
	XML_ParserFree(walk->parser);
	strbuf_free(&walk->text);
	strbuf_free(&walk->path);
	return walk->error;
}

int xml_parse(const char *data, size_t len, xml_element_fn element, void *ctx)
{
	return run(&(struct walk){ .element = element, .ctx = ctx }, data, len);
}

static int pass_over(void *ctx, const char *path, char *text)
{
	return 0;
}

bool xml_is_too_deep(const char *data, size_t len)
{
	struct walk walk = { .element = pass_over };

	return run(&walk, data, len) && walk.too_deep;
}
