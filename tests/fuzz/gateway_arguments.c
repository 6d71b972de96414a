#include "gateway_arguments.h"

#include "arguments.h"
#include "fuzz.h"

void try_gateway_arguments(int argc, char **argv)
{
	struct arguments arguments;
	struct err err = { "" };
	const char *port;

	if (arguments_parse(argc, argv, &arguments, &err)) {
		require(*err.msg);
		return;
	}
	if (arguments.help || arguments.version)
		return;
	port = strrchr(arguments.listen, ':');
	require(!arguments.root != !arguments.upstream.url && port);
	require(arguments.upstream.requests > 0 && arguments.upstream.timeout > 0);
	require(net_addr_port(&arguments.addr) == strtoull(port + 1, NULL, 10));
	require(arguments.addr.sa.sa_family == AF_INET || *arguments.listen == '[');
	require(arguments.rdma.allowed.count <= SUBNETS_MAX);
	require(!arguments.tls_cert == !arguments.tls_key);
	require(arguments.log_level <= LOG_LEVEL_DEBUG);
	require(arguments.limits.connections >= 2);
	require(arguments.limits.idle_timeout > 0 && arguments.limits.request_timeout > 0);
}
