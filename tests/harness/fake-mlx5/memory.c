/* memory.c: protection domains, memory regions, and the checks on remote access to them. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fake.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define NEEDED_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define FIRST_SLOT 0x1a0
#define SLOT_COUNT 4096

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct verbs_object *owner, *pd;
	LOCKED();

	owner = object_find(context, CONTEXT);
	pd = owner ? object_create(PD, owner) : NULL;
	if (!pd)
		return NULL;
	pd->pd.context = context;
	return &pd->pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	LOCKED();

	return object_destroy(pd, PD);
}

uint64_t memory_locked(void)
{
	uint64_t total = 0;

	LIVE_FOREACH(mr, MR)
		total += mr->mr.length;
	return total;
}

static bool slot_taken(uint32_t slot)
{
	LIVE_FOREACH(mr, MR)
		if (mr->mr.rkey >> 8 == FIRST_SLOT + slot)
			return true;
	return false;
}

/*
 * A real key is a slot number, which is reused at once, and eight bits that vary. Here only one bit
 * varies, so that a revoked key recurs within a short test. Return: 0 if no slot is free.
 */
static uint32_t next_key(void)
{
	static uint8_t uses[SLOT_COUNT];

	for (uint32_t slot = 0; slot < SLOT_COUNT; slot++)
		if (!slot_taken(slot))
			return (FIRST_SLOT + slot) << 8 | (uses[slot]++ & 1);
	return 0;
}

static bool is_mapped(const void *addr, size_t length)
{
	uintptr_t start = align_down((uintptr_t)addr, getpagesize());

	return !msync((void *)start, (uintptr_t)addr + length - start, MS_ASYNC);
}

static int check_region(const void *addr, size_t length, uint64_t iova, unsigned access)
{
	const char *limit = getenv("FAKE_MLX5_MEMLOCK");

	if ((access & ~(IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_HUGETLB)) != NEEDED_ACCESS)
		return violation("a region has the access flags %#x", access);
	if (!length || iova + length < iova)
		return violation("a region is empty, or its iova wraps around");
	if ((iova ^ (uintptr_t)addr) % getpagesize())
		return violation("a region's iova and address differ within the page");
	if (!is_mapped(addr, length))
		return violation("a region is not mapped");
	if (limit && memory_locked() + length > strtoull(limit, NULL, 0))
		return errno = ENOMEM;
	return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	struct verbs_object *domain, *mr;
	uint32_t key;
	LOCKED();

	domain = object_find(pd, PD);
	if (!domain || check_region(addr, length, iova, access))
		return NULL;
	key = next_key();
	mr = key ? object_create(MR, domain->owner) : fail_with(ENOMEM);
	if (!mr)
		return NULL;
	mr->mr = (struct ibv_mr){
		.context = pd->context,
		.pd = pd,
		.addr = addr,
		.length = length,
		.lkey = ~key, /* mlx5 makes the two keys equal, which would hide a mix-up */
		.rkey = key,
	};
	mr->uses[0] = domain;
	mr->iova = iova;
	mr->access = access;
	return &mr->mr;
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	LOCKED();

	if (!object_find(mr, MR))
		return EINVAL;
	if (!is_mapped(mr->addr, mr->length))
		violation("a region was unmapped while it was registered");
	return object_destroy(mr, MR);
}

const char *memory_check_access(const struct remote_access *remote, const struct ibv_pd *pd,
				unsigned access, void **out)
{
	LIVE_FOREACH(mr, MR) {
		uint64_t offset = remote->address - mr->iova;

		if (mr->mr.rkey != remote->rkey)
			continue;
		if (mr->mr.pd != pd)
			return "the rkey is of another PD";
		if (!(mr->access & access))
			return "the region does not allow that";
		if (offset > mr->mr.length || remote->length > mr->mr.length - offset)
			return "out of the region's bounds";
		*out = (char *)mr->mr.addr + offset;
		return NULL;
	}
	return "no such rkey";
}
