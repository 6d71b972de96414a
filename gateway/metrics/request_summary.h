/* request_summary.h: the outcome of one request, as the access log and the metrics report it. */
#pragma once

#include "base/net.h"
#include "s3/request/request.h"

/* Its strings are constants, or are borrowed from the request. */
struct request_summary {
	/* The HTTP server sets these. */
	const union net_addr *peer;
	const char *method; /* empty if the headers did not arrive in full */
	const char *route;  /* the name of a monitoring route, or NULL */
	int64_t duration;
	bool delivered; /* all of the reply was handed to the kernel */

	/* request_summary_fill() sets these. */
	const char *path;
	const char *operation;	  /* one of a few constants, so it is safe as a metric's label */
	unsigned status;	  /* 0 if there was no reply */
	const char *error;	  /* the error's code, or empty */
	uint64_t received, sent;  /* bytes, without headers, framing or error documents */
	bool is_object_data;	  /* @received and @sent count an object's or a part's data */
	const char *transport;	  /* TRANSPORT_HTTP, or the fabric that carried the bytes */
	const char *token_fabric; /* NULL if the request had no RDMA token */
	enum token_outcome token;
};

#define TRANSPORT_HTTP "http"
#define FABRIC_UNKNOWN "other" /* for the token of a fabric that this gateway does not have */

void request_summary_fill(struct request_summary *summary, const struct client_request *req);

const char *token_outcome_name(enum token_outcome outcome);
