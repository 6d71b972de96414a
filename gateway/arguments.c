#include "arguments.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/did_you_mean.h"
#include "base/parse.h"

#define LIMIT_MAX 1000000U
#define UPSTREAM_REQUESTS 256
#define UPSTREAM_TIMEOUT 60

static const struct connection_limits default_limits = {
	.connections = 2048,
	/*
	 * libcurl reuses a connection that has been idle for up to two minutes. Waiting longer than
	 * that avoids closing a connection just as a client reuses it.
	 */
	.idle_timeout = 150,
	.request_timeout = 30,
};

static const struct option known[] = {
	{ "listen", required_argument, NULL, 'l' },
	{ "root", required_argument, NULL, 'r' },
	{ "upstream", required_argument, NULL, 'u' },
	{ "upstream-profile", required_argument, NULL, 'p' },
	{ "upstream-requests", required_argument, NULL, 'n' },
	{ "upstream-timeout", required_argument, NULL, 'T' },
	{ "tls-cert", required_argument, NULL, 'C' },
	{ "tls-key", required_argument, NULL, 'K' },
	{ "access-log", required_argument, NULL, 'A' },
	{ "log-level", required_argument, NULL, 'L' },
	{ "rdma-allow", required_argument, NULL, 'a' },
	{ "ucx-transports", required_argument, NULL, 'x' },
	{ "busy-poll", no_argument, NULL, 'b' },
	{ "max-connections", required_argument, NULL, 'c' },
	{ "max-peers", required_argument, NULL, 'P' },
	{ "idle-timeout", required_argument, NULL, 'i' },
	{ "request-timeout", required_argument, NULL, 't' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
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

static int parse_ucx_transports(const char *text, struct ucx_transports *out, struct err *err)
{
	if (ucx_transports_parse(text, out))
		return err_set(err, -EINVAL, "%s %s: it must name UCX's transports, as in sysv,ib",
			       UCX_TRANSPORTS_FLAG, text);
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

static int parse_log_level(const char *text, enum log_level *out, struct err *err)
{
	if (log_level_by_name(text, out))
		return err_set(err, -EINVAL, "--log-level %s: it must be " LOG_LEVEL_NAMES, text);
	return 0;
}

static int read_key(const char *name, const char **out, struct err *err)
{
	*out = getenv(name);
	if (*out && **out)
		return 0;
	return err_set(err, -EINVAL,
		       "%s is not set; make up a key pair for clients to sign with, and export it "
		       "or, for the service, put it in /etc/s3rdmafs/gateway.conf",
		       name);
}

/*
 * Report an unknown option, and suggest a similar one. Anything after "=" is left out of the
 * message, since it may be a secret key that belongs in an environment variable.
 */
static int refuse_flag(const char *word, struct err *err)
{
	int len = strcspn(word, "="), dashes = strspn(word, "-");
	char name[64];
	struct spelling spelling = { .typed = name };

	snprintf(name, sizeof(name), "%.*s", len - dashes, word + dashes);
	for (const struct option *each = known; each->name; each++)
		spelling_consider(&spelling, each->name);
	if (!spelling.nearest)
		return err_set(err, -EINVAL, "unknown option %.*s", len, word);
	if (dashes == 2 && strcmp(spelling.nearest, name) == 0)
		return err_set(err, -EINVAL, "--%s takes no value", name);
	return err_set(err, -EINVAL, "unknown option %.*s; did you mean --%s?", len, word,
		       spelling.nearest);
}

static int take_upstream(struct upstream_config *upstream, struct err *err)
{
	if (upstream->url)
		return err_set(err, -EINVAL,
			       "give " UPSTREAM_FLAG " once, with + between its URLs");
	upstream->url = *optarg ? optarg : NULL;
	return 0;
}

/* Require exactly one back end, and fill in the defaults for an upstream. */
static int check_backend_options(struct arguments *out, struct err *err)
{
	struct upstream_config *upstream = &out->upstream;

	if (!out->root == !upstream->url)
		return err_set(err, -EINVAL,
			       out->root ? "give only one of --root and " UPSTREAM_FLAG
					 : "--root or " UPSTREAM_FLAG " is required");
	if (out->root && (upstream->profile || upstream->requests || upstream->timeout))
		return err_set(err, -EINVAL, "the flags " UPSTREAM_FLAG "-* do not go with --root");
	upstream->requests = upstream->requests ?: UPSTREAM_REQUESTS;
	upstream->timeout = upstream->timeout ?: UPSTREAM_TIMEOUT;
	return 0;
}

/*
 * Handle @option, a result of getopt_long(). @word is the element of argv that it was parsed from,
 * for use in error messages.
 */
static int take_option(struct arguments *out, int option, const char *word, struct err *err)
{
	switch (option) {
	case 'l':
		out->listen = optarg;
		return 0;
	case 'r':
		/* The systemd unit passes both --root and --upstream, one of them empty. */
		out->root = *optarg ? optarg : NULL;
		return 0;
	case 'u':
		return take_upstream(&out->upstream, err);
	case 'p':
		out->upstream.profile = optarg;
		return *optarg ? 0 : err_set(err, -EINVAL, UPSTREAM_PROFILE_FLAG " needs a name");
	case 'n':
		return parse_limit(UPSTREAM_REQUESTS_FLAG, optarg, 1, &out->upstream.requests, err);
	case 'T':
		return parse_limit("--upstream-timeout", optarg, 1, &out->upstream.timeout, err);
	case 'P':
		return parse_limit("--max-peers", optarg, 1, &out->rdma.peers, err);
	case 'C':
		out->tls_cert = optarg;
		return 0;
	case 'K':
		out->tls_key = optarg;
		return 0;
	case 'A':
		out->access_log = optarg;
		return 0;
	case 'L':
		return parse_log_level(optarg, &out->log_level, err);
	case 'a':
		return parse_allowed(optarg, &out->rdma.allowed, err);
	case 'x':
		return parse_ucx_transports(optarg, &out->rdma.ucx_transports, err);
	case 'b':
		out->rdma.busy_poll = true;
		return 0;
	case 'c':
		return parse_limit(CONNECTIONS_FLAG, optarg, 2, &out->limits.connections, err);
	case 'i':
		return parse_limit("--idle-timeout", optarg, 1, &out->limits.idle_timeout, err);
	case 't':
		return parse_limit("--request-timeout", optarg, 1, &out->limits.request_timeout,
				   err);
	case 'h':
		out->help = true;
		return 0;
	case 'V':
		out->version = true;
		return 0;
	case ':':
		return err_set(err, -EINVAL, "%s needs a value", word);
	default:
		return refuse_flag(word, err);
	}
}

int arguments_parse(int argc, char **argv, struct arguments *out, struct err *err)
{
	int option, ret = 0;

	*out = (struct arguments){ .limits = default_limits, .log_level = LOG_LEVEL_INFO };
	optind = 0; /* 0, unlike 1, also resets the internal state of getopt */
	for (int at = 1; !ret && (option = getopt_long(argc, argv, "+:hV", known, NULL)) != -1;
	     at = optind)
		ret = take_option(out, option, argv[at], err);
	if (ret || out->help || out->version)
		return ret;
	if (optind < argc)
		return err_set(err, -EINVAL, "unexpected argument %s", argv[optind]);
	if (!out->listen)
		return err_set(err, -EINVAL, "--listen is required");
	if (check_backend_options(out, err))
		return -EINVAL;
	if (!out->tls_cert != !out->tls_key)
		return err_set(err, -EINVAL, TLS_CERT_FLAG " and " TLS_KEY_FLAG " go together");
	if (parse_listen(out->listen, &out->addr, err) ||
	    read_key("AWS_ACCESS_KEY_ID", &out->keys.access_key, err))
		return -EINVAL;
	return read_key("AWS_SECRET_ACCESS_KEY", &out->keys.secret, err);
}
