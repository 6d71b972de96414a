#include "metrics/metrics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/prometheus.h"
#include "config.h"

#define OPERATIONS_MAX 32
#define STATUSES 600

struct operation_counts {
	const char *_Atomic name; /* NULL until an operation takes the slot */
	struct histogram durations;
	_Atomic uint64_t by_status[STATUSES];
};

struct transport_counts {
	const char *name;
	_Atomic uint64_t get_bytes, put_bytes;
	_Atomic uint64_t tokens[TOKEN_OUTCOMES];
};

struct metrics {
	struct proxy *proxy; /* NULL unless the gateway forwards requests to an upstream store */
	struct fabrics *fabrics;
	const struct access_log *log;
	time_t started;

	struct operation_counts operations[OPERATIONS_MAX];

	/*
	 * First HTTP, then each fabric that is enabled, and finally one entry that counts the
	 * tokens of all other fabrics.
	 */
	struct transport_counts transports[FABRICS_MAX + 2];
	unsigned transport_count;
};

struct metrics *metrics_create(const struct s3_service *service, const struct access_log *log)
{
	struct metrics *metrics = calloc(1, sizeof(*metrics));

	if (!metrics)
		return NULL;
	metrics->proxy = service->proxy;
	metrics->fabrics = service->fabrics;
	metrics->log = log;
	metrics->started = time(NULL);
	metrics->transports[metrics->transport_count++].name = TRANSPORT_HTTP;
	for (struct initiator **each = service->fabrics->initiators; *each; each++)
		metrics->transports[metrics->transport_count++].name = (*each)->ops->name;
	metrics->transports[metrics->transport_count++].name = FABRIC_UNKNOWN;
	return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
	free(metrics);
}

/*
 * Find the slot of an operation, or claim a free one without a lock.
 * Return: NULL if all slots are taken.
 */
static struct operation_counts *counts_of_operation(struct metrics *metrics, const char *name)
{
	for (size_t i = 0; i < OPERATIONS_MAX; i++) {
		struct operation_counts *slot = &metrics->operations[i];
		const char *holder = slot->name;

		if (!holder && atomic_compare_exchange_strong(&slot->name, &holder, name))
			return slot;
		if (strcmp(holder, name) == 0)
			return slot;
	}
	return NULL;
}

/* A name that matches no transport gets the last entry. */
static struct transport_counts *counts_of_transport(struct metrics *metrics, const char *name)
{
	unsigned i = 0;

	while (i + 1 < metrics->transport_count && strcmp(metrics->transports[i].name, name) != 0)
		i++;
	return &metrics->transports[i];
}

void metrics_count(struct metrics *metrics, const struct request_summary *summary)
{
	struct operation_counts *operation = counts_of_operation(metrics, summary->operation);

	if (summary->is_object_data) {
		struct transport_counts *by = counts_of_transport(metrics, summary->transport);

		by->get_bytes += summary->sent;
		by->put_bytes += summary->received;
	}
	if (summary->token_fabric)
		counts_of_transport(metrics, summary->token_fabric)->tokens[summary->token]++;
	if (operation && summary->status < STATUSES) {
		histogram_add(&operation->durations, summary->duration);
		operation->by_status[summary->status]++;
	}
}

static void write_statuses(struct prometheus *writer, const struct operation_counts *operation)
{
	for (unsigned status = 0; status < STATUSES; status++) {
		uint64_t count = operation->by_status[status];
		char text[8];

		if (!count)
			continue;
		snprintf(text, sizeof(text), "%u", status);
		prometheus_sample(writer, LABELS("operation", operation->name, "status", text),
				  count);
	}
}

