#include "server.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/thread.h"

#define DRAIN_TIME (30 * SEC)
#define CONNECTION_MEMORY (256 * KIB)
#define DISCARD_MAX (4 * MIB) /* of a refused body, to keep the connection */

/* libmicrohttpd 0.9.75 spins for the last second of its time-out, so let the janitor be first. */
#define IDLE_MARGIN 2

struct exchange {
	struct request req;
	bool begun;
	bool refused; /* the reply has gone out ahead of the end of the body */

	/* Under the server's lock. */
	int sending; /* the socket, while an object's bytes go out on it; else -1 */
	struct exchange *prev, *next;
};

struct server {
	const struct service *service;
	struct MHD_Daemon *daemon;
	struct clients clients;
	pthread_t janitor;

	pthread_mutex_t lock;
	pthread_cond_t drained, janitor_wanted;
	struct exchange *exchanges;
	bool had_request; /* since the janitor's last round */
	bool janitor_asleep, draining, stopped;
};

static int socket_of(struct MHD_Connection *conn)
{
	return MHD_get_connection_info(conn, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static struct client *client_of(struct MHD_Connection *conn)
{
	return MHD_get_connection_info(conn, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* After setting a deadline that the janitor may be sleeping past. */
static void wake_janitor(struct server *server)
{
	LOCK_GUARD(&server->lock);

	server->had_request = true;
	if (server->janitor_asleep)
		pthread_cond_signal(&server->janitor_wanted);
}

static enum MHD_Result on_accept(void *cls, const struct sockaddr *peer, socklen_t len)
{
	struct server *server = cls;

	return clients_have_room(&server->clients, peer) ? MHD_YES : MHD_NO;
}

/* The socket is open from before the first call until after the second. */
static void on_connection(void *cls, struct MHD_Connection *conn, void **client,
			  enum MHD_ConnectionNotificationCode event)
{
	struct server *server = cls;

	if (event == MHD_CONNECTION_NOTIFY_STARTED) {
		const union MHD_ConnectionInfo *info =
			MHD_get_connection_info(conn, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
		const struct sockaddr *peer = info->client_addr;

		*client = clients_add(&server->clients, socket_of(conn), peer);
		if (!*client)
			shutdown(socket_of(conn), SHUT_RDWR);
		wake_janitor(server);
	} else if (*client) {
		clients_remove(*client);
	}
}

/* The only hook that sees the target before libmicrohttpd decodes it. */
static void *on_target(void *cls, const char *target, struct MHD_Connection *conn)
{
	struct exchange *exchange = calloc(1, sizeof(*exchange));
	struct server *server = cls;

	if (!exchange || !client_of(conn) ||
	    request_init(&exchange->req, server->service, target)) {
		free(exchange);
		return NULL;
	}
	exchange->sending = -1;
	client_await_headers(client_of(conn));
	wake_janitor(server);
	return exchange;
}

static enum MHD_Result on_header(void *req, enum MHD_ValueKind kind, const char *name,
				 const char *value)
{
	request_add_header(req, name, value ?: "");
	return MHD_YES;
}

static void enlist(struct server *server, struct exchange *exchange)
{
	LOCK_GUARD(&server->lock);

	exchange->begun = true;
	DL_APPEND(server->exchanges, exchange);
	if (server->janitor_asleep)
		pthread_cond_signal(&server->janitor_wanted);
	if (server->draining)
		fault_format(&exchange->req.fault, FAULT_SLOW_DOWN, "the gateway is stopping");
}

static void on_completed(void *cls, struct MHD_Connection *conn, void **context,
			 enum MHD_RequestTerminationCode how)
{
	struct exchange *exchange = *context;
	struct server *server = cls;

	if (!exchange)
		return;
	client_await_request(client_of(conn));
	if (exchange->begun) {
		LOCK_GUARD(&server->lock);

		DL_DELETE(server->exchanges, exchange);
		server->had_request = true;
		if (!server->exchanges)
			pthread_cond_signal(&server->drained);
	}
	request_fini(&exchange->req);
	free(exchange);
	*context = NULL;
}

static struct MHD_Response *response_with_body(const struct reply *reply)
{
	const struct reader *content = reply->content;
	struct MHD_Response *response;
	int fd;

	if (!content || !content->range.len)
		return MHD_create_response_from_buffer(reply->document.len, reply->document.data,
						       MHD_RESPMEM_MUST_COPY);
	fd = fcntl(content->fd, F_DUPFD_CLOEXEC, 0); /* the response closes it */
	if (fd < 0)
		return NULL;
	response = MHD_create_response_from_fd_at_offset64(content->range.len, fd,
							   content->range.first);
	if (!response)
		close(fd);
	return response;
}

/* The query stays out of the log, since a signature may be in it. */
static void log_fault(const struct request *req)
{
	const struct fault *fault = &req->fault;

	if (fault->status == 403 || (fault->status >= 500 && fault->status != 501))
		log_warn("%s %s: %u %s: %s", req->method, req->path, fault->status, fault->code,
			 fault->err.msg);
}

static enum MHD_Result respond(struct server *server, struct exchange *exchange,
			       struct MHD_Connection *conn)
{
	const struct reply *reply = &exchange->req.reply;
	struct MHD_Response *response;
	enum MHD_Result ok = MHD_YES;

	request_finish(&exchange->req);
	log_fault(&exchange->req);
	response = response_with_body(reply);
	if (!response)
		return MHD_NO;
	for (size_t i = 0; i < reply->headers.count && ok; i++) {
		const struct field *header = &reply->headers.items[i];

		/* libmicrohttpd refuses an empty value; a blank reads as one. */
		ok = MHD_add_response_header(response, header->name,
					     *header->value ? header->value : " ");
	}
	if (ok && reply->content) {
		LOCK_GUARD(&server->lock);

		exchange->sending = socket_of(conn);
	}
	if (ok)
		ok = MHD_queue_response(conn, reply->status, response);
	MHD_destroy_response(response);
	return ok;
}

static bool has_long_body(const struct request *req)
{
	const char *text = request_header(req, "content-length");
	uint64_t len;

	return request_header(req, "transfer-encoding") ||
	       (text && (parse_u64(text, &len) || len > DISCARD_MAX));
}

/*
 * libmicrohttpd cannot reply in mid-body, and before the body it resets the connection, which may
 * destroy the reply. So this one is written by hand, and what still comes is read and dropped.
 */
static void refuse_early(struct exchange *exchange, int socket)
{
	const struct reply *reply = &exchange->req.reply;
	struct strbuf text = { 0 };

	request_finish(&exchange->req);
	log_fault(&exchange->req);
	strbuf_printf(&text,
		      "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: application/xml\r\n"
		      "Content-Length: %zu\r\n\r\n%s",
		      reply->status, MHD_get_reason_phrase_for(reply->status), reply->document.len,
		      strbuf_str(&reply->document));
	if (!text.failed)
		send(socket, text.data, text.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	shutdown(socket, SHUT_WR);
	strbuf_free(&text);
	exchange->refused = true;
}

/* Called once for the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *cls, struct MHD_Connection *conn, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *len, void **context)
{
	struct exchange *exchange = *context;

	if (!exchange)
		return MHD_NO;
	client_pause(client_of(conn));
	if (!exchange->begun) {
		enlist(cls, exchange);
		MHD_get_connection_values(conn, MHD_HEADER_KIND, on_header, &exchange->req);
		request_begin(&exchange->req, method, socket_of(conn));
		if (exchange->req.fault.status && request_header(&exchange->req, "expect"))
			return respond(cls, exchange, conn);
	} else if (*len) {
		request_feed(&exchange->req, data, *len);
		*len = 0;
	} else {
		return exchange->refused ? MHD_NO : respond(cls, exchange, conn);
	}
	if (exchange->req.fault.status && !exchange->refused && has_long_body(&exchange->req))
		refuse_early(exchange, socket_of(conn));
	client_await_body(client_of(conn), exchange->req.payload.received);
	return MHD_YES;
}

/* libmicrohttpd would try for ever to send the rest of a file that has been truncated. */
static void cut_off_stale_replies(struct server *server)
{
	struct exchange *exchange;

	DL_FOREACH(server->exchanges, exchange) {
		struct request *req = &exchange->req;
		struct fault fault;

		if (exchange->sending < 0 || !req->backend->ops->verify(req->reply.content, &fault))
			continue;
		log_warn("cutting off the reply for %s: %s", req->path, fault.err.msg);
		shutdown(exchange->sending, SHUT_RDWR);
		exchange->sending = -1;
	}
}

/* Makes a round each second while requests keep coming, and otherwise sleeps to a deadline. */
static void *janitor_run(void *arg)
{
	struct server *server = arg;

	pthread_mutex_lock(&server->lock);
	while (!server->stopped) {
		int64_t next = clients_cut_off_late(&server->clients);

		server->janitor_asleep = !server->exchanges && !server->had_request;
		server->had_request = false;
		cond_wait_until(&server->janitor_wanted, &server->lock,
				server->janitor_asleep ? next : MIN(next, clock_now() + SEC));
		server->janitor_asleep = false;
		cut_off_stale_replies(server);
	}
	pthread_mutex_unlock(&server->lock);
	return NULL;
}

static int open_listener(union net_addr *addr, struct err *err)
{
	socklen_t len = addr->sa.sa_family == AF_INET ? sizeof(addr->in) : sizeof(addr->in6);
	int fd = socket(addr->sa.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	const int on = 1;
	int ret;

	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
	    !bind(fd, &addr->sa, len) && !listen(fd, SOMAXCONN) &&
	    !getsockname(fd, &addr->sa, &len))
		return fd;
	ret = err_sys(err, "cannot listen");
	if (fd >= 0)
		close(fd);
	return ret;
}

static int start_daemon(struct server *server, union net_addr *addr, struct err *err)
{
	const struct client_limits *limits = &server->clients.limits;
	int listener = open_listener(addr, err);

	if (listener < 0)
		return listener;
	/* clang-format off */
	server->daemon = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
		0, on_accept, server, on_request, server,
		MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
		MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
		MHD_OPTION_CONNECTION_LIMIT, limits->connections + 1, /* on_accept() comes first */
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
		MHD_OPTION_CONNECTION_TIMEOUT, limits->idle + IDLE_MARGIN,
		MHD_OPTION_END);
	/* clang-format on */
	return server->daemon ? 0 : err_sys(err, "cannot start libmicrohttpd");
}

static void server_free(struct server *server)
{
	pthread_cond_destroy(&server->janitor_wanted);
	pthread_cond_destroy(&server->drained);
	pthread_mutex_destroy(&server->lock);
	clients_fini(&server->clients);
	free(server);
}

int server_start(union net_addr *addr, const struct service *service,
		 const struct client_limits *limits, struct server **out, struct err *err)
{
	struct server *server = calloc(1, sizeof(*server));
	int ret;

	if (!server)
		return err_nomem(err);
	server->service = service;
	clients_init(&server->clients, limits);
	pthread_mutex_init(&server->lock, NULL);
	pthread_cond_init(&server->drained, NULL);
	pthread_cond_init(&server->janitor_wanted, NULL);
	ret = start_daemon(server, addr, err);
	if (ret)
		goto err_free;
	ret = thread_start(&server->janitor, "janitor", janitor_run, server);
	if (ret) {
		err_format(err, "cannot start a thread: %s", strerror(-ret));
		goto err_daemon;
	}
	*out = server;
	return 0;

err_daemon:
	MHD_stop_daemon(server->daemon);
err_free:
	server_free(server);
	return ret;
}

static void drain(struct server *server)
{
	int64_t deadline = clock_now() + DRAIN_TIME;
	LOCK_GUARD(&server->lock);

	server->draining = true;
	while (server->exchanges && !cond_wait_until(&server->drained, &server->lock, deadline))
		;
	if (server->exchanges)
		log_warn("cutting off the requests that are still under way");
	server->stopped = true;
	pthread_cond_signal(&server->janitor_wanted);
}

void server_stop(struct server *server)
{
	int listener = MHD_quiesce_daemon(server->daemon);

	shutdown(listener, SHUT_RDWR); /* it may be closed only once the daemon has stopped */
	drain(server);
	pthread_join(server->janitor, NULL);
	MHD_stop_daemon(server->daemon);
	close(listener);
	server_free(server);
}
