#include "http/server.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/thread.h"
#include "http/listener.h"
#include "http/response.h"
#include "metrics/monitoring_routes.h"
#include "s3/dispatch.h"

#define DRAIN_TIME (30 * SEC)
#define CONNECTION_MEMORY (256 * KIB)
/* The longest body of a failed request that is read and discarded to keep its connection open. */
#define DISCARD_MAX (4 * MIB)

/*
 * Seconds by which libmicrohttpd's idle time-out exceeds ours. libmicrohttpd 0.9.75 busy-loops
 * during the last second of its time-out, so janitor_run() must close an idle connection before
 * that second begins.
 */
#define IDLE_MARGIN 2

LOCK_CLASS(http_server_lock);

/* A request, from its first line until its reply has been sent or its connection has closed. */
struct server_request {
	struct client_request s3;
	const struct monitoring_route *route; /* NULL for an S3 request */
	int64_t started;
	char method[16]; /* a copy, since libmicrohttpd may reuse its own buffer after an error */
	bool begun;	 /* its headers have arrived, and it is on the server's list */
	bool refused;	 /* an error reply was sent before the end of the body */

	/* The client's socket once an object is being sent on it, and otherwise -1. */
	int sending_socket GUARDED_BY(http_server_lock);
	struct server_request *prev GUARDED_BY(http_server_lock);
	struct server_request *next GUARDED_BY(http_server_lock);
};

struct http_server {
	const struct server_config *config;
	struct MHD_Daemon *daemon;
	struct connection_table connections;
	struct metrics *metrics;
	pthread_t janitor;    /* the thread that enforces time-outs */
	atomic_bool draining; /* the server is stopping, and refuses new requests */

	struct http_server_lock lock;
	pthread_cond_t drained, janitor_wanted;
	struct server_request *requests GUARDED_BY(http_server_lock);
	/* Since the janitor last woke, a connection has opened or a request has begun or ended. */
	bool had_request GUARDED_BY(http_server_lock);
	/* The janitor is sleeping until the next deadline, instead of waking once a second. */
	bool janitor_asleep GUARDED_BY(http_server_lock);
	bool stopped GUARDED_BY(http_server_lock); /* the janitor is to exit */
};

