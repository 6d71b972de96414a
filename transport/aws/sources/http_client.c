/* Asking a server for keys: STS, a container's agent, or instance metadata. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "aws/fetch.h"
#include "base/clock.h"
#include "http/blocking_request.h"
#include "transport/xml.h"

#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"
#define CODE_SIZE 48
#define SKEW_ALLOWED 300 /* seconds, by the strictest servers */

/* The requests of one fetch. */
struct visit {
	const struct aws_fetch *fetch;
	const struct aws_source *source;
	struct fields headers;
	struct strbuf form;
	struct strbuf token; /* the secret that the server is shown */
	struct http_blocking_request errand;
};

/* A server's message may repeat a secret in any encoding, so only a plain code is passed on. */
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

/* AWS's STS has the same code for a stale signature as for a wrong secret. */
static bool clocks_differ(const struct http_reply *reply)
{
	const char *text = fields_get(&reply->headers, "date");
	time_t date;

	return text && date_parse(DATE_HTTP, text, &date) == 0 &&
	       imaxabs(date - time(NULL)) > SKEW_ALLOWED;
}

static void advise(const struct visit *visit, const char *code, struct strbuf *out)
{
	const struct aws_source *source = visit->source, *base = source->base;

	if (base && *code && clocks_differ(&visit->errand.http.reply))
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

static int explain(struct visit *visit)
{
	const struct http_reply *reply = &visit->errand.http.reply;
	const struct aws_source *source = visit->source;
	struct strbuf text = { 0 };
	char code[CODE_SIZE] = "";

	xml_parse_reply(strbuf_str(&reply->body), reply->body.len, on_error_element, code);
	if (visit->token.len && strstr(code, visit->token.data))
		*code = '\0';
	if (reply->error)
		strbuf_printf(&text, "%s (", reply->err.msg);
	else
		strbuf_printf(&text, "HTTP %ld%s%s (", reply->status, *code ? " " : "", code);
	if (source->kind == AWS_INSTANCE || !http_advise(reply, source->url_from, &text))
		advise(visit, code, &text);
	err_format(visit->fetch->err, "%s)", strbuf_str(&text));
	strbuf_free(&text);
	return reply->error ?: -EACCES;
}

/* @path and @name are joined. On success the body is the reply's. */
static int ask(struct visit *visit, const char *method, const char *path, const char *name)
{
	const struct aws_source *source = visit->source;
	struct http_call *http = &visit->errand.http;
	struct strbuf url = { 0 };
	int ret;

	strbuf_printf(&url, "%s%s", source->origin, path);
	uri_encode(&url, name);
	http->method = method;
	http->url = url.data;
	http->headers = &visit->headers;
	http->body = visit->form.data;
	http->body_len = visit->form.len;
	http->direct = source->kind == AWS_CONTAINER || source->kind == AWS_INSTANCE;
	if (url.failed || visit->form.failed || visit->headers.failed || visit->token.failed) {
		ret = err_nomem(visit->fetch->err);
	} else {
		http_send_blocking(visit->fetch->http, &visit->errand, visit->fetch->deadline);
		ret = http_succeeded(&http->reply) ? 0 : explain(visit);
	}
	strbuf_free(&url);
	return ret;
}

/* The one word or line that @text holds. */
static const char *line_in(struct strbuf *text)
{
	const char *line = text->data ? aws_trim(text->data) : "";

	return aws_is_text(line, true) ? line : NULL;
}

/* It is read for every fetch, as it rotates. */
static int read_token(struct visit *visit)
{
	struct strbuf text = { 0 };
	int ret = aws_read_file(visit->source->path, &text, visit->fetch->err);
	const char *token = ret ? NULL : line_in(&text);
	struct err why = *visit->fetch->err;

	if (token)
		strbuf_puts(&visit->token, token);
	else if (ret)
		err_format(visit->fetch->err, "%s; check the name of the token's file", why.msg);
	else
		ret = err_set(visit->fetch->err, -EINVAL, "%s must hold a token, on one line",
			      visit->source->path);
	strbuf_free(&text);
	return ret;
}

/* End the visit, and unless it has failed with @ret, read the keys in its last reply. */
static int conclude(struct visit *visit, int ret, struct aws_keys **out)
{
	const struct strbuf *body = &visit->errand.http.reply.body;
	const struct aws_source *source = visit->source;
	struct err *err = visit->fetch->err, what;

	if (!ret) {
		ret = source->region ? aws_keys_from_xml(body, out, &what)
				     : aws_keys_from_json(body, out, &what);
		if (ret)
			err_format(err, "it answered with %s (check %s)", what.msg,
				   source->url_from);
	}
	http_call_reset(&visit->errand.http);
	strbuf_free(&visit->token);
	strbuf_free(&visit->form);
	fields_free(&visit->headers);
	return ret ? err_wrap(err, ret, "no keys from %s at %s", source->name, source->origin) : 0;
}

static int sign(struct visit *visit, const struct aws_keys *keys)
{
	static const struct fields no_query;
	const struct aws_source *source = visit->source;
	char date[DATE_SIZE], hash[SIGV4_HEX_SIZE];
	struct sigv4_request request = {
		.scope = { .time = date, .region = source->region, .service = "sts" },
		.method = "POST",
		.path = source->target,
		.query = &no_query,
		.headers = &visit->headers,
		.payload_hash = hash,
	};

	date_format(DATE_AMZ, time(NULL), date);
	fields_add(&visit->headers, "host", strrchr(source->origin, '/') + 1);
	fields_add(&visit->headers, "x-amz-date", date);
	strbuf_puts(&visit->token, keys->token ?: "");
	if (sigv4_hash(strbuf_str(&visit->form), visit->form.len, hash) ||
	    aws_keys_sign(keys, &request, &visit->headers))
		return err_nomem(visit->fetch->err);
	return 0;
}

static int show_web_identity(struct visit *visit)
{
	int ret = read_token(visit);

	strbuf_puts(&visit->form, "&WebIdentityToken=");
	uri_encode(&visit->form, strbuf_str(&visit->token));
	return ret;
}

int aws_fetch_from_sts(const struct aws_fetch *fetch, const struct aws_source *source,
		       struct aws_keys **out)
{
	struct visit visit = { .fetch = fetch, .source = source };
	struct aws_keys *base = NULL;
	int ret = source->base ? aws_fetch(fetch, source->base, &base) : 0;

	if (ret)
		return ret;
	fields_add(&visit.headers, "content-type", "application/x-www-form-urlencoded");
	sigv4_query(&visit.form, &source->words);
	ret = base ? sign(&visit, base) : show_web_identity(&visit);
	aws_keys_put(base);
	return conclude(&visit, ret ?: ask(&visit, "POST", source->target, ""), out);
}

int aws_fetch_from_container(const struct aws_fetch *fetch, const struct aws_source *source,
			     struct aws_keys **out)
{
	struct visit visit = { .fetch = fetch, .source = source };
	int ret = source->path ? read_token(&visit) : 0;

	if (source->token)
		strbuf_puts(&visit.token, source->token);
	if (visit.token.len)
		fields_add(&visit.headers, "authorization", visit.token.data);
	return conclude(&visit, ret ?: ask(&visit, "GET", source->target, ""), out);
}

/* *@out lasts until the next request has its URL and headers. */
static int ask_for_line(struct visit *visit, const char *method, const char *path, const char **out)
{
	int ret = ask(visit, method, path, "");

	if (ret)
		return ret;
	*out = line_in(&visit->errand.http.reply.body);
	return *out ? 0
		    : err_set(visit->fetch->err, -EBADMSG,
			      "%s gave no single line (check that the instance has a role)", path);
}

int aws_fetch_from_instance(const struct aws_fetch *fetch, const struct aws_source *source,
			    struct aws_keys **out)
{
	struct visit visit = { .fetch = fetch, .source = source };
	const char *token = NULL, *role = NULL;
	int ret;

	fields_add(&visit.headers, "x-aws-ec2-metadata-token-ttl-seconds", "300");
	ret = ask_for_line(&visit, "PUT", "/latest/api/token", &token);
	if (ret)
		return conclude(&visit, ret, out);
	strbuf_puts(&visit.token, token);
	fields_free(&visit.headers);
	fields_add(&visit.headers, "x-aws-ec2-metadata-token", token);
	ret = ask_for_line(&visit, "GET", ROLES_PATH, &role);
	return conclude(&visit, ret ?: ask(&visit, "GET", ROLES_PATH, role), out);
}
