/* The fabric that stands for plain HTTP. It has no tokens, and its blocks are ordinary memory. */
#include <stdlib.h>
#include <sys/mman.h>

#include "common.h"

static void http_close(struct fabric *fabric)
{
}

static int http_alloc_block(struct fabric *fabric, size_t len, struct fabric_block **out,
			    struct err *err)
{
	struct fabric_block *block = malloc(sizeof(*block));
	int ret = block ? fabric_block_map(fabric, len, block, err) : err_nomem(err);

	if (ret) {
		free(block);
		return ret;
	}
	*out = block;
	return 0;
}

static void http_free_block(struct fabric_block *block)
{
	munmap(block->base, block->len);
	free(block);
}

struct fabric *fabric_http(void)
{
	static const struct fabric_ops ops = {
		.name = "http",
		.close = http_close,
		.alloc_block = http_alloc_block,
		.free_block = http_free_block,
	};
	static struct fabric fabric = { .ops = &ops };

	return &fabric;
}