static void write_requests(struct prometheus *writer, const struct operation_counts *operations)
{
	size_t count = 0;

	while (count < OPERATIONS_MAX && operations[count].name)
		count++;
	prometheus_family(writer, "requests_total", "counter",
			  "Requests that have ended. Status 0 is no reply.");
	for (size_t i = 0; i < count; i++)
		write_statuses(writer, &operations[i]);
	prometheus_family(writer, "request_duration_seconds", "histogram",
			  "Time from a request's first line to the end of its reply.");
	for (size_t i = 0; i < count; i++) {
		struct histogram_reading reading = histogram_read(&operations[i].durations);

		prometheus_histogram(writer, LABELS("operation", operations[i].name), &reading);
	}
}

static void write_transports(struct prometheus *writer, const struct transport_counts *first,
			     const struct transport_counts *last)
{
	prometheus_family(writer, "object_bytes_total", "counter", "Bytes of objects and parts.");
	for (const struct transport_counts *each = first; each < last; each++) {
		prometheus_sample(writer, LABELS("direction", "get", "transport", each->name),
				  each->get_bytes);
		prometheus_sample(writer, LABELS("direction", "put", "transport", each->name),
				  each->put_bytes);
	}
	prometheus_family(writer, "tokens_total", "counter", "Requests that carried a token.");
	for (const struct transport_counts *each = first + 1; each <= last; each++)
		for (enum token_outcome outcome = 0; outcome < TOKEN_OUTCOMES; outcome++)
			prometheus_sample(writer,
					  LABELS("fabric", each->name, "outcome",
						 token_outcome_name(outcome)),
					  each->tokens[outcome]);
}

static void write_single(struct prometheus *writer, const char *name, const char *type,
			 const char *help, int64_t value)
{
	prometheus_family(writer, name, type, help);
	prometheus_sample(writer, NULL, value);
}

static void write_fabrics(struct prometheus *writer, struct fabrics *fabrics)
{
	prometheus_family(writer, "fabric_peers", "gauge",
			  "Connections kept to peers, for each fabric that is on.");
	for (struct initiator **each = fabrics->initiators; *each; each++)
		prometheus_sample(writer, LABELS("fabric", (*each)->ops->name),
				  (*each)->ops->count_peers(*each));
	write_single(writer, "staging_bytes", "gauge",
		     "Size of the transfer buffers, which a fabric may pin.",
		     fabrics->buffers.semaphore.capacity * BOUNCE_BUFFER_SIZE);
	write_single(writer, "staging_used_bytes", "gauge", "Size of the transfer buffers in use.",
		     fair_semaphore_in_use(&fabrics->buffers.semaphore) * BOUNCE_BUFFER_SIZE);
}

static void write_connections(struct prometheus *writer, const struct connection_counts *counts)
{
	write_single(writer, "connections", "gauge", "Open HTTP connections.", counts->open);
	write_single(writer, "connections_limit", "gauge", "The value of " CONNECTIONS_FLAG ".",
		     counts->limit);
	write_single(writer, "connections_refused_total", "counter",
		     "Connections closed at once for want of room.", counts->refused);
	write_single(writer, "connections_cut_off_total", "counter",
		     "Connections closed because a request came too slowly.", counts->cut_off);
}

void metrics_write(const struct metrics *metrics, const struct connection_counts *connections,
		   struct strbuf *out)
{
	struct prometheus writer = { .out = out, .prefix = "s3rdma_gateway_" };

	prometheus_family(&writer, "build_info", "gauge", "The gateway's version.");
	prometheus_sample(&writer, LABELS("version", S3RDMAFS_VERSION), 1);
	write_single(&writer, "start_time_seconds", "gauge", "When it started, since the epoch.",
		     metrics->started);
	write_requests(&writer, metrics->operations);
	write_transports(&writer, metrics->transports,
			 metrics->transports + metrics->transport_count - 1);
	write_fabrics(&writer, metrics->fabrics);
	write_connections(&writer, connections);
	if (metrics->proxy)
		write_single(&writer, "upstream_requests", "gauge", "Requests under way upstream.",
			     metrics->proxy->ops->count_requests(metrics->proxy));
	if (metrics->log)
		write_single(&writer, "access_log_dropped_total", "counter",
			     "Lines that the access log lacks.", access_log_dropped(metrics->log));
}
