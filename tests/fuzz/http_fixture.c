#include "http_fixture.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/workq.h"
#include "http/transfer.h"

int __wrap_http_engine_create(const char *ca_bundle, uint64_t mem, struct http_engine **out);
void __wrap_http_submit(struct http_engine *engine, struct http_call *call);
void __wrap_workq_add(struct workq *queue, struct work *work);
int64_t __wrap_clock_now(void);
CURLcode __wrap_curl_easy_setopt(CURL *easy, CURLoption option, ...);
CURLcode __wrap_curl_easy_getinfo(CURL *easy, CURLINFO which, ...);

static curl_write_callback on_header, on_body;
static struct input script;
static struct fixture_reply last;
static int64_t now;

int __wrap_http_engine_create(const char *ca_bundle, uint64_t mem, struct http_engine **out)
{
	*out = NULL;
	return 0;
}

void __wrap_workq_add(struct workq *queue, struct work *work)
{
	work->run(work);
}

int64_t __wrap_clock_now(void)
{
	return now;
}

CURLcode __wrap_curl_easy_setopt(CURL *easy, CURLoption option, ...)
{
	va_list args;

	va_start(args, option);
	if (option == CURLOPT_HEADERFUNCTION)
		on_header = va_arg(args, curl_write_callback);
	if (option == CURLOPT_WRITEFUNCTION)
		on_body = va_arg(args, curl_write_callback);
	va_end(args);
	return CURLE_OK;
}

CURLcode __wrap_curl_easy_getinfo(CURL *easy, CURLINFO which, ...)
{
	va_list args;

	if (which != CURLINFO_RESPONSE_CODE)
		return CURLE_UNKNOWN_OPTION;
	va_start(args, which);
	*va_arg(args, long *) = last.status;
	va_end(args);
	return CURLE_OK;
}

/* Pass @bytes to @callback in a buffer of their exact size, so that any overread is reported. */
static bool deliver(curl_write_callback callback, struct http_call *call, struct input bytes)
{
	char *copy = malloc(bytes.len ?: 1);
	size_t taken;

	require(copy);
	taken = callback(memcpy(copy, bytes.data, bytes.len), 1, bytes.len, call);
	free(copy);
	return taken == bytes.len;
}

/* Feed @reply to the call. Like libcurl, refuse a header with a NUL, and a status below 200. */
static CURLcode answer(struct http_call *call, struct input reply)
{
	char *first = take_line(&reply);
	bool lost = strstr(first, "lost"), fine;

	last.status = strtol(first, NULL, 10);
	free(first);
	call->reply.sent = true;
	if (last.status < 200 || last.status > 999) {
		last.status = 0;
		return CURLE_WEIRD_SERVER_REPLY;
	}
	fine = deliver(on_header, call, input_of("HTTP/1.1\r\n"));
	for (struct input line; fine && (line = take_until(&reply, "\n")).len;)
		fine = !memchr(line.data, '\0', line.len) && deliver(on_header, call, line);
	if (!same_text(call->method, "HEAD"))
		last.body = reply;
	for (struct input rest = last.body; fine && rest.len;)
		fine = deliver(on_body, call, take_bytes(&rest, 1 + reply.len / 2));
	return !fine ? CURLE_WRITE_ERROR : lost ? CURLE_PARTIAL_FILE : CURLE_OK;
}

static void forget_last(void)
{
	fields_free(&last.headers);
	last = (struct fixture_reply){ .body = input_of("") };
}

void __wrap_http_submit(struct http_engine *engine, struct http_call *call)
{
	CURLcode code = CURLE_OK;

	/* No reply may redirect a later request to another host, or inject a line break into it. */
	require(skip_prefix(call->url, FIXTURE_ENDPOINT "/") && !strpbrk(call->url, " \r\n#"));
	for (size_t i = 0; i < call->headers->count; i++)
		require(!strpbrk(call->headers->items[i].value, "\r\n"));
	now = MAX(now, call->not_before);
	forget_last();
	if (!script.len)
		http_transfer_fail(call, -EIO, true, "the script has run out");
	else if (!http_transfer_begin(call, NULL))
		code = answer(call, take_until(&script, "\n---\n"));
	http_transfer_end(call, code);
	if (call->reply.error)
		last.status = 0;
	fields_copy(&last.headers, &call->reply.headers);
	call->done(call);
}

void fixture_set_replies(struct input replies)
{
	script = replies;
	now = MAX(now, SEC);
}

const struct fixture_reply *fixture_last_reply(void)
{
	return &last;
}

void fixture_reset(void)
{
	forget_last();
	now = 0;
}
