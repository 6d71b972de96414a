#include "base/shared_segment.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LABEL_MAGIC 0x3167657361726473 /* version 1 */

struct segment_label {
	uint64_t magic, secret;
};

static bool is_attached(const void *start)
{
	return (intptr_t)start != -1;
}

int segment_create(void *at, size_t len, struct segment_name *out)
{
	struct segment_label label = { .magic = LABEL_MAGIC };
	size_t page = getpagesize();
	char *start;
	int id, ret;

	/* libc's getrandom() is a cancellation point, and the client library holds its lock. */
	if (syscall(SYS_getrandom, &label.secret, sizeof(label.secret), 0) < 0)
		return -errno;
	id = shmget(IPC_PRIVATE, len + page, 0600);
	if (id < 0)
		return -errno;
	start = shmat(id, NULL, 0);
	ret = is_attached(start) ? 0 : -errno;
	/* Linux lets others attach a removed segment for as long as anybody has it mapped. */
	shmctl(id, IPC_RMID, NULL);
	if (ret)
		return ret;
	*(struct segment_label *)(start + len) = label;
	munmap(start + len, page);
	ret = move_mapping(start, len, at);
	if (ret) {
		munmap(start, len);
		return ret;
	}
	*out = (struct segment_name){ .secret = label.secret, .id = id };
	return 0;
}

/*
 * The order matters. The segment is already attached at @start, so its id cannot pass to another
 * while we look at it. The label is read last, as only the second mapping proves that this is not
 * hugetlb memory, in which a page fault can end in SIGBUS.
 */
static int check_and_mirror(const struct segment_name *name, uid_t owner, char *start,
			    struct huge_map *out)
{
	const volatile struct segment_label *label;
	size_t page = getpagesize(), len;
	struct shmid_ds info;
	int ret;

	if (shmctl(name->id, IPC_STAT, &info))
		return -EACCES;
	len = info.shm_segsz - page;
	if (!len || len > SEGMENT_MAX || len % page ||
	    (owner != SEGMENT_ANY_OWNER && owner != info.shm_perm.cuid))
		return -ENOENT;
	ret = huge_map_mirror(start, len, out);
	if (ret)
		return ret == -ENOMEM ? ret : -ENOENT;
	label = (struct segment_label *)(start + len);
	if (label->magic == LABEL_MAGIC && label->secret == name->secret)
		return 0;
	huge_map_free(out);
	return -ENOENT;
}

int segment_attach(const struct segment_name *name, uid_t owner, struct huge_map *out)
{
	char *start;
	int ret;

	if (name->id < 0 || name->id > INT_MAX)
		return -ENOENT;
	start = shmat(name->id, NULL, 0);
	if (!is_attached(start))
		return errno == ENOMEM || errno == EACCES ? -errno : -ENOENT;
	ret = check_and_mirror(name, owner, start, out);
	shmdt(start);
	if (!ret)
		madvise(out->base, out->len, MADV_DONTFORK);
	return ret;
}

long segment_count_mappings(const struct segment_name *name)
{
	struct shmid_ds info;

	return shmctl(name->id, IPC_STAT, &info) ? -errno : (long)info.shm_nattch;
}
