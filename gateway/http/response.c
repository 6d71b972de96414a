#include "http/response.h"

#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define READ_SIZE (128 * KIB)

int connection_socket(struct MHD_Connection *conn)
{
	return MHD_get_connection_info(conn, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static gnutls_session_t tls_of(struct MHD_Connection *conn)
{
	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(conn, MHD_CONNECTION_INFO_GNUTLS_SESSION);

	return info ? info->tls_session : NULL;
}

static struct MHD_Response *from_file(const struct body_reader *content)
{
	int fd = fcntl(content->fd, F_DUPFD_CLOEXEC, 0); /* libmicrohttpd closes it */
	struct MHD_Response *response;

	if (fd < 0)
		return NULL;
	response = MHD_create_response_from_fd_at_offset64(content->range.len, fd,
							   content->range.first);
	if (!response)
		close(fd);
	return response;
}

static ssize_t read_content(void *cls, uint64_t position, char *buf, size_t room)
{
	struct client_request *req = cls;
	struct body_reader *content = req->reply.content;
	struct s3_error error;
	ssize_t len = content->ops->read_some(content, buf,
					      MIN(room, content->range.len - position), &error);

	if (len >= 0)
		return len ?: MHD_CONTENT_READER_END_OF_STREAM;
	log_warn("cutting off the reply for %s: %s", req->path, error.message.msg);
	return MHD_CONTENT_READER_END_WITH_ERROR;
}

static struct MHD_Response *with_body(struct MHD_Connection *conn, struct client_request *req)
{
	const struct client_reply *reply = &req->reply;
	uint64_t len = reply->content ? reply->content->range.len : 0;

	if (!len)
		return MHD_create_response_from_buffer(reply->document.len, reply->document.data,
						       MHD_RESPMEM_MUST_COPY);
	if (!tls_of(conn) && reply->content->fd >= 0)
		return from_file(reply->content);
	/*
	 * Use a callback, even for a file. Over TLS libmicrohttpd cannot use sendfile(), and it
	 * would then send a file only 4 KiB at a time.
	 */
	return MHD_create_response_from_callback(len == SIZE_UNKNOWN ? MHD_SIZE_UNKNOWN : len,
						 MIN(len, READ_SIZE), read_content, req, NULL);
}

enum MHD_Result response_queue(struct MHD_Connection *conn, struct client_request *req)
{
	struct MHD_Response *response = with_body(conn, req);
	enum MHD_Result ok = MHD_YES;

	if (!response)
		return MHD_NO;
	/*
	 * A reply to HEAD has no body, but if its length is unknown, libmicrohttpd 0.9.75 would
	 * still send a terminating chunk. Forcing HTTP/1.0, which has no chunked encoding, prevents
	 * that.
	 */
	if (req->reply.content && req->reply.content->range.len == SIZE_UNKNOWN &&
	    strcmp(req->method, "HEAD") == 0)
		ok = MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
	for (size_t i = 0; i < req->reply.headers.count && ok; i++) {
		const struct field *header = &req->reply.headers.items[i];

		/* libmicrohttpd refuses an empty value, but clients read a space as empty. */
		ok = MHD_add_response_header(response, header->name,
					     *header->value ? header->value : " ");
	}
	if (ok)
		ok = MHD_queue_response(conn, req->reply.status, response);
	MHD_destroy_response(response);
	return ok;
}

void response_send_early_error(struct MHD_Connection *conn, const struct client_reply *reply)
{
	gnutls_session_t tls = tls_of(conn);
	struct strbuf text = { 0 };

	strbuf_printf(&text, "HTTP/1.1 %u %s\r\nConnection: close\r\n", reply->status,
		      MHD_get_reason_phrase_for(reply->status));
	for (size_t i = 0; i < reply->headers.count; i++)
		strbuf_printf(&text, "%s: %s\r\n", reply->headers.items[i].name,
			      reply->headers.items[i].value);
	strbuf_printf(&text, "Content-Length: %zu\r\n\r\n", reply->document.len);
	strbuf_add(&text, strbuf_str(&reply->document), reply->document.len);
	if (!text.failed && !tls)
		send(connection_socket(conn), text.data, text.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	else if (!text.failed && gnutls_record_send(tls, text.data, text.len) > 0)
		gnutls_bye(tls, GNUTLS_SHUT_WR);
	shutdown(connection_socket(conn), SHUT_WR);
	strbuf_free(&text);
}
