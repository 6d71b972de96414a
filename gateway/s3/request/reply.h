/* reply.h: building a request's reply. Running out of memory is noticed once, at the end. */
#pragma once

#include "s3/request/request.h"

void reply_clear(struct client_request *req);

/* Replace whatever there is by the request's fault, unless that is what there is. */
void reply_error(struct client_request *req);

void reply_etag(struct client_request *req, const char *etag);
void reply_checksum(struct client_request *req,
		    const struct checksum_value *checksum); /* nothing if there is none */

/* Say that @bytes went through @window. The status must be set. */
void reply_transferred(struct client_request *req, const struct remote_window *window,
		       uint64_t bytes);

/* Start the reply's document with its root element, and return it. */
struct strbuf *reply_document(struct client_request *req, const char *root);

/* Each appends one element. Text is escaped. */
void xml_open(struct strbuf *xml, const char *name);
void xml_close(struct strbuf *xml, const char *name);
void xml_text(struct strbuf *xml, const char *name, const char *text);
void xml_number(struct strbuf *xml, const char *name, uint64_t number);
void xml_bool(struct strbuf *xml, const char *name, bool value);
void xml_date(struct strbuf *xml, const char *name, time_t time);
void xml_object_name(struct strbuf *xml, const struct object_name *name);
void xml_etag(struct strbuf *xml, const char *etag);
void xml_checksum(struct strbuf *xml,
		  const struct checksum_value *checksum); /* nothing if there is none */

/* The Code and Message of @error. */
void xml_error(struct strbuf *xml, const struct s3_error *error);

/* xml_parse() on the request's document. @element sets the fault when it fails. */
int request_parse_document(struct client_request *req, int (*element)(void *, const char *, char *),
			   void *ctx);
