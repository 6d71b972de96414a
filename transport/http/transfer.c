#include "transfer.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "config.h"

int http_transfer_fail(struct http_call *call, int error, bool permanent, const char *why)
{
	if (!call->reply.error) {
		call->reply.error = err_set(&call->reply.err, error, "%s", why);
		call->reply.permanent = permanent;
	}
	return call->reply.error;
}

static size_t on_header(char *line, size_t size, size_t len, void *arg)
{
	struct http_call *call = arg;
	const char *colon = memchr(line, ':', len), *value, *end = line + len;

	call->transfer.last_moved = clock_now();
	call->transfer.header_bytes += len;
	if (call->transfer.header_bytes > HTTP_HEADERS_MAX) {
		http_transfer_fail(call, -EIO, true, "the reply's headers are too long");
		return 0;
	}
	call->transfer.headers_complete = len && (*line == '\r' || *line == '\n');
	if (len >= 5 && memcmp(line, "HTTP/", 5) == 0) {
		/* A new status line: drop the headers of a 1xx reply or of a proxy's CONNECT. */
		fields_free(&call->reply.headers);
		return len;
	}
	if (!colon)
		return len;
	for (value = colon + 1; value < end && isspace((unsigned char)*value);)
		value++;
	while (end > value && isspace((unsigned char)end[-1]))
		end--;
	fields_addn(&call->reply.headers, line, colon - line, value, end - value);
	return len;
}

static size_t on_body(char *data, size_t size, size_t len, void *arg)
{
	struct http_call *call = arg;
	struct http_reply *reply = &call->reply;
	bool to_sink;

	call->transfer.last_moved = clock_now();
	curl_easy_getinfo(call->transfer.easy, CURLINFO_RESPONSE_CODE, &reply->status);
	to_sink = call->sink && http_succeeded(reply);
	if (len >
	    (to_sink ? call->sink_len - reply->sink_used : HTTP_REPLY_MAX - reply->body.len)) {
		reply->overflowed = to_sink;
		http_transfer_fail(call, -EIO, !to_sink,
				   to_sink ? "the reply is longer than was asked for"
					   : "the reply's body is too long");
		return 0;
	}
	if (to_sink) {
		memcpy((char *)call->sink + reply->sink_used, data, len);
		reply->sink_used += len;
	} else {
		strbuf_add(&reply->body, data, len);
	}
	return len;
}

int http_read_file(int fd, void *buf, size_t len, uint64_t offset, struct err *err)
{
	for (size_t done = 0; done < len;) {
		ssize_t got = pread(fd, (char *)buf + done, len - done, offset + done);

		if (got > 0)
			done += got;
		else if (!got)
			return err_set(err, -EIO,
				       "the local file that holds the data is too short");
		else if (errno != EINTR)
			return err_set(err, -EIO,
				       "cannot read the local file that holds the data: %s",
				       strerror(errno));
	}
	return 0;
}

static size_t on_send(char *out, size_t size, size_t count, void *arg)
{
	struct http_call *call = arg;
	struct http_transfer *transfer = &call->transfer;
	size_t len = MIN(size * count, call->body_len - transfer->body_sent);
	struct err err;

	if (call->body) {
		memcpy(out, (const char *)call->body + transfer->body_sent, len);
	} else if (http_read_file(call->body_fd, out, len, call->body_offset + transfer->body_sent,
				  &err)) {
		http_transfer_fail(call, -EIO, true, err.msg);
		return CURL_READFUNC_ABORT;
	}
	transfer->last_moved = clock_now();
	transfer->body_sent += len;
	return len;
}

/*
 * When a reused connection dies, libcurl silently sends the request again on a new one, although
 * the first copy may still be carried out. Our callers must know that the first copy's outcome is
 * unknown, so we abort the resend and fail the call. libcurl before 7.80 has no hook for that, so
 * with it we never reuse a connection.
 */
