/*
 * request.h: the state of one S3 request, and helpers with which handlers read it. The functions
 * that process a request are in s3/dispatch.h.
 *
 * Threading: one thread at a time for each request.
 * Errors:    a negative errno, with @req->error set, unless a comment says otherwise.
 */
#pragma once

#include "backend/proxy.h"
#include "backend/storage.h"
#include "rdma/transfer.h"
#include "s3/request/payload.h"

/* What all requests share. */
struct s3_service {
	/* Exactly one of @storage and @proxy is set, and @backend points into that one. */
	struct backend *backend;
	struct storage *storage;
	struct proxy *proxy;

	struct fabrics *fabrics;
	struct key_pair keys;
};

struct client_request;

/* The code that serves an operation. */
struct request_handler {
	/* Optional. Called before the body arrives, to open @req->writer for it. */
	int (*prepare)(struct client_request *req);

	/* Called once the whole body has arrived and been verified, to fill in the reply. */
	int (*run)(struct client_request *req);
};

struct client_request {
	const struct s3_service *service;
	struct storage *storage; /* short for @service->storage */

	/* What the client sent. */
	int socket;
	const char *method;
	char *path;		   /* still percent-encoded */
	struct fields query;	   /* decoded */
	struct fields headers;	   /* with names in lower case */
	struct object_name name;   /* a member is NULL if the path does not include it */
	const struct field *token; /* the header with the RDMA token, or NULL */

	/* Set by operation_find(). Until then the operation is NULL. */
	const struct operation *operation;
	struct request_handler handler;

	/* The body is verified by @payload. It goes to @writer if that is set, or to @document. */
	struct payload payload;
	struct body_writer *writer;
	struct strbuf document;

	struct fields stored_headers; /* see stored_headers.h */
	struct transfer transfer;

	char same_as[ETAG_SIZE]; /* for the SAME_AS_HEADER of an error reply, or empty */
	struct s3_error error;
	struct client_reply reply;

	struct signature_chain signature;
	char *decoded_path; /* @name points into this */
};

/*
 * @target is the path and query, still percent-encoded. A malformed one sets @req->error, but does
 * not fail this call. Return: 0 or -ENOMEM.
 */
int request_init(struct client_request *req, const struct s3_service *service, const char *target);
void request_fini(struct client_request *req);

/*
 * End the RDMA transfer, close the writer and free the body. This is done before the reply is sent,
 * so a client that has its reply finds no temporary file or buffer still held for its request.
 */
void request_release_input(struct client_request *req);

void request_add_header(struct client_request *req, const char *name, const char *value);

static inline const char *request_header(const struct client_request *req, const char *name)
{
	return fields_get(&req->headers, name);
}

/* The value of a query parameter, or "" if there is none. */
static inline const char *request_param(const struct client_request *req, const char *name)
{
	return fields_get(&req->query, name) ?: "";
}

/*
 * The request's path, in a form that is safe to log. The query is left out, as it may hold a
 * signature. If the request line has a whole URL instead of a path, the result is "", as the URL
 * may hold a password.
 */
static inline const char *request_logged_path(const struct client_request *req)
{
	return *req->path == '/' ? req->path : "";
}

/* Begin @req->transfer with @req->token. Return: as transfer_begin(). */
int request_begin_transfer(struct client_request *req);

/* Check the bucket's name and the key's length. Members of @name that are NULL are skipped. */
int request_check_name(struct client_request *req, const struct object_name *name);

int request_part_number(struct client_request *req, unsigned *out);
struct conditional_headers request_conditions(const struct client_request *req);

/* The conditions on the object that the header @source names, such as @source-if-match. */
struct conditional_headers request_source_conditions(const struct client_request *req,
						     const char *source);

/*
 * Find the checksum algorithm that x-amz-checksum-algorithm asks for, or CHECKSUM_NONE without that
 * header.
 */
int request_checksum_kind(struct client_request *req, enum checksum_kind *out);

/* Run xml_parse() on the request's body. If @element fails, it must set @req->error. */
int request_parse_document(struct client_request *req, int (*element)(void *, const char *, char *),
			   void *ctx);
