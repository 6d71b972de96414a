#include "missing_prefix.h"

#include "base/log.h"

/*
 * A store may return empty pages of a listing, as when it skips deleted keys. Give up after this
 * many pages.
 */
#define PAGES_MAX 4

/* Return: true only if the store has said for certain that there is no key under the prefix. */
static bool prefix_is_empty(struct store *store, int64_t timeout)
{
	struct store_req list = {
		.op = STORE_LIST, .key = "", .max_keys = 1, .timeout = timeout, .few_retries = true
	};
	const struct store_page *page = &list.reply.page;
	int ret = store_call(store, &list);
	bool empty;

	for (int pages = 1; pages < PAGES_MAX && !ret && !page->count && page->next; pages++)
		ret = store_next_page(store, &list);
	empty = !ret && !page->count && !page->next;
	store_req_fini(&list);
	return empty;
}

void warn_if_prefix_is_missing(const struct mount *mount)
{
	const struct s3_config *config = &mount->options->s3;

	if (mount->options->read_only && *config->prefix &&
	    prefix_is_empty(s3_store(mount->s3), s3_first_timeout(config)))
		log_warn("the prefix \"%s\" does not exist in the bucket \"%s\", so this read-only "
			 "mount is empty; check its spelling",
			 config->prefix, config->bucket);
}