static struct client_connection *client_of(struct MHD_Connection *conn)
{
	return MHD_get_connection_info(conn, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/*
 * Call after setting a connection's deadline, since the janitor thread, which enforces the
 * deadlines, may be sleeping until a later time.
 */
static void wake_janitor(struct http_server *server)
{
	LOCK_GUARD(&server->lock);

	server->had_request = true;
	if (server->janitor_asleep)
		pthread_cond_signal(&server->janitor_wanted);
}

static enum MHD_Result on_accept(void *cls, const struct sockaddr *peer, socklen_t len)
{
	struct http_server *server = cls;

	return connection_table_has_room(&server->connections, peer) ? MHD_YES : MHD_NO;
}

/* Called when a connection starts and when it ends. Its socket is open during both calls. */
static void on_connection(void *cls, struct MHD_Connection *conn, void **client,
			  enum MHD_ConnectionNotificationCode event)
{
	struct http_server *server = cls;

	if (event == MHD_CONNECTION_NOTIFY_STARTED) {
		const union MHD_ConnectionInfo *info =
			MHD_get_connection_info(conn, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
		const struct sockaddr *peer = info->client_addr;

		*client = connection_table_add(&server->connections, connection_socket(conn), peer);
		if (!*client)
			shutdown(connection_socket(conn), SHUT_RDWR);
		wake_janitor(server);
	} else if (*client) {
		connection_table_remove(*client);
	}
}

/*
 * Called with a request's first line. Verifying the signature needs the path while it is still
 * percent-encoded, and only this callback sees the path and query before libmicrohttpd decodes
 * them.
 */
static void *on_target(void *cls, const char *target, struct MHD_Connection *conn)
{
	struct server_request *request = calloc(1, sizeof(*request));
	struct http_server *server = cls;

	if (!request || !client_of(conn) ||
	    request_init(&request->s3, &server->config->service, target)) {
		free(request);
		return NULL;
	}
	ASSUME_LOCKED(&server->lock); /* no other thread can see the request yet */
	request->sending_socket = -1;
	request->started = clock_now();
	client_await_headers(client_of(conn));
	wake_janitor(server);
	return request;
}

static enum MHD_Result on_header(void *req, enum MHD_ValueKind kind, const char *name,
				 const char *value)
{
	request_add_header(req, name, value ?: "");
	return MHD_YES;
}

static void register_request(struct http_server *server, struct server_request *request)
{
	LOCK_GUARD(&server->lock);

	request->begun = true;
	DL_APPEND(server->requests, request);
	if (server->janitor_asleep)
		pthread_cond_signal(&server->janitor_wanted);
	if (server->draining && !request->route)
		s3_error_format(&request->s3.error, S3_ERR_SLOW_DOWN, STOPPING);
}

static void begin(struct http_server *server, struct server_request *request,
		  struct MHD_Connection *conn, const char *method)
{
	struct client_request *req = &request->s3;

	snprintf(request->method, sizeof(request->method), "%s", method);
	request->route = req->error.status ? NULL : monitoring_route_find(method, req->path);
	register_request(server, request);
	if (request->route)
		return;
	MHD_get_connection_values(conn, MHD_HEADER_KIND, on_header, req);
	request_begin(req, method, connection_socket(conn));
}

/* Add a request that has ended to the metrics and the access log. */
static void record_request(struct http_server *server, const struct server_request *request,
			   const struct client_connection *client, bool delivered)
{
	struct request_summary summary = {
		.peer = client_address(client),
		.method = request->method,
		.route = request->route ? request->route->name : NULL,
		.duration = clock_now() - request->started,
		.delivered = delivered && request->s3.reply.status,
	};

	request_summary_fill(&summary, &request->s3);
	metrics_count(server->metrics, &summary);
	if (server->config->access_log)
		access_log_add(server->config->access_log, &summary);
}

static void on_completed(void *cls, struct MHD_Connection *conn, void **context,
			 enum MHD_RequestTerminationCode how)
{
	struct server_request *request = *context;
	struct http_server *server = cls;

	if (!request)
		return;
	record_request(server, request, client_of(conn),
		       how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
	client_await_request(client_of(conn));
	if (request->begun) {
		LOCK_GUARD(&server->lock);

		DL_DELETE(server->requests, request);
		server->had_request = true;
		if (!server->requests)
			pthread_cond_signal(&server->drained);
	}
	request_fini(&request->s3);
	free(request);
	*context = NULL;
}

/* Run the rest of an S3 request, and log its error if it has one. */
static void finish(struct client_request *req)
{
	const struct s3_error *error = &req->error;
	bool notable;

	request_finish(req);
	notable = error->status == 403 || (error->status >= 500 && error->status != 501);
	/* An overloaded upstream store causes floods of 503s, so those are not worth a warning. */
	notable &= error->status != 503 || !req->service->proxy;
	if (error->status >= 400)
		log_write(notable ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "%s %s: %u %s: %s",
			  req->method, request_logged_path(req), error->status, error->code,
			  error->message.msg);
}

static void answer_monitoring(struct http_server *server, struct server_request *request)
{
	const struct gateway_state state = {
		.metrics = server->metrics,
		.connections = connection_table_counts(&server->connections),
		.stopping = server->draining,
	};

	request->route->answer(&request->s3, &state);
}

static enum MHD_Result respond(struct http_server *server, struct server_request *request,
			       struct MHD_Connection *conn)
{
	struct client_request *req = &request->s3;

	if (request->route)
		answer_monitoring(server, request);
	else
		finish(req);
	if (req->reply.content) {
		LOCK_GUARD(&server->lock);

		request->sending_socket = connection_socket(conn);
	}
	return response_queue(conn, req);
}

static bool has_long_body(const struct client_request *req)
{
	const char *text = request_header(req, "content-length");
	uint64_t len;

	return request_header(req, "transfer-encoding") ||
	       (text && (parse_u64(text, &len) || len > DISCARD_MAX));
}

/*
 * Send the error reply without waiting for the rest of the body, which is then read and discarded.
 */
static void refuse_early(struct server_request *request, struct MHD_Connection *conn)
{
	finish(&request->s3);
	response_send_early_error(conn, &request->s3.reply);
	request->refused = true;
}

/* Called once for the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *cls, struct MHD_Connection *conn, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *len, void **context)
{
	struct server_request *request = *context;

	if (!request)
		return MHD_NO;
	client_pause_deadline(client_of(conn));
	if (!request->begun) {
		begin(cls, request, conn, method);
		if (request->s3.error.status && request_header(&request->s3, "expect"))
			return respond(cls, request, conn);
	} else if (*len) {
		if (!request->route)
			request_feed(&request->s3, data, *len);
		*len = 0;
	} else {
		return request->refused ? MHD_NO : respond(cls, request, conn);
	}
	if (request->s3.error.status && !request->refused && has_long_body(&request->s3))
		refuse_early(request, conn);
	client_await_body(client_of(conn), request->s3.payload.received);
	return MHD_YES;
}

/*
 * Close the connections that are sending a file which has been edited since it was opened. If the
 * file was truncated, libmicrohttpd would try to send the missing bytes for ever.
 */
static void cut_off_stale_replies(struct http_server *server) REQUIRES(http_server_lock)
{
	struct server_request *request;

	DL_FOREACH(server->requests, request) {
		struct client_request *req = &request->s3;
		struct s3_error error;

		if (request->sending_socket < 0 ||
		    !req->reply.content->ops->verify(req->reply.content, &error))
			continue;
		log_warn("cutting off the reply for %s: %s", req->path, error.message.msg);
		shutdown(request->sending_socket, SHUT_RDWR);
		request->sending_socket = -1;
	}
}

/*
 * The janitor thread closes connections that have timed out or are sending an edited file. It wakes
 * once a second while there are requests, and otherwise only for the next deadline.
 */
static void *janitor_run(void *arg)
{
	struct http_server *server = arg;

	LOCK(&server->lock);
	while (!server->stopped) {
		int64_t next = connection_table_expire(&server->connections);

		server->janitor_asleep = !server->requests && !server->had_request;
		server->had_request = false;
		cond_wait_until(&server->janitor_wanted, &server->lock.mutex,
				server->janitor_asleep ? next : MIN(next, clock_now() + SEC));
		server->janitor_asleep = false;
		cut_off_stale_replies(server);
	}
	UNLOCK(&server->lock);
	return NULL;
}

static int start_daemon(struct http_server *server, struct err *err)
{
	const struct server_config *config = server->config;
	const struct connection_limits *limits = &config->limits;
	struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, config->tls.cert.data },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, config->tls.key.data },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_PRIORITIES },
		{ MHD_OPTION_END, 0, NULL },
	};
	bool secure = config->tls.cert.len;
	int listener, ret = listener_listen(config->listener, err);

