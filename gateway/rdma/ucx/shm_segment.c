#include "rdma/ucx/shm_segment.h"

#include <errno.h>
#include <sys/shm.h>

/* For a window of at least this size, it pays to fault in the whole huge pages around it. */
#define LARGE_WINDOW (256 * KIB)

int shm_segment_attach(int id, uint64_t owner_addr, struct shm_segment *out)
{
	struct shm_segment segment = { .addr = owner_addr };
	struct shmid_ds info;
	void *attached;

	if (shmctl(id, IPC_STAT, &info))
		return -errno;
	attached = shmat(id, NULL, 0);
	if ((intptr_t)attached == -1)
		return -errno;
	segment.creator = info.shm_cpid;
	segment.unmirrored = huge_map_mirror(attached, info.shm_segsz, &segment.map) != 0;
	if (segment.unmirrored)
		segment.map = (struct huge_map){ .base = attached, .len = info.shm_segsz };
	else
		shmdt(attached);
	*out = segment;
	return 0;
}

void shm_segment_detach(struct shm_segment *segment)
{
	if (segment->unmirrored)
		shmdt(segment->map.base);
	else
		huge_map_free(&segment->map);
	*segment = (struct shm_segment){ 0 };
}

char *shm_segment_window(struct shm_segment *segment, uint64_t addr, uint64_t len)
{
	struct huge_map *map = &segment->map;
	uint64_t offset = addr - segment->addr;

	if (offset > map->len || len > map->len - offset)
		return NULL;
	if (len < LARGE_WINDOW || segment->unmirrored)
		huge_map_fault_in_small(map, offset, len);
	else
		huge_map_fault_in(map, offset, len);
	return map->base + offset;
}