#if CURL_AT_LEAST_VERSION(7, 80, 0)
static int on_request(void *arg, char *peer_ip, char *local_ip, int peer_port, int local_port)
{
	struct http_call *call = arg;

	if (call->reply.sent) {
		http_transfer_fail(call, -EIO, false, "the connection was lost before the reply");
		return CURL_PREREQFUNC_ABORT;
	}
	call->reply.sent = true;
	return CURL_PREREQFUNC_OK;
}

static void forbid_resend(struct http_call *call)
{
	curl_easy_setopt(call->transfer.easy, CURLOPT_PREREQFUNCTION, on_request);
	curl_easy_setopt(call->transfer.easy, CURLOPT_PREREQDATA, call);
}
#else
static void forbid_resend(struct http_call *call)
{
	curl_easy_setopt(call->transfer.easy, CURLOPT_FRESH_CONNECT, 1L);
	curl_easy_setopt(call->transfer.easy, CURLOPT_FORBID_REUSE, 1L);
	call->reply.sent = true;
}
#endif

static int add_header_line(struct http_call *call, const char *name, const char *value)
{
	struct strbuf line = { 0 };
	struct curl_slist *lines = NULL;

	if (value && (strpbrk(name, "\r\n:") || strpbrk(value, "\r\n")))
		return http_transfer_fail(call, -EINVAL, true, "a header would hold a line break");
	/*
	 * For libcurl, "name:" suppresses one of its default headers, and "name;" sends a header
	 * with an empty value.
	 */
	if (value && *value)
		strbuf_printf(&line, "%s: %s", name, value);
	else
		strbuf_printf(&line, "%s%c", name, value ? ';' : ':');
	if (!strbuf_error(&line))
		lines = curl_slist_append(call->transfer.header_lines, line.data);
	strbuf_free(&line);
	if (!lines)
		return http_transfer_fail(call, -ENOMEM, true, "out of memory");
	call->transfer.header_lines = lines;
	return 0;
}

static int set_headers(struct http_call *call)
{
	const struct fields *headers = call->headers;
	int ret = add_header_line(call, "Expect", NULL);

	for (size_t i = 0; i < headers->count && !ret; i++)
		ret = add_header_line(call, headers->items[i].name, headers->items[i].value);
	curl_easy_setopt(call->transfer.easy, CURLOPT_HTTPHEADER, call->transfer.header_lines);
	return ret;
}

/*
 * The size of libcurl's buffer for a transfer of @len bytes. It is about a sixteenth of @len. The
 * data in flight is bounded by the mount's memory pool, so this bounds the total size of libcurl's
 * buffers too.
 */
static long buffer_size(size_t len)
{
	return MIN(MAX((long)len / 16, CURL_MAX_WRITE_SIZE), BULK_BUFFER_SIZE);
}

static CURLcode set_method(struct http_call *call)
{
	CURL *easy = call->transfer.easy;

	if (strcmp(call->method, "HEAD") == 0)
		curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
	if (strcmp(call->method, "PUT") == 0 || strcmp(call->method, "POST") == 0) {
		curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
		curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->body_len);
		curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
		curl_easy_setopt(easy, CURLOPT_READDATA, call);
	}
	if (call->body)
		curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, buffer_size(call->body_len));
	/* With a token, the data comes in the body only if the server declines the token. */
	if (call->sink && !call->has_token)
		curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, buffer_size(call->sink_len));
	return curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
}

/*
 * Connect to @call->address if it is set. The URL still gives the Host header, the port, and the
 * name that the certificate must have.
 */
static bool set_address(struct http_call *call)
{
	struct http_transfer *transfer = &call->transfer;
	bool is_ipv6 = call->address.sa.sa_family == AF_INET6;
	char ip[INET6_ADDRSTRLEN], rule[sizeof(ip) + sizeof("::[]:")];

	curl_easy_setopt(transfer->easy, CURLOPT_CONNECTTIMEOUT_MS,
			 (long)(call->connect_timeout / MSEC));
	if (!call->address.sa.sa_family)
		return true;
	net_addr_format(&call->address, ip);
	snprintf(rule, sizeof(rule), "::%s%s%s:", is_ipv6 ? "[" : "", ip, is_ipv6 ? "]" : "");
	transfer->connect_to = curl_slist_append(NULL, rule);
	return transfer->connect_to && curl_easy_setopt(transfer->easy, CURLOPT_CONNECT_TO,
							transfer->connect_to) == CURLE_OK;
}

