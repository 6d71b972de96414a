/*
 * http_client.h: code shared by the credentials sources that fetch keys over HTTP. It sends
 * requests, explains failures without revealing a secret, and parses the keys in the reply.
 */
#pragma once

#include "http/blocking_request.h"
#include "sources.h"

/*
 * The state of one fetch. Set @fetch and @source, and zero the rest. Call aws_client_finish() at
 * the end.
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
 * Send a request to the source's server. The URL's path is @path with the percent-encoded @name
 * appended. On success the reply is in @client->request.http.reply.
 */
int aws_client_send(struct aws_client *client, const char *method, const char *path,
		    const char *name);

/* Set the request's body to the source's STS parameters, encoded as a form. */
void aws_client_add_sts_form(struct aws_client *client);

/*
 * Read the source's token file into @client->token. Tokens are rotated, so every fetch must read
 * the file again.
 */
int aws_client_read_token_file(struct aws_client *client);

/*
 * Free @client. If @ret is 0, first parse the keys in the last reply into *@out.
 * Return: @ret, or the error from parsing.
 */
int aws_client_finish(struct aws_client *client, int ret, struct aws_keys **out);

/* Trim @text in place. Return: its one line, or NULL if it is empty or has control characters. */
const char *aws_single_line(struct strbuf *text);
