/* The command line of a credential_process. Any word may be a secret, so none is quoted. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aws/config/lookup.h"
#include "aws/fetch.h"

#define BLANKS " \t"

/* By the shell's rules for quotes and backslashes. Return: what follows, or NULL at a fault. */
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

static void split(struct aws_search *search, struct aws_choice command, struct fields *words)
{
	const char *rest = command.value;

	while (rest && *rest && *rest != '#') {
		struct strbuf word = { 0 };

		if (strchr(";|&<>", *rest))
			aws_search_fail(search,
					"%s is run without a shell; quote its %c, or use sh -c",
					command.from, *rest);
		rest = take_word(rest, &word);
		fields_add(words, "", strbuf_str(&word));
		words->failed |= word.failed;
		strbuf_free(&word);
	}
	if (!rest)
		aws_search_fail(search, "%s has an open quote; close it", command.from);
}

static const char *find_program(struct aws_search *search, const char *name)
{
	const char *rest = aws_variable("PATH").value ?: AWS_DEFAULT_PATH;

	if (strchr(name, '/'))
		return name;
	while (*rest) {
		int len = strcspn(rest, ":");
		const char *path = aws_format(search, "%.*s/%s", len, rest, name);
		struct stat st;

		if (len && path && stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
		    access(path, X_OK) == 0)
			return path;
		rest += len + (rest[len] == ':');
	}
	return NULL;
}

void aws_parse_command(struct aws_search *search, struct aws_choice command,
		       struct aws_source *source)
{
	const char *program = NULL;

	split(search, command, &source->words);
	if (source->words.count)
		program = find_program(search, source->words.items[0].value);
	if (!program)
		aws_search_fail(search, "%s names no program in PATH; give its whole path",
				command.from);
	source->path = aws_keep(search, &source->strings, aws_absolute(search, program));
}
