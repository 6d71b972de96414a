#include "session.h"

#include "s3/request/retry.h"

#define PROBE_TIMEOUT (10 * SEC)

/*
 * A conditional write is sent here only to see how the server treats it, so no HEAD checks its
 * condition first.
 */
static void submit(struct store *store, struct store_req *req)
{
	struct probe *probe = container_of(store, struct probe, store);
	struct s3_call_options options = { .server = probe->server,
					   .in_health_check = probe->in_health_check };

	if (req->if_absent)
		options.role = S3_ROLE_PRECONDITION_PROBE;
	s3_start(probe->s3, req, options);
}

void probe_init(struct probe *probe, struct s3 *s3, struct s3_server *server, bool read_only)
{
	*probe = (struct probe){ .store = { .submit = submit, .key_max = s3->store.key_max },
				 .s3 = s3,
				 .server = server,
				 .read_only = read_only };
	scratch_init(&probe->scratch, &probe->store, MIN(s3->config.timeout, PROBE_TIMEOUT));
}

/* If the server under check cannot delete the scratch object, let another server do it. */
void probe_fini(struct probe *probe)
{
	if (probe->in_health_check && scratch_remove(&probe->scratch))
		probe->server = NULL;
	scratch_fini(&probe->scratch);
}

int probe_send(struct probe *probe, struct store_req *req, struct err *err)
{
	req->timeout = probe->scratch.timeout;
	if (req->key ? store_call(&probe->store, req) : scratch_call(&probe->scratch, req))
		*err = req->reply.err;
	probe->scratch.versioned |= req->reply.version != NULL;
	return req->reply.result;
}

int probe_call(struct probe *probe, struct store_req *req, struct store_object *made,
	       struct err *err)
{
	int ret = probe_send(probe, req, err);

	if (made) {
		*made = req->reply.object;
		made->size = PROBE_SIZE;
	}
	store_req_fini(req);
	return ret;
}
