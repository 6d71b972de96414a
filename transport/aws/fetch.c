#include "fetch.h"

#include <string.h>

#include "base/clock.h"

/*
 * Fetch the keys of the role's base source, which may itself be a role. Then use those keys to
 * assume @role.
 */
static int fetch_role(const struct aws_fetch *fetch, const struct aws_source *role,
		      struct aws_keys **out)
{
	struct aws_keys *base_keys = NULL;
	int ret = aws_fetch(fetch, role->base, &base_keys);

	if (ret)
		return ret;
	ret = aws_fetch_by_assume_role(fetch, role, base_keys, out);
	aws_keys_put(base_keys);
	return ret;
}

int aws_fetch(const struct aws_fetch *fetch, const struct aws_source *source, struct aws_keys **out)
{
	switch (source->kind) {
	case AWS_ENVIRONMENT:
		return aws_keys_create(source->access_key, source->secret_key, source->token, out,
				       fetch->err);
	case AWS_FILE:
		return aws_fetch_from_file(fetch, source, out);
	case AWS_PROCESS:
		return aws_fetch_from_process(fetch, source, out);
	case AWS_ROLE:
		return fetch_role(fetch, source, out);
	case AWS_WEB_IDENTITY:
		return aws_fetch_by_web_identity(fetch, source, out);
	case AWS_CONTAINER:
		return aws_fetch_from_container(fetch, source, out);
	case AWS_INSTANCE:
		return aws_fetch_from_instance(fetch, source, out);
	default:
		return 0;
	}
}

int aws_source_try(const struct aws_source *source, const char *ca_bundle, int64_t limit,
		   time_t *expire_at, struct err *err)
{
	static const atomic_bool never;
	struct aws_fetch fetch = { NULL, clock_now() + limit, &never, err };
	struct aws_keys *keys = NULL;
	int ret = http_engine_create(ca_bundle, 0, &fetch.http);

	if (ret)
		return err_set(err, ret, "cannot start the HTTP client: %s", strerror(-ret));
	ret = aws_fetch(&fetch, source, &keys);
	*expire_at = keys ? keys->expire_at : 0;
	aws_keys_put(keys);
	http_engine_destroy(fetch.http);
	return ret;
}
