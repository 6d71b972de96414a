/* s3rdma-gateway: an S3 server that moves object data by RDMA token. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/parse.h"
#include "base/signals.h"
#include "config.h"
#include "dir/dir.h"
#include "server.h"

#define PROGRAM "s3rdma-gateway"

static const char help[] =
	"Usage: " PROGRAM " --listen ADDRESS:PORT --root DIR [OPTION...]\n"
	"\n"
	"Serve a directory by S3, with object data going by RDMA where the client asks.\n"
	"Its subdirectories are the buckets, and the files below them the objects.\n"
	"\n"
	"  --listen ADDRESS:PORT  a numeric address, as in 0.0.0.0:9000 or [::1]:9000\n"
	"  --root DIR             the directory to serve\n"
	"  --rdma-allow LIST      dial only these addresses, as in 10.1.0.0/16,fd12::/64\n"
	"                         (default: the HTTP peer, and this host's RDMA subnets)\n"
	"  --busy-poll            spin while waiting for a transfer, instead of sleeping\n"
	"  --max-connections N    HTTP connections, half of them from one address (2048)\n"
	"  --idle-timeout S       seconds for which an unused connection is kept (150)\n"
	"  --request-timeout S    seconds for the headers, and for each 64 KiB of a body (30)\n"
	"  --help                 print this and exit\n"
	"  --version              print the version and the fabrics built in, and exit\n"
	"\n"
	"Clients sign with the key pair in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.\n"
	"SIGTERM or SIGINT stops the gateway, once the requests under way have ended.\n";

#define LIMIT_MAX 1000000U

static const struct client_limits default_limits = {
	.connections = 2048,
	.idle = 150, /* over the two minutes for which libcurl reuses a connection */
	.patience = 30,
};

struct options {
	const char *listen, *root;
	union net_addr addr;
	struct key_pair keys;
	struct initiator_config rdma;
	struct client_limits limits;
	bool help, version;
};

static int parse_listen(const char *text, union net_addr *out, struct err *err)
{
	const char *colon = strrchr(text, ':');
	char host[INET6_ADDRSTRLEN] = "";
	size_t len = colon ? colon - text : 0;
	bool bracketed = len >= 2 && text[0] == '[' && text[len - 1] == ']';
	uint64_t port;

	if (!colon || parse_u64(colon + 1, &port) || port > UINT16_MAX)
		return err_set(err, -EINVAL, "--listen %s: it must end in :PORT, from 0 to 65535",
			       text);
	len -= 2 * bracketed;
	if (len < sizeof(host))
		memcpy(host, text + bracketed, len);
	if (bracketed != !!strchr(host, ':') || net_addr_parse(host, port, out))
		return err_set(err, -EINVAL,
			       "--listen %s: the address must be numeric, with IPv6 in brackets",
			       text);
	return 0;
}

static int parse_allowed(const char *text, struct subnets *set, struct err *err)
{
	int ret = subnets_parse(set, text);

	if (ret == -E2BIG)
		return err_set(err, ret, ALLOW_FLAG " takes at most %d subnets", SUBNETS_MAX);
	if (ret)
		return err_set(err, ret, ALLOW_FLAG " %s: it must be a list of ADDRESS[/BITS]",
			       text);
	return 0;
}

static int parse_limit(const char *flag, const char *text, unsigned least, unsigned *out,
		       struct err *err)
{
	uint64_t number;

	if (parse_u64(text, &number) || number < least || number > LIMIT_MAX)
		return err_set(err, -EINVAL, "%s %s: it must be a number from %u to %u", flag, text,
			       least, LIMIT_MAX);
	*out = number;
	return 0;
}

static int read_variable(const char *name, const char **out, struct err *err)
{
	*out = getenv(name);
	return *out && **out ? 0 : err_set(err, -EINVAL, "%s is not set", name);
}

static int parse_options(int argc, char **argv, struct options *options, struct err *err)
{
	static const struct option known[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "root", required_argument, NULL, 'r' },
		{ "rdma-allow", required_argument, NULL, 'a' },
		{ "busy-poll", no_argument, NULL, 'b' },
		{ "max-connections", required_argument, NULL, 'c' },
		{ "idle-timeout", required_argument, NULL, 'i' },
		{ "request-timeout", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	struct client_limits *limits = &options->limits;
	int option, ret = 0;

	for (int at = optind; !ret && (option = getopt_long(argc, argv, "+:hV", known, NULL)) != -1;
	     at = optind) {
		if (option == 'l')
			options->listen = optarg;
		else if (option == 'r')
			options->root = optarg;
		else if (option == 'a')
			ret = parse_allowed(optarg, &options->rdma.allowed, err);
		else if (option == 'b')
			options->rdma.busy_poll = true;
		else if (option == 'c')
			ret = parse_limit(CONNECTIONS_FLAG, optarg, 2, &limits->connections, err);
		else if (option == 'i')
			ret = parse_limit("--idle-timeout", optarg, 1, &limits->idle, err);
		else if (option == 't')
			ret = parse_limit("--request-timeout", optarg, 1, &limits->patience, err);
		else if (option == 'h')
			options->help = true;
		else if (option == 'V')
			options->version = true;
		else if (option == ':')
			ret = err_set(err, -EINVAL, "%s needs a value", argv[at]);
		else
			ret = err_set(err, -EINVAL, "unknown option %s", argv[at]);
	}
	if (ret || options->help || options->version)
		return ret;
	if (optind < argc)
		return err_set(err, -EINVAL, "unexpected argument %s", argv[optind]);
	if (!options->listen || !options->root)
		return err_set(err, -EINVAL, "%s is required",
			       options->listen ? "--root" : "--listen");
	if (parse_listen(options->listen, &options->addr, err) ||
	    read_variable("AWS_ACCESS_KEY_ID", &options->keys.access_key, err))
		return -EINVAL;
	return read_variable("AWS_SECRET_ACCESS_KEY", &options->keys.secret, err);
}

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static int serve(struct options *options, const struct service *service, const sigset_t *stop,
		 struct err *err)
{
	bool is_ipv6 = options->addr.sa.sa_family == AF_INET6;
	char host[INET6_ADDRSTRLEN];
	struct server *server;
	int ret = server_start(&options->addr, service, &options->limits, &server, err);
	int signo;

	if (ret)
		return err_wrap(err, ret, "%s", options->listen);
	net_addr_format(&options->addr, host);
	log_info("serving %s on http://%s%s%s:%u", options->root, is_ipv6 ? "[" : "", host,
		 is_ipv6 ? "]" : "", net_addr_port(&options->addr));
	sigwait(stop, &signo);
	log_info("stopping");
	server_stop(server);
	return 0;
}

static int run(struct options *options, struct err *err)
{
	struct service service = { .keys = options->keys };
	sigset_t stop;
	int ret;

	/* Before any library starts a thread, so that all inherit the mask. */
	signals_that_stop(&stop);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);

	ret = dir_backend_open(options->root, &service.backend, err);
	if (ret)
		return ret;
	ret = fabrics_open(&options->rdma, &service.fabrics, err);
	if (!ret) {
		ret = serve(options, &service, &stop, err);
		fabrics_close(service.fabrics);
	}
	service.backend->ops->close(service.backend);
	return ret;
}

int main(int argc, char **argv)
{
	struct options options = { .limits = default_limits };
	struct err err;

	signals_init();
	log_init(PROGRAM, LOG_LEVEL_INFO);
	if (parse_options(argc, argv, &options, &err)) {
		log_error("%s (see --help)", err.msg);
		return EXIT_USAGE;
	}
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
