#include "extract.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define COPY_CHUNK MIB

struct extraction {
	const struct kept *kept;
	int fd;
	uint64_t old_size; /* of the existing file that a partial change is written over */
	char *bytes;
};

static int write_all(int fd, uint64_t off, const char *data, size_t len)
{
	for (ssize_t done; len; off += done, data += done, len -= done) {
		done = pwrite(fd, data, len, off);
		if (done < 0)
			return -errno;
	}
	return 0;
}

/*
 * Copy @range to the output file, if its bytes are on disk or are zeros. kept_read() serves both
 * kinds, because a range of zeros also reads as zeros from the change's data file. Zeros past the
 * old end of the output file are skipped, because a hole there reads as zeros anyway.
 */
static int extract_range(const struct extraction *job, const struct kept_range *range)
{
	uint64_t end = range->kind == KEPT_ON_DISK ? range->end
		       : range->kind == KEPT_ZEROS ? MIN(range->end, job->old_size)
						   : 0;
	int ret = 0;

	for (uint64_t off = range->start; off < end && !ret; off += COPY_CHUNK) {
		size_t len = MIN(end - off, COPY_CHUNK);

		ret = kept_read(job->kept, off, len, job->bytes)
			      ?: write_all(job->fd, off, job->bytes, len);
	}
	return ret;
}

static int extract_all(struct extraction *job)
{
	struct stat st;
	int ret = 0;

	if (fstat(job->fd, &st))
		return -errno;
	job->old_size = st.st_size;
	job->bytes = malloc(COPY_CHUNK);
	for (size_t i = 0; job->bytes && i < job->kept->count && !ret; i++)
		ret = extract_range(job, &job->kept->ranges[i]);
	if (!ret && !job->bytes)
		ret = -ENOMEM;
	if (!ret && (ftruncate(job->fd, job->kept->size) || fsync(job->fd)))
		ret = -errno;
	free(job->bytes);
	return ret;
}

static int check_complete(const struct extraction *job, const char *path, struct err *err)
{
	const struct kept *kept = job->kept;
	uint64_t uploaded = kept_bytes(kept, KEPT_UPLOADED), lost = kept_bytes(kept, KEPT_LOST);

	if (uploaded)
		return err_set(
			err, -ENODATA,
			"\"%s\" lacks %s that only an open upload has; --store completes that",
			path, size_text(uploaded).text);
	if (lost)
		return err_set(err, -ENODATA, "\"%s\" lacks %s that is lost", path,
			       size_text(lost).text);
	if (kept_bytes(kept, KEPT_UNCHANGED) && !job->old_size)
		return err_set(err, -ENODATA,
			       "\"%s\" has zeros for the %s that was not changed; to fill that in, "
			       "extract over a copy of the file",
			       path, size_text(kept_bytes(kept, KEPT_UNCHANGED)).text);
	return 0;
}

/* A new file gets mode 0600, because the original may have been private. */
int recover_extract(const struct kept *kept, const char *path, bool replace, struct err *err)
{
	int flags = kept_bytes(kept, KEPT_UNCHANGED) ? 0 : replace ? O_TRUNC : O_EXCL;
	struct extraction job = { kept, open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600) };
	int ret;

	if (job.fd < 0 && errno == EEXIST)
		return err_set(err, -EEXIST, "\"%s\" exists; --replace overwrites it", path);
	if (job.fd < 0)
		return err_sys(err, "\"%s\"", path);
	ret = extract_all(&job);
	if (close(job.fd) && !ret)
		ret = -errno;
	if (ret)
		return err_set(err, ret, "cannot extract it to \"%s\": %s", path, strerror(-ret));
	return check_complete(&job, path, err);
}
