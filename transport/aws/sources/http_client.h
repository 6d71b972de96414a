/*
 * http_client.h: what the sources that ask a server for keys have in common: sending requests,
 * explaining failures without revealing a secret, and parsing the keys in the reply.
 */
#pragma once

#include "http/blocking_request.h"
#include "sources.h"

/* The state of one fetch. Set @fetch and @source, zero the rest, and end with aws_client_finish().
 */
struct aws_client {
	const struct aws_fetch *fetch;
	const struct aws_source *source;
	struct fields headers; /* sent with each request */
	struct strbuf form;    /* the body of each request; may be empty */
	struct strbuf token;   /* the secret that is sent to the server, and kept out of messages */
	struct http_blocking_request request;
};

/*
 * Send a request for @path, followed by the percent-encoded @name, to the source's server.
 * On success the reply is in @client->request.http.reply.
 */
int aws_client_send(struct aws_client *client, const char *method, const char *path,
		    const char *name);

/* Make the body a form with the source's parameters for STS. */
void aws_client_add_sts_form(struct aws_client *client);

/* Read the source's token file into @client->token. The token rotates, so do this for each fetch.
 */
int aws_client_read_token_file(struct aws_client *client);

/*
 * Free @client. If @ret is 0, first parse the keys in the last reply into *@out.
 * Return: @ret, or the error from parsing.
 */
int aws_client_finish(struct aws_client *client, int ret, struct aws_keys **out);

/* Trim @text in place. Return: its one line, or NULL if it is empty or has control characters. */
const char *aws_single_line(struct strbuf *text);
