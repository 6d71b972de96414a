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

#define DRAIN_TIME (30 * SEC)
#define CONNECTION_MEMORY (256 * KIB)
#define DISCARD_MAX (4 * MIB) /* of a refused body, to keep the connection */

/* libmicrohttpd 0.9.75 spins for the last second of its time-out, so let the janitor be first. */
#define IDLE_MARGIN 2

struct exchange {
	struct request req;
	const struct route *route; /* NULL for S3 */
	int64_t started;
	char method[16]; /* a copy, since an error may make libmicrohttpd reuse its own */
	bool begun;
	bool refused; /* the reply has gone out ahead of the end of the body */

	/* Under the server's lock. */
	int sending; /* the socket, while an object's bytes go out on it; else -1 */
	struct exchange *prev, *next;
};

struct server {
	const struct server_config *config;
	struct MHD_Daemon *daemon;
	struct clients clients;
	struct metrics *metrics;
	pthread_t janitor;

	pthread_mutex_t lock;
	pthread_cond_t drained, janitor_wanted;
	struct exchange *exchanges;
	bool had_request; /* since the janitor's last round */
	bool janitor_asleep, stopped;
	atomic_bool draining; /* may be read without the lock */
};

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

		*client = clients_add(&server->clients, connection_socket(conn), peer);
		if (!*client)
			shutdown(connection_socket(conn), SHUT_RDWR);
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
	    request_init(&exchange->req, &server->config->service, target)) {
		free(exchange);
		return NULL;
	}
	exchange->sending = -1;
	exchange->started = clock_now();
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
	if (server->draining && !exchange->route)
		s3_error_format(&exchange->req.error, S3_ERR_SLOW_DOWN, STOPPING);
}

static void begin(struct server *server, struct exchange *exchange, struct MHD_Connection *conn,
		  const char *method)
{
	struct request *req = &exchange->req;

	snprintf(exchange->method, sizeof(exchange->method), "%s", method);
	exchange->route = req->error.status ? NULL : route_find(method, req->path);
	enlist(server, exchange);
	if (exchange->route)
		return;
	MHD_get_connection_values(conn, MHD_HEADER_KIND, on_header, req);
	request_begin(req, method, connection_socket(conn));
}

static void account(struct server *server, const struct exchange *exchange,
		    const struct client *client, bool delivered)
{
	struct summary summary = {
		.peer = client_address(client),
		.method = exchange->method,
		.route = exchange->route ? exchange->route->name : NULL,
		.duration = clock_now() - exchange->started,
		.delivered = delivered && exchange->req.reply.status,
	};

	summary_complete(&summary, &exchange->req);
	metrics_count(server->metrics, &summary);
	if (server->config->access_log)
		access_log_add(server->config->access_log, &summary);
}

static void on_completed(void *cls, struct MHD_Connection *conn, void **context,
			 enum MHD_RequestTerminationCode how)
{
	struct exchange *exchange = *context;
	struct server *server = cls;

