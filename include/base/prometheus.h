/* prometheus.h: writing metrics in Prometheus's text format. Labels may hold any bytes. */
#pragma once

#include "base/histogram.h"
#include "base/strbuf.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* The caller sets @out, @prefix and @common, and zeroes @family. */
struct prometheus {
	struct strbuf *out;
	const char *prefix;	   /* put before every metric's name */
	const char *const *common; /* labels added to every sample, or NULL */
	const char *family;
};

/* A list of labels, as in LABELS("name1", "value1", "name2", "value2"). */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/*
 * Start a metric family, to which the following samples belong. @name is borrowed. @help must be
 * one line that needs no escaping.
 */
void prometheus_family(struct prometheus *writer, const char *name, const char *type,
		       const char *help);

/* @labels may be NULL. */
void prometheus_sample(struct prometheus *writer, const char *const *labels, int64_t value);
/* @span is in nanoseconds, and may be FOREVER. */
void prometheus_seconds(struct prometheus *writer, const char *const *labels, int64_t span);
void prometheus_histogram(struct prometheus *writer, const char *const *labels,
			  const struct histogram_reading *reading);
