#include "direct_plan.h"

#include "cache/file.h"
#include "direct/protocol.h"

/*
 * The pool rounds a range out to blocks of up to 1 MiB. So count the limit on a read's size from
 * the start of the first block.
 */
static struct direct_plan by_copy(const struct direct_facts *facts, uint64_t len)
{
	return (struct direct_plan){ DIRECT_BY_COPY,
				     MIN(len, FILE_READ_MAX - facts->offset % MIB) };
}

struct direct_plan direct_plan(const struct direct_facts *facts)
{
	bool large = facts->by_shared_memory && facts->token_limit;
	uint64_t len = MIN(facts->len, large ? DIRECT_PIECE_MAX : DIRECT_PIECE);
	uint64_t partial_page = -facts->address % facts->page_size;

	/* Only the pool can fill the disk cache, and it may have prefetched a small file. */
	if (facts->has_disk_cache || facts->size <= FILE_WHOLE_MAX || len < DIRECT_READ_MIN)
		return by_copy(facts, len);
	/* A shorter run, such as the block around a partial page, is not worth a piece. */
	if (facts->cached >= DIRECT_READ_MIN)
		return by_copy(facts, MIN(len, facts->cached));
	/*
	 * The reply to a GET of a whole object is checked against its checksum. A program that
	 * changed its buffer meanwhile would make the server look faulty, so ask for half.
	 */
	if (len == facts->size)
		len /= 2;
	if (facts->token_limit < facts->page_size)
		return (struct direct_plan){ DIRECT_BY_HTTP, len };
	if (partial_page)
		return by_copy(facts, partial_page);
	return (struct direct_plan){ DIRECT_BY_TOKEN,
				     align_down(MIN(len, facts->token_limit), facts->page_size) };
}