	if (!exchange)
		return;
	account(server, exchange, client_of(conn), how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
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

static void finish(struct request *req)
{
	const struct s3_error *error = &req->error;
	bool notable;

	request_finish(req);
	notable = error->status == 403 || (error->status >= 500 && error->status != 501);
	notable &= error->status != 503 || !request_is_relayed(req); /* those come in floods */
	if (error->status >= 400)
		log_write(notable ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "%s %s: %u %s: %s",
			  req->method, request_logged_path(req), error->status, error->code,
			  error->message.msg);
}

static enum MHD_Result respond(struct server *server, struct exchange *exchange,
			       struct MHD_Connection *conn)
{
	struct request *req = &exchange->req;

	if (exchange->route)
		exchange->route->answer(
			req, &(struct gateway_state){ server->metrics, server->draining });
	else
		finish(req);
	if (req->reply.content) {
		LOCK_GUARD(&server->lock);

		exchange->sending = connection_socket(conn);
	}
	return response_queue(conn, req);
}

static bool has_long_body(const struct request *req)
{
	const char *text = request_header(req, "content-length");
	uint64_t len;

	return request_header(req, "transfer-encoding") ||
	       (text && (parse_u64(text, &len) || len > DISCARD_MAX));
}

/* What still comes is read and dropped. */
static void refuse_early(struct exchange *exchange, struct MHD_Connection *conn)
{
	finish(&exchange->req);
	response_send_last(conn, &exchange->req.reply);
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
		begin(cls, exchange, conn, method);
		if (exchange->req.error.status && request_header(&exchange->req, "expect"))
			return respond(cls, exchange, conn);
	} else if (*len) {
		if (!exchange->route)
			request_feed(&exchange->req, data, *len);
		*len = 0;
	} else {
		return exchange->refused ? MHD_NO : respond(cls, exchange, conn);
	}
	if (exchange->req.error.status && !exchange->refused && has_long_body(&exchange->req))
		refuse_early(exchange, conn);
	client_await_body(client_of(conn), exchange->req.payload.received);
	return MHD_YES;
}

/* libmicrohttpd would try for ever to send the rest of a file that has been truncated. */
static void cut_off_stale_replies(struct server *server)
{
	struct exchange *exchange;

	DL_FOREACH(server->exchanges, exchange) {
		struct request *req = &exchange->req;
		struct s3_error error;

		if (exchange->sending < 0 || !req->backend->ops->verify(req->reply.content, &error))
			continue;
		log_warn("cutting off the reply for %s: %s", req->path, error.message.msg);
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

static int start_daemon(struct server *server, struct err *err)
{
	const struct server_config *config = server->config;
	const struct client_limits *limits = &config->limits;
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
	listener = fcntl(config->listener, F_DUPFD_CLOEXEC, 0); /* a failed start may close it */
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
		MHD_OPTION_CONNECTION_LIMIT, limits->connections + 1, /* on_accept() comes first */
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
		MHD_OPTION_CONNECTION_TIMEOUT, limits->idle + IDLE_MARGIN,
		MHD_OPTION_ARRAY, secure ? tls : &tls[ARRAY_SIZE(tls) - 1],
		MHD_OPTION_END);
	/* clang-format on */
	return server->daemon ? 0 : err_sys(err, "cannot start libmicrohttpd");
}

static void server_free(struct server *server)
{
	pthread_cond_destroy(&server->janitor_wanted);
	pthread_cond_destroy(&server->drained);
	pthread_mutex_destroy(&server->lock);
	metrics_destroy(server->metrics);
	clients_fini(&server->clients);
	free(server);
}

int server_start(const struct server_config *config, struct server **out, struct err *err)
{
	struct server *server = calloc(1, sizeof(*server));
	int ret;

	if (!server)
		return err_nomem(err);
	server->config = config;
	clients_init(&server->clients, &config->limits);
	pthread_mutex_init(&server->lock, NULL);
	pthread_cond_init(&server->drained, NULL);
	pthread_cond_init(&server->janitor_wanted, NULL);
	server->metrics = metrics_create(&config->service, &server->clients, config->access_log);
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

static void drain(struct server *server)
{
	int64_t deadline = clock_now() + DRAIN_TIME;
	LOCK_GUARD(&server->lock);

	while (server->exchanges && !cond_wait_until(&server->drained, &server->lock, deadline))
		;
	if (server->exchanges)
		log_warn("cutting off the requests that are still under way");
	server->stopped = true;
	pthread_cond_signal(&server->janitor_wanted);
}

void server_stop(struct server *server)
{
	int listener;

	server->draining = true;
	listener = MHD_quiesce_daemon(server->daemon);
	shutdown(listener, SHUT_RDWR); /* it may be closed only once the daemon has stopped */
	drain(server);
	pthread_join(server->janitor, NULL);
	MHD_stop_daemon(server->daemon);
	close(listener);
	server_free(server);
}
