#include "text_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

/* Pasting from a web page adds no-break spaces, and concatenating files adds byte-order marks. */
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

static int read_all(int fd, const char *path, struct strbuf *out, struct err *err)
{
	char chunk[4096];
	struct stat st;
	ssize_t got;

	if (fstat(fd, &st) == 0 && !S_ISREG(st.st_mode) && !S_ISCHR(st.st_mode))
		return err_set(err, -EINVAL, "%s is not a file", path);
	do {
		got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));
		if (got < 0)
			return err_sys(err, "cannot read %s", path);
		if (out->len + got > AWS_FILE_MAX)
			return err_set(err, -EINVAL, "%s is too large; check its name", path);
		strbuf_add(out, chunk, got);
	} while (got && !strbuf_error(out));
	return strbuf_error(out) ? err_nomem(err) : 0;
}

int aws_read_file(const char *path, struct strbuf *out, struct err *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), ret;

	if (fd < 0 && errno == EACCES)
		return err_set(err, -EACCES, "cannot read %s: %s; let user %u read it", path,
			       strerror(EACCES), geteuid());
	if (fd < 0)
		return err_sys(err, "cannot read %s", path);
	ret = read_all(fd, path, out, err);
	close(fd);
	if (!ret && strlen(strbuf_str(out)) != out->len)
		ret = err_set(err, -EINVAL, "%s is not plain text; save it as UTF-8", path);
	return ret;
}
