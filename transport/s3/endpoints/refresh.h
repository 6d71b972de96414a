/*
 * refresh.h: keeps the endpoint pool up to date in the background. It schedules health checks of
 * servers that are new or down, and looks up each endpoint's addresses again.
 *
 * There is no timer, so an idle mount stays idle. Tasks that are due are started when a server is
 * picked, when the status is read, and when another task ends.
 *
 * Threading: any thread.
 * Blocking:  only start and stop sleep.
 */
#pragma once

#include "server_list.h"

/* Allow background tasks, and wait until those that are due have ended, or until @deadline. */
void s3_refresh_start(struct s3_endpoint_pool *pool, struct s3_health_checker checker,
		      int64_t deadline);

/* Start no more tasks, and wait until those under way have ended, or until @deadline. */
void s3_refresh_stop(struct s3_endpoint_pool *pool, int64_t deadline);

/* Make a health check of @server due, without marking it down. */
void s3_refresh_recheck(struct s3_server *server);

/* Start every task that is due. */
void s3_refresh_due_locked(struct s3_endpoint_pool *pool) REQUIRES(s3_pool_lock);
