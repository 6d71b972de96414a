#include "ini.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define BLANKS " \t"
#define NO_TITLE "expected [NAME] on a line of its own"
#define NO_SETTING "expected KEY = VALUE on one line, a [section] or a comment"

struct parser {
	struct aws_ini *ini;
	struct aws_entry at; /* what the next entry inherits */
	size_t room;
	const char *opener; /* the last key without a value, while lines are indented under it */
	size_t opener_indent;
	struct err *err;
};

/* Pasting from a web page brings no-break spaces, and joining files brings byte-order marks. */
static const char *const spaces[] = { " ", "\t", "\r", "\n", "\f", "\u00a0", "\u200b", "\ufeff" };

static size_t space_at(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
		if (skip_prefix(text, spaces[i]))
			return strlen(spaces[i]);
	return 0;
}

char *aws_trim(char *text)
{
	char *end;

	while (space_at(text))
		text += space_at(text);
	end = text;
	for (char *p = text; *p;) {
		if (space_at(p))
			p += space_at(p);
		else
			end = ++p;
	}
	*end = '\0';
	return text;
}

static bool is_comment(const char *text)
{
	return *text == '#' || *text == ';';
}

static bool is_quoted(const char *text)
{
	size_t len = strlen(text);

	return (len >= 2 && strchr("\"'", *text) && text[len - 1] == *text) ||
	       skip_prefix(text, "\u201c") || skip_prefix(text, "\u2018");
}

static int add_entry(struct parser *parser, const struct aws_entry *entry)
{
	struct aws_ini *ini = parser->ini;

	if (ini->count == parser->room) {
		size_t room = MAX(2 * parser->room, 16);
		struct aws_entry *more = reallocarray(ini->entries, room, sizeof(*more));

		if (!more)
			return err_nomem(parser->err);
		ini->entries = more;
		parser->room = room;
	}
	ini->entries[ini->count++] = *entry;
	return 0;
}

/* The AWS tools take such a line, as part of a value or as a setting that nothing reads. */
static int spoil_section(struct parser *parser, const char *why)
{
	struct aws_entry entry = parser->at;

	entry.doubt = why;
	return add_entry(parser, &entry);
}

static struct aws_section split_title(char *title)
{
	static const char *const types[] = { "profile", "services", "sso-session" };
	size_t len = strcspn(title, BLANKS);

	for (size_t i = 0; i < ARRAY_SIZE(types) && title[len]; i++) {
		char *name = aws_trim(title + len);

		if (len != strlen(types[i]) || strncasecmp(title, types[i], len) != 0)
			continue;
		if (is_quoted(name) && isascii((unsigned char)*name)) {
			name[strlen(name) - 1] = '\0';
			name++;
		}
		return (struct aws_section){ types[i], name };
	}
	return (struct aws_section){ "", title };
}

static int parse_section(struct parser *parser, char *line)
{
	char *end = strchr(line, ']'), *rest = end ? aws_trim(end + 1) : NULL;

	if (!end)
		return aws_refuse(parser->err, &parser->at, NO_TITLE);
	*end = '\0';
	parser->at.section = split_title(aws_trim(line + 1));
	parser->opener = NULL;
	if (*rest && !is_comment(rest))
		return spoil_section(parser, NO_TITLE);
	return add_entry(parser, &parser->at);
}

/* A comment after one word is taken for one. After several, it could be more of the same. */
static void read_value(struct aws_entry *entry, char *value)
{
	char *after = value + strcspn(value, BLANKS);

	entry->value = value;
	if (is_comment(value) && after == value + 1) {
		*value = '\0';
		return;
	}
	if (strcmp(entry->key, "credential_process") == 0)
		return; /* it has the shell's rules for quotes and comments */
	if (is_comment(after + strspn(after, BLANKS))) {
		*after = '\0';
		aws_trim(value);
	}
	if (is_quoted(value))
		entry->doubt = "is in quotes, which would count as part of it; remove them";
	for (; *after && !entry->doubt; after++)
		if (strchr(BLANKS, *after) && is_comment(after + 1))
			entry->doubt =
				"may or may not end in a comment; give that a line of its own";
}

static bool lower_key(char *key)
{
	if (!isalpha((unsigned char)*key))
		return false;
	for (; isalnum((unsigned char)*key) || (*key && strchr("_-.", *key)); key++)
		*key = tolower((unsigned char)*key);
	return !*key;
}

