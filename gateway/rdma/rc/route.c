#include "rdma/rc/route.h"

#include <ifaddrs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

/* connect() on a datagram socket sends nothing. It only looks up the route. */
int rc_route_source(const union net_addr *remote, union net_addr *out, struct err *err)
{
	int fd = socket(remote->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t len = sizeof(*out);
	uint8_t ip[16];
	int ret = 0;

	if (fd < 0)
		return err_sys(err, "cannot create a socket");
	if (connect(fd, &remote->sa, sizeof(*remote)) || getsockname(fd, &out->sa, &len))
		ret = err_sys(err, "no route");
	close(fd);
	if (ret)
		return ret;
	net_addr_pack(out, ip);
	net_addr_unpack(ip, 0, out);
	return 0;
}

int rc_route_bind(struct rdma_event_channel *channel, const union net_addr *local, void *context,
		  struct rdma_cm_id **out, struct err *err)
{
	union net_addr addr = *local;
	char ip[INET6_ADDRSTRLEN];
	struct rdma_cm_id *id;

	if (rdma_create_id(channel, &id, context, RDMA_PS_TCP))
		return err_sys(err, "cannot use the connection manager");
	if (rdma_bind_addr(id, &addr.sa) == 0 && id->verbs) {
		*out = id;
		return 0;
	}
	rdma_destroy_id(id);
	net_addr_format(local, ip);
	return err_set(err, -ENODEV, "the route is from %s, which has no RDMA device", ip);
}

/*
 * Whether @local belongs to an RDMA device. Trying to bind to it is the only test that works alike
 * for RoCE, InfiniBand and iWARP, and through VLANs and bonds.
 */
static bool has_device(const union net_addr *local)
{
	struct rdma_cm_id *id;
	struct err ignored;

	if (rc_route_bind(NULL, local, NULL, &id, &ignored))
		return false;
	rdma_destroy_id(id);
	return true;
}

static void find_rdma_subnets(struct subnets *set)
{
	struct ifaddrs *interfaces;

	if (getifaddrs(&interfaces))
		return;
	set->count = 0;
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
		union net_addr addr, mask;

		if (net_addr_from(each->ifa_addr, &addr) &&
		    net_addr_from(each->ifa_netmask, &mask) && has_device(&addr))
			subnets_add(set, &addr, &mask);
	}
	freeifaddrs(interfaces);
}

bool rc_subnets_contain(struct rc_subnets *subnets, const union net_addr *addr)
{
	LOCK_GUARD(&subnets->lock);

	if (clock_now() >= subnets->valid_until) {
		find_rdma_subnets(&subnets->set);
		subnets->valid_until = clock_now() + SEC;
	}
	return subnets_contain(&subnets->set, addr);
}

void rc_subnets_init(struct rc_subnets *subnets)
{
	*subnets = (struct rc_subnets){ 0 };
	pthread_mutex_init(&subnets->lock.mutex, NULL);
}

void rc_subnets_fini(struct rc_subnets *subnets)
{
	pthread_mutex_destroy(&subnets->lock.mutex);
}
