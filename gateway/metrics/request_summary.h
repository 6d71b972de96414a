/* summary.h: what became of one request, for the access log and the metrics. */
#pragma once

#include "base/net.h"
#include "s3/request/request.h"

struct request_summary { /* borrows from the request */
	/* The server sets these. */
	const union net_addr *peer;
	const char *method; /* empty if the headers never ended */
	const char *route;  /* the name of one of routes.h, or NULL */
	int64_t duration;
	bool delivered; /* all of the reply was handed to the kernel */

	const char *path;
	const char *operation;	 /* a constant, one of few */
	unsigned status;	 /* 0 if there was no reply */
	const char *error;	 /* or empty */
	uint64_t received, sent; /* without headers, framing or error documents */
	bool is_object_data;
	const char *transport;	  /* of those bytes */
	const char *token_fabric; /* NULL if there was no token */
	enum token_outcome token;
};

#define TRANSPORT_HTTP "http"
#define FABRIC_UNKNOWN "other"

/* Fill in the rest of @summary. */
void request_summary_fill(struct request_summary *summary, const struct client_request *req);

const char *token_outcome_name(enum token_outcome outcome);
