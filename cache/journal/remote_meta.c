#include "remote_meta.h"

#include <string.h>

#include "cache/meta.h"
#include "meta/merge.h"

int remote_meta_merge(struct store *store, const struct store_req *req, struct store_req *head,
		      struct fields *out)
{
	const char *etag;
	int ret;

	*head = (struct store_req){ .op = STORE_HEAD, .key = req->predecessor };
	if (req->meta && fields_copy(out, req->meta))
		return head->reply.result = err_nomem(&head->reply.err);
	if (!req->predecessor || !req->base_meta || !req->base_meta->count)
		return 0;
	etag = strcmp(req->predecessor, req->key) == 0 ? req->if_match : req->source_etag;
	ret = store_call(store, head);
	if (ret || (etag && strcmp(head->reply.object.etag, etag) != 0))
		return ret == -ENOENT ? 0 : ret;
	if (meta_merge_remote(out, req->base_meta, &head->reply.meta,
			      req->op == STORE_PUT && req->data.len))
		return head->reply.result = err_nomem(&head->reply.err);
	return 0;
}