	if (ret)
		return ret;
	/* libmicrohttpd gets a duplicate, since it may close the socket if it fails to start. */
	listener = fcntl(config->listener, F_DUPFD_CLOEXEC, 0);
	if (listener < 0)
		return err_sys(err, "cannot listen");
	/* clang-format off */
	server->daemon = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
			(secure ? MHD_USE_TLS : 0),
		0, on_accept, server, on_request, server,
		MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
		MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
		/* One above our limit, so that on_accept() does the refusing. */
		MHD_OPTION_CONNECTION_LIMIT, limits->connections + 1,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
		MHD_OPTION_CONNECTION_TIMEOUT, limits->idle_timeout + IDLE_MARGIN,
		MHD_OPTION_ARRAY, secure ? tls : &tls[ARRAY_SIZE(tls) - 1],
		MHD_OPTION_END);
	/* clang-format on */
	return server->daemon ? 0 : err_sys(err, "cannot start libmicrohttpd");
}

static void server_free(struct http_server *server)
{
	pthread_cond_destroy(&server->janitor_wanted);
	pthread_cond_destroy(&server->drained);
	pthread_mutex_destroy(&server->lock.mutex);
	metrics_destroy(server->metrics);
	connection_table_fini(&server->connections);
	free(server);
}

int server_start(const struct server_config *config, struct http_server **out, struct err *err)
{
	struct http_server *server = calloc(1, sizeof(*server));
	int ret;

	if (!server)
		return err_nomem(err);
	server->config = config;
	connection_table_init(&server->connections, &config->limits);
	pthread_mutex_init(&server->lock.mutex, NULL);
	pthread_cond_init(&server->drained, NULL);
	pthread_cond_init(&server->janitor_wanted, NULL);
	server->metrics = metrics_create(&config->service, config->access_log);
	ret = server->metrics ? start_daemon(server, err) : err_nomem(err);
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

static void drain(struct http_server *server)
{
	int64_t deadline = clock_now() + DRAIN_TIME;
	LOCK_GUARD(&server->lock);

	while (server->requests &&
	       !cond_wait_until(&server->drained, &server->lock.mutex, deadline))
		;
	if (server->requests)
		log_warn("cutting off the requests that are still under way");
	server->stopped = true;
	pthread_cond_signal(&server->janitor_wanted);
}

void server_stop(struct http_server *server)
{
	int listener;

	server->draining = true;
	listener = MHD_quiesce_daemon(server->daemon);
	/* Stop accepting now. The socket cannot be closed until the daemon has stopped. */
	shutdown(listener, SHUT_RDWR);
	drain(server);
	pthread_join(server->janitor, NULL);
	MHD_stop_daemon(server->daemon);
	close(listener);
	server_free(server);
}
