#include "arguments.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"

#define LIMIT_MAX 1000000U

static const struct client_limits default_limits = {
	.connections = 2048,
	.idle = 150, /* over the two minutes for which libcurl reuses a connection */
	.patience = 30,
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

int arguments_parse(int argc, char **argv, struct arguments *out, struct err *err)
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
	struct client_limits *limits = &out->limits;
	int option, ret = 0;

	*out = (struct arguments){ .limits = default_limits };
	optind = 0; /* which also makes getopt forget any other command line */
	for (int at = 1; !ret && (option = getopt_long(argc, argv, "+:hV", known, NULL)) != -1;
	     at = optind) {
		if (option == 'l')
			out->listen = optarg;
		else if (option == 'r')
			out->root = optarg;
		else if (option == 'a')
			ret = parse_allowed(optarg, &out->rdma.allowed, err);
		else if (option == 'b')
			out->rdma.busy_poll = true;
		else if (option == 'c')
			ret = parse_limit(CONNECTIONS_FLAG, optarg, 2, &limits->connections, err);
		else if (option == 'i')
			ret = parse_limit("--idle-timeout", optarg, 1, &limits->idle, err);
		else if (option == 't')
			ret = parse_limit("--request-timeout", optarg, 1, &limits->patience, err);
		else if (option == 'h')
			out->help = true;
		else if (option == 'V')
			out->version = true;
		else if (option == ':')
			ret = err_set(err, -EINVAL, "%s needs a value", argv[at]);
		else
			ret = err_set(err, -EINVAL, "unknown option %s", argv[at]);
	}
	if (ret || out->help || out->version)
		return ret;
	if (optind < argc)
		return err_set(err, -EINVAL, "unexpected argument %s", argv[optind]);
	if (!out->listen || !out->root)
		return err_set(err, -EINVAL, "%s is required", out->listen ? "--root" : "--listen");
	if (parse_listen(out->listen, &out->addr, err) ||
	    read_variable("AWS_ACCESS_KEY_ID", &out->keys.access_key, err))
		return -EINVAL;
	return read_variable("AWS_SECRET_ACCESS_KEY", &out->keys.secret, err);
}
