/* Lists the RDMA devices and their ports, and picks the GID that a store is likeliest to reach. */
#include "ports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"

#if HAVE_DC
#include <infiniband/mlx5dv.h>
#else
#define mlx5dv_is_supported(device) false
#endif

/* How likely it is that the store can reach a GID, from the worst to the best. */
enum gid_score {
	UNUSABLE,
	ROUTABLE,
	IPV4,
	SAME_FAMILY,  /* has the store's IP version, as both ends must use the same */
	SAME_ADDRESS, /* is the local address of our HTTP connection to the store */
};

/*
 * A RoCE port lists each address twice, for RoCE v1 and for RoCE v2. We take only v2 entries,
 * because only v2 can be routed, and it is what servers use.
 */
static enum gid_score rate_gid(const struct ibv_gid_entry *entry,
			       const struct fabric_config *config)
{
	const struct fabric_settings *settings = config->settings;
	union net_addr addr;

	net_addr_unpack(entry->gid.raw, 0, &addr);
	if (!entry->gid.global.subnet_prefix && !entry->gid.global.interface_id)
		return UNUSABLE;
	if (settings->gid_index >= 0)
		return entry->gid_index == (unsigned)settings->gid_index ? ROUTABLE : UNUSABLE;
	if (settings->addr.sa.sa_family && !net_addr_same_ip(&addr, &settings->addr))
		return UNUSABLE;
	if (entry->gid_type == IBV_GID_TYPE_IB)
		return entry->gid_index == 0 ? SAME_FAMILY : UNUSABLE;
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || net_addr_is_link_local(&addr))
		return UNUSABLE;
	if (net_addr_same_ip(&addr, &config->local))
		return SAME_ADDRESS;
	if (addr.sa.sa_family == config->peer.sa.sa_family)
		return SAME_FAMILY;
	return addr.sa.sa_family == AF_INET ? IPV4 : ROUTABLE;
}

int fabric_query_port(struct ibv_context *context, unsigned number,
		      const struct fabric_config *config, struct fabric_port *out)
{
	struct ibv_port_attr attr;
	int ret = ibv_query_port(context, number, &attr);

	if (ret)
		return -ret;
	*out = (struct fabric_port){
		.number = number,
		.state = ibv_port_state_str(attr.state),
		.active = attr.state == IBV_PORT_ACTIVE,
		.ethernet = attr.link_layer == IBV_LINK_LAYER_ETHERNET,
		.has_dc = mlx5dv_is_supported(context->device),
		.lid = attr.lid,
		.mtu = attr.active_mtu,
		.gid_index = -1,
	};
	snprintf(out->device, sizeof(out->device), "%s", ibv_get_device_name(context->device));
	for (int i = 0; i < attr.gid_tbl_len; i++) {
		struct ibv_gid_entry entry;
		enum gid_score score = ibv_query_gid_ex(context, number, i, &entry, 0)
					       ? UNUSABLE
					       : rate_gid(&entry, config);

		if (score > out->gid_score) {
			out->gid_score = score;
			out->gid_index = i;
			memcpy(out->gid, entry.gid.raw, sizeof(out->gid));
		}
	}
	return 0;
}

struct port_list {
	struct fabric_port *items;
	size_t count;
};

static int add_port(struct port_list *list, struct ibv_context *context, unsigned number,
		    const struct fabric_config *config)
{
	struct fabric_port *items = reallocarray(list->items, list->count + 1, sizeof(*items));
	int ret = items ? fabric_query_port(context, number, config, &items[list->count]) : -ENOMEM;

	if (items)
		list->items = items;
	list->count += !ret;
	return ret;
}

/* Add the matching ports of @device to @list. If there are none, @err says why. */
static void add_device(struct port_list *list, struct ibv_device *device,
		       const struct fabric_config *config, struct err *err)
{
	const char *name = ibv_get_device_name(device);
	struct ibv_context *context = ibv_open_device(device);
	unsigned wanted = config->settings->port;
	struct ibv_device_attr attr;
	int ret;

	if (!context) {
		err_from_errno(err, "cannot open %s", name);
		return;
	}
	ret = -ibv_query_device(context, &attr);
	for (unsigned number = 1; !ret && number <= attr.phys_port_cnt; number++)
		if (!wanted || wanted == number)
			ret = add_port(list, context, number, config);
	if (ret)
		err_format(err, "cannot query %s: %s", name, strerror(-ret));
	else
		err_format(err, "%s has no port %u", name, wanted);
	ibv_close_device(context);
}

static bool has_name(struct ibv_device *device, const char *name)
{
	return !name || strcmp(ibv_get_device_name(device), name) == 0;
}

static int no_device(const char *name, struct err *err)
{
	return name ? err_set(err, -ENODEV, "this host has no RDMA device called \"%s\"", name)
		    : err_set(err, -ENODEV, "this host has no RDMA device");
}

int fabric_list_ports(const struct fabric_config *config, struct fabric_port **out, size_t *count,
		      struct err *err)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct port_list list = { 0 };
	int ret = no_device(config->settings->device, err);

	if (!devices)
		return ret;
	for (struct ibv_device **device = devices; *device; device++)
		if (has_name(*device, config->settings->device))
			add_device(&list, *device, config, err);
	ibv_free_device_list(devices);
	if (!list.count) {
		free(list.items);
		return ret;
	}
	*out = list.items;
	*count = list.count;
	return 0;
}

int fabric_open_device(const char *name, struct ibv_context **out, struct err *err)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;
	int ret = no_device(name, err);

	if (!devices)
		return ret;
	while (*device && !has_name(*device, name))
		device++;
	if (*device) {
		*out = ibv_open_device(*device);
		ret = *out ? 0 : err_sys(err, "cannot open %s", name);
	}
	ibv_free_device_list(devices);
	return ret;
}
