#include "backend/upstream/upstream_backend.h"

#include <stdlib.h>

#include "backend/upstream/forward.h"
#include "backend/upstream/upstream.h"
#include "base/log.h"
#include "base/thread.h"

/*
 * Anyone can request a health check, without a signature. The result is cached for this long, so
 * that a flood of such requests does not reach the store.
 */
#define HEALTH_CACHE_TIME SEC

static void upstream_close(struct backend *backend)
{
	struct upstream *upstream = container_of(backend, struct upstream, proxy.backend);

	if (upstream->relay)
		s3_relay_close(upstream->relay);
	aws_settings_free(&upstream->settings);
	fair_semaphore_fini(&upstream->semaphore);
	pthread_mutex_destroy(&upstream->health_lock.mutex);
	free(upstream);
}

static int upstream_check_health(struct backend *backend, struct err *err)
{
	struct upstream *upstream = container_of(backend, struct upstream, proxy.backend);
	LOCK_GUARD(&upstream->health_lock);

	if (clock_now() >= upstream->health_expires) {
		struct err why;
		int health = s3_relay_check(upstream->relay, &why);

		if (health && health != upstream->health)
			log_warn("the upstream is not working: %s", why.msg);
		upstream->health = health;
		upstream->health_expires = clock_now() + HEALTH_CACHE_TIME;
	}
	if (upstream->health == -EKEYREJECTED)
		return err_set(err, -EACCES, "the upstream refuses the gateway's keys");
	return upstream->health ? err_set(err, -EIO, "the upstream is not working") : 0;
}

static unsigned upstream_count_requests(struct proxy *proxy)
{
	return fair_semaphore_in_use(&upstream_of(proxy)->semaphore);
}

static const struct backend_ops upstream_backend_ops = {
	.check_health = upstream_check_health,
	.close = upstream_close,
};

static const struct proxy_ops upstream_proxy_ops = {
	.begin = upstream_begin,
	.finish = upstream_finish,
	.count_requests = upstream_count_requests,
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

int upstream_backend_open(const struct upstream_config *config, struct proxy **out, struct err *err)
{
	struct upstream *upstream = calloc(1, sizeof(*upstream));
	struct err logged;
	int ret;

	if (!upstream)
		return err_nomem(err);
	upstream->proxy = (struct proxy){ { &upstream_backend_ops }, &upstream_proxy_ops };
	fair_semaphore_init(&upstream->semaphore, config->requests, 0);
	pthread_mutex_init(&upstream->health_lock.mutex, NULL);
	ret = open_relay(upstream, config, err);
	if (ret) {
		upstream_close(&upstream->proxy.backend);
		return ret;
	}
	upstream_check_health(&upstream->proxy.backend, &logged);
	*out = &upstream->proxy;
	return 0;
}
