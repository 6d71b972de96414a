/* Reading the small files that hold settings, keys and tokens. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ini.h"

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
