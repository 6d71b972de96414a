/* prometheus.h: writing metrics in Prometheus's text format. Labels may hold any bytes. */
#pragma once

#include "base/histogram.h"
#include "base/strbuf.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Set the first fields, and zero the rest. */
struct prometheus {
	struct strbuf *out;
	const char *prefix;	   /* of every name */
	const char *const *common; /* labels of every sample, or NULL */
	const char *family;
};

/* Names and values by turns. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The samples that follow are of this family. @name is borrowed; @help is one plain line. */
void prometheus_family(struct prometheus *writer, const char *name, const char *type,
		       const char *help);

/* @labels may be NULL. */
void prometheus_sample(struct prometheus *writer, const char *const *labels, int64_t value);
void prometheus_histogram(struct prometheus *writer, const char *const *labels,
			  const struct histogram_reading *reading);