int http_transfer_begin(struct http_call *call, const char *ca_bundle)
{
	CURL *easy = curl_easy_init();

	call->transfer = (struct http_transfer){ .easy = easy, .last_moved = clock_now() };
	call->reply.began = true;
	call->reply.queued_for = call->transfer.last_moved - call->not_before;
	if (!easy || set_method(call) || !set_address(call) ||
	    curl_easy_setopt(easy, CURLOPT_URL, call->url) ||
	    curl_easy_setopt(easy, CURLOPT_USERAGENT, "s3rdmafs/" S3RDMAFS_VERSION) ||
	    (ca_bundle && curl_easy_setopt(easy, CURLOPT_CAINFO, ca_bundle)) ||
	    (call->direct && curl_easy_setopt(easy, CURLOPT_NOPROXY, "*")))
		return http_transfer_fail(call, -ENOMEM, true, "out of memory");
	curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->transfer.detail);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* never wait for a stuck name lookup */
#endif
	/* HTTP/2 would squeeze parallel transfers into one TCP connection. */
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
	forbid_resend(call);
	return set_headers(call);
}

static bool is_permanent(CURLcode code)
{
	switch (code) {
	case CURLE_UNSUPPORTED_PROTOCOL:
	case CURLE_URL_MALFORMAT:
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return true;
	default:
		return false;
	}
}

/*
 * Whether @code shows that the request was never sent. This is needed only with libcurl before
 * 7.80, which has no hook to tell us. With those versions every request has a new connection, so a
 * failure to connect is proof.
 */
static bool is_before_sending(CURLcode code)
{
	return !CURL_AT_LEAST_VERSION(7, 80, 0) &&
	       (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT ||
		code == CURLE_SSL_CONNECT_ERROR || code == CURLE_PEER_FAILED_VERIFICATION);
}

static void get_address(CURL *easy, CURLINFO which, long port, union net_addr *out)
{
	char *text = NULL;

	if (curl_easy_getinfo(easy, which, &text) == CURLE_OK && text)
		net_addr_parse(text, port, out);
}

void http_transfer_note(struct http_call *call)
{
	CURL *easy = call->transfer.easy;
	long port = 0;

	curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &call->reply.status);
	curl_easy_getinfo(easy, CURLINFO_PRIMARY_PORT, &port);
	get_address(easy, CURLINFO_LOCAL_IP, 0, &call->reply.local);
	get_address(easy, CURLINFO_PRIMARY_IP, port, &call->reply.peer);
}

void http_transfer_end(struct http_call *call, CURLcode code)
{
	struct http_transfer *transfer = &call->transfer;
	struct http_reply *reply = &call->reply;

	reply->code = code;
	reply->sent &= !is_before_sending(code);
	if (code != CURLE_OK)
		http_transfer_fail(call, -EIO, is_permanent(code),
				   *transfer->detail ? transfer->detail : curl_easy_strerror(code));
	if (fields_error(&reply->headers) || strbuf_error(&reply->body))
		http_transfer_fail(call, -ENOMEM, false, "out of memory");
	if (transfer->easy) {
		reply->moving_for = transfer->last_moved - call->not_before;
		http_transfer_note(call);
		curl_easy_cleanup(transfer->easy);
	}
	curl_slist_free_all(transfer->header_lines);
	curl_slist_free_all(transfer->connect_to);
	*transfer = (struct http_transfer){ 0 };
}

void http_call_reset(struct http_call *call)
{
	fields_free(&call->reply.headers);
	strbuf_free(&call->reply.body);
	call->reply = (struct http_reply){ 0 };
}
