/* The two files of each kept change: finding, opening, locking, reading and removing them. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "cache/kept.h"
#include "disk/kept_dir.h"

#define MANIFEST_MAX (64 * MIB) /* far more than any file's ranges take */
#define FILE_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

struct kept_path {
	char text[PATH_MAX + sizeof(KEPT_DATA_SUFFIX)];
};

static struct kept_path path_of(const char *stem, const char *suffix)
{
	struct kept_path path;

	snprintf(path.text, sizeof(path.text), "%s%s", stem, suffix);
	return path;
}

const char *kept_id(const struct kept *kept)
{
	return strrchr(kept->path, '/') + 1;
}

static int read_exactly(int fd, uint64_t off, size_t len, char *out)
{
	for (ssize_t done; len; off += done, out += done, len -= done) {
		done = TEMP_FAILURE_RETRY(pread(fd, out, len, off));
		if (done <= 0)
			return done ? err_negative(-errno) : -EIO;
	}
	return 0;
}

int kept_read(const struct kept *kept, uint64_t off, size_t len, char *out)
{
	return read_exactly(kept->fd, off, len, out);
}

static int parse_file(int fd, struct kept *out)
{
	struct stat st;
	char *text;
	int ret;

	if (fstat(fd, &st) || (uint64_t)st.st_size > MANIFEST_MAX)
		return -EBADMSG;
	text = calloc(1, st.st_size + 1);
	if (!text)
		return -ENOMEM;
	ret = read_exactly(fd, 0, st.st_size, text) ?: kept_parse(text, out);
	free(text);
	if (!ret && !out->time)
		out->time = st.st_mtime * SEC;
	return ret;
}

/* Open the change whose two files start with @stem. The caller frees *@out, even on failure. */
static int load(const char *stem, struct kept **out)
{
	struct kept *kept = *out = kept_create();
	int manifest, ret;

	if (kept)
		kept->path = strdup(stem);
	if (!kept || !kept->path)
		return -ENOMEM;
	kept->fd = open(path_of(stem, KEPT_DATA_SUFFIX).text, FILE_FLAGS);
	manifest = kept->fd < 0 ? -1 : open(path_of(stem, KEPT_MANIFEST_SUFFIX).text, FILE_FLAGS);
	if (manifest < 0)
		return err_negative(-errno);
	ret = parse_file(manifest, kept);
	close(manifest);
	return ret;
}

/* A change that lacks either of its two files counts as deleted, and is skipped. */
static int visit_manifest(const char *manifest, kept_visitor *visit, void *context)
{
	struct kept_path stem = path_of(manifest, "");
	struct kept *kept;
	int ret;

	*strrchr(stem.text, '.') = '\0';
	ret = load(stem.text, &kept);
	if (ret != -ENOMEM)
		ret = ret == -ENOENT ? 0 : visit(context, manifest, ret ? NULL : kept, ret);
	kept_free(kept);
	return ret;
}

int kept_scan(const char *place, uid_t owner, kept_visitor *visit, void *context)
{
	glob_t manifests;
	int ret = kept_dir_find(place, owner, "*" KEPT_MANIFEST_SUFFIX, &manifests);

	for (size_t i = 0; !ret && i < manifests.gl_pathc; i++)
		ret = visit_manifest(manifests.gl_pathv[i], visit, context);
	globfree(&manifests);
	return ret;
}

int kept_open(const char *place, uid_t owner, const char *id, struct kept **out)
{
	struct kept *kept = NULL;
	glob_t manifests;
	int ret;

	if (strlen(id) != KEPT_ID_SIZE - 1 || id[strspn(id, "0123456789abcdefTZ-")])
		return -ENOENT;
	ret = kept_dir_find(place, owner, path_of(id, KEPT_MANIFEST_SUFFIX).text, &manifests);
	if (!ret && manifests.gl_pathc) {
		*strrchr(*manifests.gl_pathv, '.') = '\0';
		ret = load(*manifests.gl_pathv, &kept);
	}
	globfree(&manifests);
	if (ret || !kept) {
		kept_free(kept);
		return ret ?: -ENOENT;
	}
	*out = kept;
	return 0;
}

/* The previous holder of the lock may have changed or removed the manifest, so it is read again. */
int kept_lock(struct kept *kept)
{
	struct kept *now, old = *kept;
	int ret;

	if (flock(kept->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return -EBUSY;
	ret = load(kept->path, &now);
	if (!ret) {
		old.fd = now->fd;
		now->fd = kept->fd;
		*kept = *now;
		*now = old;
	}
	kept_free(now);
	return ret;
}

int kept_unlink(const struct kept *kept)
{
	if (unlink(path_of(kept->path, KEPT_DATA_SUFFIX).text) && errno != ENOENT)
		return err_negative(-errno);
	unlink(path_of(kept->path, KEPT_MANIFEST_SUFFIX).text);
	kept_dir_sync(kept->path);
	return 0;
}
