/*
 * s3rdma-gateway: an S3 server that moves object data by RDMA when a request carries a token, a
 * header that gives access to a buffer in the client's memory.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "arguments.h"
#include "backend/dir/dir_backend.h"
#include "base/log.h"
#include "base/service.h"
#include "base/signals.h"
#include "config.h"
#include "http/listener.h"

#define PROGRAM "s3rdma-gateway"

static const char help[] =
	"Usage: " PROGRAM " --listen ADDRESS:PORT (--root DIR | --upstream URL) [OPTION...]\n"
	"\n"
	"Serve a directory, or another S3 store, with object data going by RDMA where the\n"
	"client asks. The subdirectories of DIR are the buckets, and their files the objects.\n"
	"\n"
	"  --listen ADDRESS:PORT  a numeric address, as in 0.0.0.0:9000 or [::1]:9000\n"
	"  --root DIR             the directory to serve\n"
	"  --upstream URL         the store to pass requests to; or its nodes, as URL+URL\n"
	"  --upstream-profile P   sign those with this AWS profile (default: our own key pair)\n"
	"  --upstream-requests N  the most under way there; others wait 2 s, or get 503 (256)\n"
	"  --upstream-timeout S   seconds for which it may be silent (60)\n"
	"  --tls-cert FILE        serve HTTPS with this PEM certificate and its chain...\n"
	"  --tls-key FILE         ...and this PEM private key\n"
	"  --access-log FILE      append a line of JSON for each request; - is stdout\n"
	"  --log-level LEVEL      of stderr: " LOG_LEVEL_NAMES " (info)\n"
	"  --rdma-allow LIST      dial only these addresses, as in 10.1.0.0/16,fd12::/64\n"
	"                         (default: the HTTP peer, and this host's RDMA subnets)\n"
	"  --ucx-transports LIST  what ucx may use, as in sysv,ib (sysv: shared memory only).\n"
	"                         Whoever can reach a network one can write to our memory\n"
	"  --busy-poll            spin while waiting for a transfer, instead of sleeping\n"
	"  --max-connections N    HTTP connections, half of them from one address (2048)\n"
	"  --max-peers N          mounts to stay connected to by RDMA (rc: 1024, ucx: 256)\n"
	"  --idle-timeout S       seconds for which an unused connection is kept (150)\n"
	"  --request-timeout S    seconds for the headers, and for each 64 KiB of a body (30)\n"
	"  --help                 print this and exit\n"
	"  --version              print the version and the fabrics built in, and exit\n"
	"\n"
	"Clients sign with the key pair in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.\n"
	"GET /-/health and GET /-/metrics (for Prometheus) need no signature.\n"
	"SIGTERM or SIGINT stops the gateway, once the requests under way have ended.\n";

/* Run the server until one of the signals in @stop arrives. */
static int serve(const struct arguments *options, const struct server_config *config,
		 const sigset_t *stop, struct err *err)
{
	bool is_ipv6 = options->addr.sa.sa_family == AF_INET6;
	char host[INET6_ADDRSTRLEN];
	struct http_server *server;
	int ret = server_start(config, &server, err);
	int signo;

	if (ret)
		return err_wrap(err, ret, "%s", options->listen);
	net_addr_format(&options->addr, host);
	log_info("serving %s on %s://%s%s%s:%u", options->root ?: options->upstream.url,
		 options->tls_cert ? "https" : "http", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "",
		 net_addr_port(&options->addr));
	service_notify("READY=1");
	sigwait(stop, &signo);
	service_notify("STOPPING=1");
	log_info("stopping");
	server_stop(server);
	return 0;
}

static int open_backend(const struct arguments *options, struct s3_service *service,
			struct err *err)
{
	int ret = options->root ? dir_backend_open(options->root, &service->storage, err)
				: upstream_backend_open(&options->upstream, &service->proxy, err);

	if (!ret)
		service->backend =
			options->root ? &service->storage->backend : &service->proxy->backend;
	return ret;
}

/*
 * Open all that the server needs. The fabrics (RDMA back ends) come last, because opening them logs
 * several lines. If a wrong argument makes an earlier step fail, its error is then the only line in
 * the log.
 */
static int open_resources(struct arguments *options, struct server_config *config, struct err *err)
{
	int ret = 0;

	config->listener = listener_bind(&options->addr, err);
	if (config->listener < 0)
		return err_wrap(err, config->listener, "%s", options->listen);
	if (options->tls_cert)
		ret = tls_identity_load(options->tls_cert, options->tls_key, &config->tls, err);
	if (!ret)
		ret = open_backend(options, &config->service, err);
	if (!ret && options->access_log)
		ret = access_log_open(options->access_log, &config->access_log, err);
	return ret ?: fabrics_open(&options->rdma, &config->service.fabrics, err);
}

static void close_resources(struct server_config *config)
{
	if (config->service.fabrics)
		fabrics_close(config->service.fabrics);
	access_log_close(config->access_log);
	if (config->service.backend)
		config->service.backend->ops->close(config->service.backend);
	tls_identity_free(&config->tls);
	if (config->listener >= 0)
		close(config->listener);
}

static int run(struct arguments *options, struct err *err)
{
	struct server_config config = { .service.keys = options->keys, .limits = options->limits };
	sigset_t stop;
	int ret;

	/*
	 * Block the stop signals before any library starts a thread. Every thread then inherits the
	 * mask, and only the sigwait() in serve() receives them.
	 */
	signals_stop_set(&stop);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	service_raise_limit(RLIMIT_NOFILE);
	service_raise_limit(RLIMIT_MEMLOCK);

	ret = open_resources(options, &config, err) ?: serve(options, &config, &stop, err);
	close_resources(&config);
	return ret;
}

int main(int argc, char **argv)
{
	struct arguments options;
	struct err err;

	signals_init();
	log_init(PROGRAM, LOG_LEVEL_INFO);
	if (arguments_parse(argc, argv, &options, &err)) {
		log_error("%s (see --help)", err.msg);
		return EXIT_USAGE;
	}
	log_init(PROGRAM, options.log_level);
	if (options.help) {
		fputs(help, stdout);
	} else if (options.version) {
		printf(PROGRAM " " S3RDMAFS_VERSION " (http%s%s)\n", HAVE_RC ? " rc" : "",
		       HAVE_UCX ? " ucx" : "");
	} else if (run(&options, &err)) {
		log_error("%s", err.msg);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
