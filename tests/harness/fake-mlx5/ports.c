/*
 * ports.c: the devices and their ports, as FAKE_MLX5_PORTS describes them and a test changes them.
 *
 * Descriptions are separated by ';', and each is
 *
 *     DEVICE DRIVER NUMBER active|down ethernet|infiniband LID MTU GID,GID,...
 *
 * where a GID is v1=ADDRESS, v2=ADDRESS, ib=ADDRESS, or - for an empty entry.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake.h"

struct port_description {
	char device[IBV_SYSFS_NAME_MAX], driver[16];
	unsigned number;
	struct port port;
};

static struct device devices[8];
static unsigned device_count;

static bool parse_gid(const char *text, struct gid *gid)
{
	if (!strcmp(text, "-"))
		return true;
	if (!strncmp(text, "v1=", 3))
		gid->type = IBV_GID_TYPE_ROCE_V1;
	else if (!strncmp(text, "v2=", 3))
		gid->type = IBV_GID_TYPE_ROCE_V2;
	else if (!strncmp(text, "ib=", 3))
		gid->type = IBV_GID_TYPE_IB;
	else
		return false;
	gid->valid = inet_pton(AF_INET6, text + 3, gid->value.raw) == 1;
	return gid->valid;
}

static bool parse_description(const char *text, struct port_description *out)
{
	char state[16], link[16], table[1024], *rest = table;
	struct port *port = &out->port;
	unsigned mtu;

	memset(out, 0, sizeof(*out));
	if (sscanf(text, "%63s %15s %u %15s %15s %hu %u %1023s", out->device, out->driver,
		   &out->number, state, link, &port->lid, &mtu, table) != 8 ||
	    out->number < 1 || out->number > MAX_PORTS || mtu < 256)
		return false;
	port->state = strcmp(state, "active") ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
	port->link_layer =
		strcmp(link, "ethernet") ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
	port->mtu = IBV_MTU_256 + log2_floor(mtu / 256);
	for (unsigned i = 0; rest; i++)
		if (i == GID_TABLE_LEN || !parse_gid(strsep(&rest, ","), &port->gids[i]))
			return false;
	return true;
}

struct device *device_named(const char *name)
{
	for (unsigned i = 0; i < device_count; i++)
		if (!strcmp(devices[i].ibv.name, name))
			return &devices[i];
	return NULL;
}

static bool add_port(const char *text)
{
	struct port_description wanted;
	struct device *device;

	if (!parse_description(text, &wanted))
		return false;
	device = device_named(wanted.device);
	if (!device) {
		if (device_count == ARRAY_SIZE(devices))
			return false;
		device = &devices[device_count++];
		memcpy(device->ibv.name, wanted.device, sizeof(wanted.device));
		device->ibv.node_type = IBV_NODE_CA;
		device->ibv.transport_type = IBV_TRANSPORT_IB;
		device->mlx5 = !strcmp(wanted.driver, "mlx5");
	}
	device->ports[wanted.number - 1] = wanted.port;
	device->port_count = MAX(device->port_count, wanted.number);
	return true;
}

__attribute__((constructor)) static void add_ports(void)
{
	char *all = strdup(getenv("FAKE_MLX5_PORTS") ?: ""), *rest = all;

	while (rest && *rest) {
		const char *text = strsep(&rest, ";");

		if (!add_port(text))
			violation("FAKE_MLX5_PORTS: cannot use \"%s\"", text);
	}
	free(all);
}

struct device *device_at(unsigned index)
{
	return index < device_count ? &devices[index] : NULL;
}

struct device *device_of(const struct verbs_object *object)
{
	return container_of(object->owner->context.device, struct device, ibv);
}

struct port *port_of(const struct verbs_object *object, unsigned number)
{
	struct device *device = device_of(object);

	return number >= 1 && number <= device->port_count ? &device->ports[number - 1] : NULL;
}

static bool same_gids(const struct port *a, const struct port *b)
{
	for (unsigned i = 0; i < GID_TABLE_LEN; i++)
		if (a->gids[i].type != b->gids[i].type ||
		    memcmp(a->gids[i].value.raw, b->gids[i].value.raw, sizeof(union ibv_gid)) != 0)
			return false;
	return true;
}

bool port_change(const char *description)
{
	struct port_description next;
	struct device *device;
	struct port *port;

	if (!parse_description(description, &next))
		return false;
	device = device_named(next.device);
	if (!device || next.number > device->port_count)
		return false;
	port = &device->ports[next.number - 1];
	if (port->state != next.port.state)
		event_for_port(device, next.number,
			       next.port.state == IBV_PORT_ACTIVE ? IBV_EVENT_PORT_ACTIVE
								  : IBV_EVENT_PORT_ERR);
	if (port->lid != next.port.lid)
		event_for_port(device, next.number, IBV_EVENT_LID_CHANGE);
	if (!same_gids(port, &next.port))
		event_for_port(device, next.number, IBV_EVENT_GID_CHANGE);
	*port = next.port;
	return true;
}
