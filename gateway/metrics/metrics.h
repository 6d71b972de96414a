/*
 * metrics.h: counts of requests, and the gateway's state, in Prometheus's text format.
 * No label comes from a client, so the series are few and name no bucket or key.
 *
 * Threading: any thread. Counting takes no lock.
 */
#pragma once

#include "http/connection_limits.h"
#include "metrics/access_log.h"

struct metrics;

/* All are borrowed, and @log may be NULL. Return: NULL without memory. */
struct metrics *metrics_create(const struct s3_service *service,
			       struct connection_table *connections, const struct access_log *log);
void metrics_destroy(struct metrics *metrics);

void metrics_count(struct metrics *metrics, const struct request_summary *summary);
void metrics_write(const struct metrics *metrics, struct strbuf *out);
