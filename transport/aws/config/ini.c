#include "ini.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define BLANKS " \t"
#define BAD_SECTION_LINE "expected [NAME] on a line of its own"
#define BAD_SETTING_LINE "expected KEY = VALUE on one line, a [section] or a comment"

struct ini_parser {
	struct aws_ini *ini;
	struct aws_entry at; /* the current section, path and line, to copy into entries */
	size_t room;
	/*
	 * The last key that had no value, such as "s3 =". Lines indented further are nested in it.
	 */
	const char *parent_key;
	size_t parent_indent;
	struct err *err;
};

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

static int add_entry(struct ini_parser *parser, const struct aws_entry *entry)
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

/*
 * Record a malformed line. It fails only the lookups in its own section. The AWS tools accept a
 * file with such a line, reading it as part of a value or as an unknown setting, so the file's
 * other sections must stay usable here too.
 */
static int add_bad_line(struct ini_parser *parser, const char *why)
{
	struct aws_entry entry = parser->at;

	entry.problem = why;
	return add_entry(parser, &entry);
}

static struct aws_section parse_section_name(char *title)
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

static int parse_section(struct ini_parser *parser, char *line)
{
	char *end = strchr(line, ']'), *rest = end ? aws_trim(end + 1) : NULL;

	if (!end)
		return aws_ini_error(parser->err, &parser->at, BAD_SECTION_LINE);
	*end = '\0';
	parser->at.section = parse_section_name(aws_trim(line + 1));
	parser->parent_key = NULL;
	if (*rest && !is_comment(rest))
		return add_bad_line(parser, BAD_SECTION_LINE);
	return add_entry(parser, &parser->at);
}

/*
 * Set @entry's value, without any trailing comment. A '#' or ';' after a one-word value starts a
 * comment. After several words it might instead be part of the value, so the entry is marked as
 * having a problem.
 */
static void read_value(struct aws_entry *entry, char *value)
{
	char *after = value + strcspn(value, BLANKS);

	entry->value = value;
	if (is_comment(value) && after == value + 1) {
		*value = '\0';
		return;
	}
	if (strcmp(entry->key, "credential_process") == 0)
		return; /* aws_parse_command() handles quotes and comments, as a shell would */
	if (is_comment(after + strspn(after, BLANKS))) {
		*after = '\0';
		aws_trim(value);
	}
	if (is_quoted(value))
		entry->problem = "is in quotes, which would count as part of it; remove them";
	for (; *after && !entry->problem; after++)
		if (strchr(BLANKS, *after) && is_comment(after + 1))
			entry->problem =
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

static int parse_setting(struct ini_parser *parser, char *line, size_t indent)
{
	struct aws_entry entry = parser->at;
	char *value = line, *key = aws_trim(strsep(&value, "=:"));

	/* Reject "xyz==" too: it is the tail of a base64 token that an editor has wrapped. */
	if (!value || !lower_key(key) || strcmp(value, "=") == 0)
		return entry.section.name && (value || indent)
			       ? add_bad_line(parser, BAD_SETTING_LINE)
			       : aws_ini_error(parser->err, &entry, BAD_SETTING_LINE);
	if (!entry.section.name)
		return aws_ini_error(parser->err, &entry,
				     "a setting comes before any section; put [default] above it");
	entry.key = key;
	read_value(&entry, aws_trim(value));
	if (parser->parent_key && indent > parser->parent_indent) {
		entry.block = parser->parent_key;
	} else {
		parser->parent_key = *entry.value ? NULL : key;
		parser->parent_indent = indent;
	}
	return add_entry(parser, &entry);
}

static int parse_line(struct ini_parser *parser, char *line)
{
	char *start = aws_trim(line);

	if (!*start || is_comment(start))
		return 0;
	return *start == '[' ? parse_section(parser, start)
			     : parse_setting(parser, start, start - line);
}

int aws_ini_load(const char *path, struct aws_ini *out, struct err *err)
{
	struct ini_parser parser = { .ini = out,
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

/* [default], [DEFAULT] and [profile default] all name the same section. */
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

/*
 * Whether a nested key was probably indented by mistake. The only key that makes sense both
 * directly in a profile and nested under a service's name is endpoint_url. A parent such as
 * "region", or one with an underscore, is taken for an ordinary setting and not a service.
 */
static bool is_misindented(const struct aws_entry *entry)
{
	return strcmp(entry->key, "endpoint_url") != 0 || strchr(entry->block, '_') ||
	       strcmp(entry->block, "region") == 0 || strcmp(entry->block, "output") == 0;
}

int aws_ini_get(const struct aws_ini *ini, struct aws_section section, const char *block,
		const char *key, const struct aws_entry **out, struct err *err)
{
	const struct aws_entry *found = NULL, *misindented = NULL;

	*out = NULL;
	for (size_t i = 0; i < ini->count; i++) {
		const struct aws_entry *entry = &ini->entries[i];

		if (!*entry->key && entry->problem && is_in(entry, section))
			return aws_ini_error(err, entry, "%s", entry->problem);
		if (strcmp(entry->key, key) != 0 || !is_in(entry, section))
			continue;
		if (strcmp(entry->block, block) != 0)
			misindented = !*block && is_misindented(entry) ? entry : misindented;
		else if (entry->problem)
			return aws_ini_error(err, entry, "%s %s", key, entry->problem);
		else if (found && strcmp(found->value, entry->value) != 0)
			return aws_ini_error(err, entry,
					     "%s has another value on line %u; remove one", key,
					     found->line);
		else
			found = entry;
	}
	if (!found && misindented)
		return aws_ini_error(err, misindented,
				     "%s is indented under a key without a value; unindent it",
				     key);
	*out = found && *found->value ? found : NULL;
	return 0;
}
