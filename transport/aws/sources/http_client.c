#include "http_client.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "aws/config/text_file.h"
#include "aws/keys/rejection.h"
#include "base/clock.h"
#include "http/error_advice.h"
#include "transport/xml.h"

#define CODE_SIZE 48
#define SKEW_ALLOWED 300 /* the clock skew, in seconds, that the strictest servers allow */

/*
 * Copy the error code from an XML reply. The server's message could repeat a secret in any
 * encoding, so only a short, purely alphabetic code is ever shown to the user.
 */
static int on_error_element(void *code, const char *path, char *text)
{
	const char *name = strstr(path, "Error/Code");

	if (!name || strcmp(name, "Error/Code") != 0 || strlen(text) >= CODE_SIZE)
		return 0;
	for (const char *p = text; *p; p++)
		if (!isalpha((unsigned char)*p))
			return 0;
	snprintf(code, CODE_SIZE, "%s", text);
	return 0;
}

/*
 * STS returns the same error code for a wrong clock as for a wrong secret. To tell them apart,
 * compare the reply's Date header with our clock.
 */
static bool clocks_differ(const struct http_reply *reply)
{
	const char *text = fields_get(&reply->headers, "date");
	time_t date;

	return text && date_parse(DATE_HTTP, text, &date) == 0 &&
	       imaxabs(date - time(NULL)) > SKEW_ALLOWED;
}

static void add_advice(const struct aws_client *client, const char *code, struct strbuf *out)
{
	const struct aws_source *source = client->source, *base = source->base;

	if (base && *code && clocks_differ(&client->request.http.reply))
		strbuf_puts(out, "check this host's clock, which is far from that of STS");
	else if (base && aws_blame_of(code))
		aws_advise(base, aws_blame_of(code), out);
	else if (source->kind == AWS_CONTAINER)
		strbuf_printf(out, "check %s and its authorization token", source->url_from);
	else if (source->kind == AWS_INSTANCE)
		strbuf_puts(out, "check that this is an EC2 instance with a role, and that IMDSv2 "
				 "reaches this far");
	else if (!*code)
		strbuf_printf(out, "check %s, and that STS is there", source->url_from);
	else if (base)
		strbuf_printf(out, "check the role's settings, and that it trusts the keys from %s",
			      base->name);
	else
		strbuf_printf(out, "check the role's settings, and that it trusts the token in %s",
			      source->path);
}

static int explain_failure(struct aws_client *client)
{
	const struct http_reply *reply = &client->request.http.reply;
	const struct aws_source *source = client->source;
	struct strbuf text = { 0 };
	char code[CODE_SIZE] = "";

	xml_parse_reply(strbuf_str(&reply->body), reply->body.len, on_error_element, code);
	if (client->token.len && strstr(code, client->token.data))
		*code = '\0';
	if (reply->error)
		strbuf_printf(&text, "%s (", reply->err.msg);
	else
		strbuf_printf(&text, "HTTP %ld%s%s (", reply->status, *code ? " " : "", code);
	if (source->kind == AWS_INSTANCE || !http_advise(reply, source->url_from, &text))
		add_advice(client, code, &text);
	err_format(client->fetch->err, "%s)", strbuf_str(&text));
	strbuf_free(&text);
	return reply->error ?: -EACCES;
}

int aws_client_send(struct aws_client *client, const char *method, const char *path,
		    const char *name)
{
	const struct aws_source *source = client->source;
	struct http_call *http = &client->request.http;
	struct strbuf url = { 0 };
	int ret;

	strbuf_printf(&url, "%s%s", source->origin, path);
	uri_encode(&url, name);
	http->method = method;
	http->url = url.data;
	http->headers = &client->headers;
	http->body = client->form.data;
	http->body_len = client->form.len;
	http->direct = source->kind == AWS_CONTAINER || source->kind == AWS_INSTANCE;
	if (url.failed || client->form.failed || client->headers.failed || client->token.failed) {
		ret = err_nomem(client->fetch->err);
	} else {
		http_send_blocking(client->fetch->http, &client->request, client->fetch->deadline);
		ret = http_succeeded(&http->reply) ? 0 : explain_failure(client);
	}
	strbuf_free(&url);
	return ret;
}

void aws_client_add_sts_form(struct aws_client *client)
{
	fields_add(&client->headers, "content-type", "application/x-www-form-urlencoded");
	sigv4_query(&client->form, &client->source->words);
}

const char *aws_single_line(struct strbuf *text)
{
	const char *line = text->data ? aws_trim(text->data) : "";

	return aws_is_text(line, true) ? line : NULL;
}

int aws_client_read_token_file(struct aws_client *client)
{
	struct strbuf text = { 0 };
	int ret = aws_read_file(client->source->path, &text, client->fetch->err);
	const char *token = ret ? NULL : aws_single_line(&text);
	struct err why = *client->fetch->err;

	if (token)
		strbuf_puts(&client->token, token);
	else if (ret)
		err_format(client->fetch->err, "%s; check the name of the token's file", why.msg);
	else
		ret = err_set(client->fetch->err, -EINVAL, "%s must hold a token, on one line",
			      client->source->path);
	strbuf_free(&text);
	return ret;
}

int aws_client_finish(struct aws_client *client, int ret, struct aws_keys **out)
{
	const struct strbuf *body = &client->request.http.reply.body;
	const struct aws_source *source = client->source;
	bool is_sts = source->kind == AWS_ROLE || source->kind == AWS_WEB_IDENTITY;
	struct err *err = client->fetch->err, what;

	if (!ret) {
		ret = is_sts ? aws_keys_from_xml(body, out, &what)
			     : aws_keys_from_json(body, out, &what);
		if (ret)
			err_format(err, "it answered with %s (check %s)", what.msg,
				   source->url_from);
	}
	http_call_reset(&client->request.http);
	strbuf_free(&client->token);
	strbuf_free(&client->form);
	fields_free(&client->headers);
	return ret ? err_wrap(err, ret, "no keys from %s at %s", source->name, source->origin) : 0;
}
