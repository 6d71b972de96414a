#include "report.h"

#include <fcntl.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "../ioctl.h"
#include "../mounts.h"

#define FUSE_SUPER_MAGIC 0x65735546 /* in <linux/magic.h> only from Linux 5.17 */

static int explain(const char *path, int error, struct err *err)
{
	if (error == ENOTCONN || error == ECONNABORTED)
		return mounts_explain_dead(path, err);
	if (error == ENOTTY || error == ENOSYS || error == EINVAL)
		return err_set(err, -ENOTTY, "\"%s\" is not an s3rdmafs mount", path);
	return err_set(err, err_negative(-error), "\"%s\": %s", path, strerror(error));
}

/* To another filesystem or to a device, the number of our ioctl could mean anything. */
int report_fetch(int fd, const char *path, json_t **out, struct err *err)
{
	struct status_text text = { 0 };
	struct statfs fs;

	if (fstatfs(fd, &fs))
		return explain(path, errno, err);
	if (fs.f_type != FUSE_SUPER_MAGIC)
		return explain(path, ENOTTY, err);
	if (ioctl(fd, STATUS_IOCTL, &text))
		return explain(path, errno, err);
	*out = json_loadb(text.json, strnlen(text.json, sizeof(text.json)), 0, NULL);
	return *out ? 0 : err_set(err, -EBADMSG, "\"%s\" gave no readable status", path);
}

int report_fetch_at(const char *path, json_t **out, struct err *err)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), ret;

	if (fd < 0)
		return explain(path, errno, err);
	ret = report_fetch(fd, path, out, err);
	close(fd);
	return ret;
}
