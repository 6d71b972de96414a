/*
 * request.h: one S3 request, from its headers to its reply. It knows nothing of the HTTP server.
 *
 * The server creates it, adds the headers, and calls begin, feed for each piece of the body, and
 * finish. After a failure the later steps do nothing but turn the fault into the reply.
 *
 * Threading: one thread at a time.
 * Blocking:  the steps wait for storage and for fabrics.
 */
#pragma once

#include "rdma/transfer.h"
#include "s3/request/payload.h"

/* What all requests share. */
struct s3_service {
	struct backend *backend;
	struct fabrics *fabrics;
	struct key_pair keys;
};

struct client_request {
	const struct s3_service *service;
	struct backend *backend;
	const char *method;
	char *path;			   /* as it came */
	struct fields query;		   /* decoded */
	struct fields headers;		   /* with names in lower case */
	const struct operation *operation; /* NULL until it is known */
	struct s3_error error;
	struct client_reply reply;

	/* For the handlers. */
	struct object_name name;   /* either member is NULL if the path stops short of it */
	const struct field *token; /* or NULL */
	struct payload payload;
	struct strbuf document;	      /* the payload, unless there is a writer */
	struct fields stored_headers; /* the headers to keep with an object */
	struct writer *writer;
	struct transfer transfer;
	struct original original;

	/* Private. */
	struct signature_chain signature;
	char *decoded_path;
};

/* @target is the path and query, still encoded. A bad one sets the fault. Return: 0 or -ENOMEM. */
int request_init(struct client_request *req, const struct s3_service *service, const char *target);
void request_fini(struct client_request *req);

void request_add_header(struct client_request *req, const char *name, const char *value);

/* @method and the client's @socket are borrowed until request_fini(). */
void request_begin(struct client_request *req, const char *method, int socket);
void request_feed(struct client_request *req, const void *data, size_t len);
void request_finish(struct client_request *req);

static inline const char *request_header(const struct client_request *req, const char *name)
{
	return fields_get(&req->headers, name);
}

static inline bool request_is_relayed(const struct client_request *req)
{
	return req->backend->ops->relays;
}

/* For logs. A query may hold a signature, and a target that is a whole URL a password. */
static inline const char *request_logged_path(const struct client_request *req)
{
	return *req->path == '/' ? req->path : "";
}

/* The value of a query parameter, or "" if there is none. */
static inline const char *request_param(const struct client_request *req, const char *name)
{
	return fields_get(&req->query, name) ?: "";
}

/* Begin @req->transfer with @req->token. Return: as transfer_begin(). */
int request_begin_transfer(struct client_request *req);

/* Fails if a member of @name that is set breaks the rules for buckets or keys. */
int request_check_name(struct client_request *req, const struct object_name *name);

int request_part_number(struct client_request *req, unsigned *out);
struct conditional_headers request_conditions(const struct client_request *req);

/* The kind that x-amz-checksum-algorithm asks for, or CHECKSUM_NONE. */
int request_checksum_kind(struct client_request *req, enum checksum_kind *out);

/* Fill @req->stored_headers. */
int request_collect_stored_headers(struct client_request *req);