static int parse_setting(struct parser *parser, char *line, size_t indent)
{
	struct aws_entry entry = parser->at;
	char *value = line, *key = aws_trim(strsep(&value, "=:"));

	/* The second line of a token that an editor has wrapped ends in base64's padding. */
	if (!value || !lower_key(key) || strcmp(value, "=") == 0)
		return entry.section.name && (value || indent)
			       ? spoil_section(parser, NO_SETTING)
			       : aws_refuse(parser->err, &entry, NO_SETTING);
	if (!entry.section.name)
		return aws_refuse(parser->err, &entry,
				  "a setting comes before any section; put [default] above it");
	entry.key = key;
	read_value(&entry, aws_trim(value));
	if (parser->opener && indent > parser->opener_indent) {
		entry.block = parser->opener;
	} else {
		parser->opener = *entry.value ? NULL : key;
		parser->opener_indent = indent;
	}
	return add_entry(parser, &entry);
}

static int parse_line(struct parser *parser, char *line)
{
	char *start = aws_trim(line);

	if (!*start || is_comment(start))
		return 0;
	return *start == '[' ? parse_section(parser, start)
			     : parse_setting(parser, start, start - line);
}

int aws_ini_load(const char *path, struct aws_ini *out, struct err *err)
{
	struct parser parser = { .ini = out,
				 .at = { .block = "", .key = "", .value = "", .path = path },
				 .err = err };
	int ret;

	*out = (struct aws_ini){ 0 };
	ret = aws_read_file(path, &out->text, err);
	for (char *line = out->text.data, *next; !ret && line && *line; line = next) {
		char *end = line + strcspn(line, "\r\n");

		next = end + strspn(end, "\r");
		next = *next == '\n' ? next + 1 : end + !!*end;
		*end = '\0';
		parser.at.line++;
		ret = parse_line(&parser, line);
	}
	return ret;
}

void aws_ini_free(struct aws_ini *ini)
{
	if (ini->text.data)
		explicit_bzero(ini->text.data, ini->text.len);
	strbuf_free(&ini->text);
	free(ini->entries);
	*ini = (struct aws_ini){ 0 };
}

/* [default], [DEFAULT] and [profile default] are one. */
static bool is_default(struct aws_section section)
{
	return (!*section.type || strcmp(section.type, "profile") == 0) &&
	       strcasecmp(section.name, "default") == 0;
}

static bool is_in(const struct aws_entry *entry, struct aws_section section)
{
	if (is_default(section))
		return is_default(entry->section);
	return strcmp(entry->section.type, section.type) == 0 &&
	       strcmp(entry->section.name, section.name) == 0;
}

const struct aws_entry *aws_ini_section(const struct aws_ini *ini, struct aws_section section)
{
	for (size_t i = 0; i < ini->count; i++)
		if (is_in(&ini->entries[i], section))
			return &ini->entries[i];
	return NULL;
}

/* Only an endpoint makes sense both in a profile and under the name of a service there. */
static bool is_stray(const struct aws_entry *entry)
{
	return strcmp(entry->key, "endpoint_url") != 0 || strchr(entry->block, '_') ||
	       strcmp(entry->block, "region") == 0 || strcmp(entry->block, "output") == 0;
}

int aws_ini_get(const struct aws_ini *ini, struct aws_section section, const char *block,
		const char *key, const struct aws_entry **out, struct err *err)
{
	const struct aws_entry *found = NULL, *stray = NULL;

	*out = NULL;
	for (size_t i = 0; i < ini->count; i++) {
		const struct aws_entry *entry = &ini->entries[i];

		if (!*entry->key && entry->doubt && is_in(entry, section))
			return aws_refuse(err, entry, "%s", entry->doubt);
		if (strcmp(entry->key, key) != 0 || !is_in(entry, section))
			continue;
		if (strcmp(entry->block, block) != 0)
			stray = !*block && is_stray(entry) ? entry : stray;
		else if (entry->doubt)
			return aws_refuse(err, entry, "%s %s", key, entry->doubt);
		else if (found && strcmp(found->value, entry->value) != 0)
			return aws_refuse(err, entry, "%s has another value on line %u; remove one",
					  key, found->line);
		else
			found = entry;
	}
	if (!found && stray)
		return aws_refuse(err, stray,
				  "%s is indented under a key without a value; unindent it", key);
	*out = found && *found->value ? found : NULL;
	return 0;
}
