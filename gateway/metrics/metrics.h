/*
 * metrics.h: counters of requests and gauges of the gateway's state, in Prometheus's text format.
 * No label value comes from a client, so the number of series is bounded and no label reveals an
 * object's key.
 *
 * Threading: any thread. Counting takes no lock.
 */
#pragma once

#include "metrics/access_log.h"
#include "metrics/connection_counts.h"

struct metrics;

/* Both arguments are borrowed, and @log may be NULL. Return: NULL if there is no memory. */
struct metrics *metrics_create(const struct s3_service *service, const struct access_log *log);
void metrics_destroy(struct metrics *metrics);

/* Count a request that has ended. */
void metrics_count(struct metrics *metrics, const struct request_summary *summary);

/* Append the text that /-/metrics serves. */
void metrics_write(const struct metrics *metrics, const struct connection_counts *connections,
		   struct strbuf *out);
