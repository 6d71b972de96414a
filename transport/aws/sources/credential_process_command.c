/* Any word of the command may be a secret, so messages never quote one. */
#include "credential_process_command.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANKS " \t"

/*
 * Append the first word of @text to @word, following the shell's rules for quotes and backslashes.
 * Return: the start of the next word, or NULL if a quote is left open.
 */
static const char *take_word(const char *text, struct strbuf *word)
{
	char quote = '\0';

	for (; *text && (quote || !strchr(BLANKS, *text)); text++) {
		if (*text == quote)
			quote = '\0';
		else if (!quote && strchr("\"'", *text))
			quote = *text;
		else if (*text == '\\' && text[1] &&
			 (!quote || (quote == '"' && strchr("\"\\", text[1]))))
			strbuf_add(word, ++text, 1);
		else
			strbuf_add(word, text, 1);
	}
	return quote ? NULL : text + strspn(text, BLANKS);
}

static void split(struct aws_lookup *lookup, struct aws_value command, struct fields *words)
{
	const char *rest = command.value;

	while (rest && *rest && *rest != '#') {
		struct strbuf word = { 0 };

		if (strchr(";|&<>", *rest))
			aws_lookup_fail(lookup,
					"%s is run without a shell; quote its %c, or use sh -c",
					command.from, *rest);
		rest = take_word(rest, &word);
		fields_add(words, "", strbuf_str(&word));
		words->failed |= word.failed;
		strbuf_free(&word);
	}
	if (!rest)
		aws_lookup_fail(lookup, "%s has an open quote; close it", command.from);
}

static const char *find_program(struct aws_lookup *lookup, const char *name)
{
	const char *rest = aws_env("PATH").value ?: AWS_DEFAULT_PATH;

	if (strchr(name, '/'))
		return name;
	while (*rest) {
		int len = strcspn(rest, ":");
		const char *path = aws_format(lookup, "%.*s/%s", len, rest, name);
		struct stat st;

		if (len && path && stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
		    access(path, X_OK) == 0)
			return path;
		rest += len + (rest[len] == ':');
	}
	return NULL;
}

void aws_parse_command(struct aws_lookup *lookup, struct aws_value command,
		       struct aws_source *source)
{
	const char *program = NULL;

	split(lookup, command, &source->words);
	if (source->words.count)
		program = find_program(lookup, source->words.items[0].value);
	if (!program)
		aws_lookup_fail(lookup, "%s names no program in PATH; give its whole path",
				command.from);
	source->path =
		aws_copy_string(lookup, &source->strings, aws_absolute_path(lookup, program));
}
