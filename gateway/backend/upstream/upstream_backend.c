/* Opening the back end, and its health. */
#include <stdlib.h>

#include "backend/upstream/upstream.h"
#include "base/log.h"
#include "base/thread.h"

#define HEALTH_CACHE_TIME SEC /* anybody may ask, so the store must not hear of each time */

static void upstream_close(struct backend *be)
{
	struct upstream *upstream = upstream_of(be);

	if (upstream->relay)
		s3_relay_close(upstream->relay);
	aws_settings_free(&upstream->settings);
	fair_semaphore_fini(&upstream->semaphore);
	pthread_mutex_destroy(&upstream->health_lock);
	free(upstream);
}

static int upstream_check(struct backend *be, struct err *err)
{
	struct upstream *upstream = upstream_of(be);
	LOCK_GUARD(&upstream->health_lock);

	if (clock_now() >= upstream->checked_until) {
		struct err why;
		int health = s3_relay_check(upstream->relay, &why);

		if (health && health != upstream->health)
			log_warn("the upstream is not working: %s", why.msg);
		upstream->health = health;
		upstream->checked_until = clock_now() + HEALTH_CACHE_TIME;
	}
	if (upstream->health == -EKEYREJECTED)
		return err_set(err, -EACCES, "the upstream refuses the gateway's keys");
	return upstream->health ? err_set(err, -EIO, "the upstream is not working") : 0;
}

static unsigned upstream_load(struct backend *be)
{
	return fair_semaphore_in_use(&upstream_of(be)->semaphore);
}

static const struct backend_ops upstream_ops = {
	.relays = true,
	.close = upstream_close,
	.check = upstream_check,
	.load = upstream_load,
	.get = upstream_get,
	.read = upstream_read,
	.read_some = upstream_read_some,
	.verify = upstream_verify,
	.end_read = upstream_end_read,
	.put = upstream_put,
	.write = upstream_write,
	.commit = upstream_commit,
	.end_write = upstream_end_write,
};

static int open_relay(struct upstream *upstream, const struct upstream_config *config,
		      struct err *err)
{
	const struct aws_options options = { .endpoint = config->url, .profile = config->profile };
	const struct aws_settings *found = &upstream->settings;
	int ret = aws_settings_find(&options, &upstream->settings, err);

	if (!ret && !found->source)
		ret = err_set(err, -EINVAL, "%s", found->no_source.msg);
	if (ret)
		return err_wrap(err, ret, config->profile ? UPSTREAM_PROFILE_FLAG : UPSTREAM_FLAG);
	return s3_relay_open(&(struct s3_config){ .endpoint = found->endpoint,
						  .endpoint_from = UPSTREAM_FLAG,
						  .region = found->region,
						  .bucket = "",
						  .prefix = "",
						  .credentials = found->source,
						  .ca_bundle = found->ca_bundle,
						  .ca_bundle_from = found->ca_bundle_from,
						  .addressing = AWS_ADDRESSING_PATH,
						  .timeout = config->timeout * SEC },
			     &upstream->relay, err);
}

int upstream_backend_open(const struct upstream_config *config, struct backend **out,
			  struct err *err)
{
	struct upstream *upstream = calloc(1, sizeof(*upstream));
	struct err logged;
	int ret;

	if (!upstream)
		return err_nomem(err);
	upstream->base.ops = &upstream_ops;
	fair_semaphore_init(&upstream->semaphore, config->requests, 0);
	pthread_mutex_init(&upstream->health_lock, NULL);
	ret = open_relay(upstream, config, err);
	if (ret) {
		upstream_close(&upstream->base);
		return ret;
	}
	upstream_check(&upstream->base, &logged);
	*out = &upstream->base;
	return 0;
}
