#include "rdma.h"

#include <stdlib.h>
#include <string.h>

#include "base/parse.h"

static bool set_rdma(struct options *options, const char *value)
{
	options->rdma_off = strcmp(value, "off") == 0;
	options->fabric = fabric_by_name(value);
	return options->rdma_off || options->fabric || strcmp(value, "auto") == 0;
}

static bool parse_decimal_or_hex(const char *value, uint64_t max, uint64_t *out)
{
	bool hex = strncasecmp(value, "0x", 2) == 0;

	value += hex ? 2 : 0;
	return parse_digits(value, strlen(value), hex ? 16 : 10, out) == 0 && *out <= max;
}

static bool set_rdma_addr(struct options *options, const char *value)
{
	return net_addr_parse(value, 0, &options->rdma.addr) == 0;
}

static bool set_rdma_dev(struct options *options, const char *value)
{
	options->rdma.device = value;
	return *value;
}

static bool set_rdma_port(struct options *options, const char *value)
{
	uint64_t port = 0;
	bool valid = parse_decimal_or_hex(value, UINT8_MAX, &port) && port;

	options->rdma.port = port;
	return valid;
}

static bool set_gid_index(struct options *options, const char *value)
{
	uint64_t index = 0;
	bool valid = parse_decimal_or_hex(value, UINT8_MAX, &index);

	options->rdma.gid_index = index;
	return valid;
}

static bool set_dc_key(struct options *options, const char *value)
{
	return parse_decimal_or_hex(value, UINT64_MAX, &options->rdma.dc_key);
}

/*
 * Set the HTTP header that carries the RDMA token. Its name must contain "rdma", so that it cannot
 * clash with a header that means something else to S3.
 */
static bool set_rdma_header(struct options *options, const char *value)
{
	options->rdma.token_header = value;
	return option_is_plain_name(value) && strcasestr(value, "rdma");
}

static bool set_rdma_allow(struct options *options, const char *value)
{
	return subnets_parse(&options->rdma.allowed, value) == 0;
}

static bool set_rdma_connections(struct options *options, const char *value)
{
	return option_parse_u32(value, 10, UINT16_MAX, &options->rdma.connections) &&
	       options->rdma.connections;
}

static bool set_ucx_transports(struct options *options, const char *value)
{
	return ucx_transports_parse(value, &options->rdma.ucx_transports) == 0;
}

const struct option_spec rdma_option_specs[] = {
	{ "rdma", "FABRIC", set_rdma, "auto, off, dc, rc or ucx",
	  "auto (default), off, dc, rc or ucx" },
	{ "rdma_dev", "NAME", set_rdma_dev, "a device's name, such as mlx5_0",
	  "the NIC for dc and rc (default: detected)" },
	{ "rdma_port", "N", set_rdma_port, "a port's number, from 1 to 255",
	  "the NIC's port (default: detected)" },
	{ "rdma_addr", "ADDRESS", set_rdma_addr, "an IPv4 or IPv6 address",
	  "the NIC's IP address (default: detected)" },
	{ "gid_index", "N", set_gid_index, "a number from 0 to 255",
	  "the port's GID, for dc (default: detected)" },
	{ "dc_key", "N", set_dc_key, "a number of up to 64 bits, in decimal or as 0x and hex",
	  "the server's DC key (default: 0xffeeddcc)", true },
	{ "rdma_header", "NAME", set_rdma_header,
	  "a header's name with \"rdma\" in it, such as x-rdma-info",
	  "the header for dc's tokens (default: x-amz-rdma-token)" },
	{ "rdma_allow", "SUBNET+...", set_rdma_allow,
	  "addresses or subnets, such as 192.0.2.0/24+2001:db8::1",
	  "the servers that may connect by rc" },
	{ "rdma_connections", "N", set_rdma_connections, "a number from 1 to 65535",
	  "the most rc connections to accept (default: 1024)" },
	{ "ucx_transports", "NAME+...", set_ucx_transports,
	  "names of UCX's transports, such as sysv+ib",
	  "what ucx may use; name only trusted networks (default: sysv)" },
	{ 0 },
};

/*
 * Take defaults from the environment variables that versitygw's clients use, since versitygw's
 * users already have them set. Options on the command line are applied later, and override them.
 */
int rdma_options_default(struct options *options, struct err *err)
{
	static const struct {
		const char *name, *option;
	} variables[] = {
		{ "VGWRDMA_RDMA_DEV", "rdma_dev" },
		{ "VGWRDMA_RDMA_PORT", "rdma_port" },
		{ "VGWRDMA_GID_INDEX", "gid_index" },
		{ "VGWRDMA_DC_KEY", "dc_key" },
	};
	int ret = 0;

	options->rdma = (struct fabric_settings)FABRIC_SETTINGS_DEFAULT;
	for (size_t i = 0; i < ARRAY_SIZE(variables) && !ret; i++) {
		const char *name = variables[i].name, *value = getenv(name);

		if (value && *value)
			ret = option_apply(options,
					   option_find_in(rdma_option_specs, variables[i].option),
					   name, value, err);
	}
	return ret;
}
