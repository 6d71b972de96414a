#include "rdma.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ports.h"

static void report_port(struct doctor_report *report, const struct fabric_port *port)
{
	char gid[INET6_ADDRSTRLEN + 32] = "no usable GID", address[INET6_ADDRSTRLEN];
	union net_addr addr;

	if (port->gid_index >= 0) {
		net_addr_unpack(port->gid, 0, &addr);
		net_addr_format(&addr, address);
		snprintf(gid, sizeof(gid), "GID %d (%s)", port->gid_index, address);
	}
	report_line(report, port->active && port->gid_index >= 0 ? GRADE_OK : GRADE_WARN,
		    "%s port %u: %s, %s, MTU %u, %s, %s", port->device, port->number, port->state,
		    port->ethernet ? "RoCE" : "InfiniBand", 128u << port->mtu, gid,
		    port->has_dc ? "has DC" : "no DC");
	if (!port->active)
		report_advice("to use it, check its cable and %s",
			      port->ethernet ? "that its interface is up" : "the subnet manager");
	else if (port->gid_index < 0)
		report_advice("give its interface an IP address; check gid_index= and rdma_addr=");
}

static struct fabric_config port_config(const struct doctor *doctor)
{
	return (struct fabric_config){ .settings = &doctor->options->rdma,
				       .local = doctor->ping.local,
				       .peer = doctor->ping.peer };
}

/*
 * A bad port is at most a warning. Whether the mount needs that port becomes clear only later, when
 * check_transport() probes the fabrics.
 */
bool check_ports(struct doctor *doctor)
{
	const struct fabric_settings *settings = &doctor->options->rdma;
	struct fabric_config config = port_config(doctor);
	struct doctor_report *report = &doctor->report;
	bool chosen = settings->device || settings->port;
	struct fabric_port *ports;
	struct err err;
	size_t count;

	if (doctor->options->rdma_off) {
		report_line(report, GRADE_SKIP, "rdma=off");
	} else if (fabric_list_ports(&config, &ports, &count, &err)) {
		report_line(report, chosen ? GRADE_WARN : GRADE_SKIP, "%s", err.msg);
		if (chosen)
			report_advice("compare rdma_dev= and rdma_port= with \"rdma link\"");
	} else {
		for (size_t i = 0; i < count; i++)
			report_port(report, &ports[i]);
		free(ports);
	}
	return true;
}

/*
 * The state of the callback that prints each probe's result while s3_negotiate() tries the fabrics.
 */
struct probe_observer {
	struct doctor *doctor;
	const struct fabric_ops *last; /* the last fabric that was probed */
	/* The GET probe failed, so the fabric's other operations fail without being probed. */
	bool get_failed;
};

static void report_operation(struct probe_observer *observer, enum store_op op, int result,
			     const char *why_not)
{
	struct doctor_report *report = &observer->doctor->report;

	if (op == STORE_GET)
		observer->get_failed = result && result != -EOPNOTSUPP && result != -ENODATA;
	if (!result) {
		report_line(report, GRADE_OK, "a token moved the right bytes");
	} else if (result == -ENODATA) {
		report_line(report, GRADE_SKIP, "%s", why_not);
	} else if (op != STORE_GET && observer->get_failed) {
		report_line(report, GRADE_SKIP, "the get check failed");
	} else {
		report_line(report, GRADE_WARN, "%s", why_not);
		report_advice(result == -EOPNOTSUPP || result == -EPROTO
				      ? "if the store is meant to take such tokens, see its log; "
					"on one host, run both as one user"
				      : "check that the store's NIC can reach ours, and for dc, "
					"gid_index= and dc_key=");
	}
}

static void on_probe_result(void *context, const struct fabric_ops *fabric, enum store_op op,
			    int result, const char *why_not)
{
	struct probe_observer *observer = context;
	struct doctor_report *report = &observer->doctor->report;
	const char *topic = report->topic;
	char label[32];

	observer->last = fabric;
	snprintf(label, sizeof(label), "%s %s", fabric->name,
		 op < STORE_OPS ? store_op_name(op) : "");
	report->topic = label;
	if (op < STORE_OPS)
		report_operation(observer, op, result, why_not);
	else if (result) /* missing hardware is normal, unless the user named the fabric */
		report_line(report,
			    result == -ENODEV && !observer->doctor->options->fabric ? GRADE_SKIP
										    : GRADE_WARN,
			    "%s", why_not);
	report->topic = topic;
}

static void report_untried(struct doctor_report *report, const struct fabric_ops *last)
{
	const char *topic = report->topic;
	bool past = false;

	for (const struct fabric_ops *const *ops = fabric_table; *ops; ops++) {
		report->topic = (*ops)->name;
		if (past)
			report_line(report, GRADE_SKIP, "not needed");
		past |= *ops == last;
	}
	report->topic = topic;
}

/* No fabric works. If this host has an RDMA NIC all the same, say what each fabric would need. */
static void advise_on_nic(struct doctor *doctor)
{
	struct fabric_config config = port_config(doctor);
	struct fabric_port *ports;
	struct err err;
	size_t count;

	if (fabric_list_ports(&config, &ports, &count, &err))
		return;
	free(ports);
	report_advice("dc needs a ConnectX-5 or later, and a store that speaks cuObject");
	report_advice("rc needs an IP address on the port (IPoIB on InfiniBand), and "
		      "s3rdma-gateway; its --upstream serves any store");
	if (!*doctor->options->rdma.ucx_transports.names)
		report_advice("failing both, give ucx_transports=ib, and the gateway "
			      "--ucx-transports sysv,ib; that opens the memory of both programs to "
			      "every host on the fabric");
}

bool check_transport(struct doctor *doctor)
{
	struct s3_rdma_config config = mount_rdma_config(doctor->options);
	struct probe_observer observer = { .doctor = doctor };
	struct doctor_report *report = &doctor->report;
	struct err err;

	if (doctor->options->rdma_off) {
		report_line(report, GRADE_OK, "http, as rdma=off");
		return true;
	}
	config.report = on_probe_result;
	config.context = &observer;
	if (s3_negotiate(doctor->mount.s3, &config, &err)) {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		report_advice("check that both ends have this fabric; rdma=auto takes what works");
		advise_on_nic(doctor);
		return false;
	}
	if (!config.fabric)
		report_untried(report, observer.last);
	if (s3_fabric(doctor->mount.s3) != fabric_http()) {
		report_line(report, GRADE_OK, "%s, for each operation that is ok above",
			    s3_fabric(doctor->mount.s3)->ops->name);
	} else {
		report_line(report, GRADE_WARN, "http, as no fabric passed");
		report_advice("that costs only speed; rdma=off saves the search");
		advise_on_nic(doctor);
	}
	return true;
}

static void report_pool(struct doctor *doctor, const char *fabric)
{
	uint64_t limit = fabric_raise_lock_limit();
	struct doctor_report *report = &doctor->report;
	struct cache_status pool;
	bool whole;

	cache_status(doctor->mount.cache, &pool);
	whole = pool.registered_bytes == pool.pool_bytes;
	report_line(report, whole ? GRADE_OK : GRADE_WARN,
		    "%s registered %s of the pool's %s; the lock limit is %s", fabric,
		    size_text(pool.registered_bytes).text, size_text(pool.pool_bytes).text,
		    limit == UINT64_MAX ? "off" : size_text(limit).text);
	if (!whole)
		report_advice("the rest goes by HTTP: raise \"ulimit -l\" (LimitMEMLOCK= "
			      "in systemd), or lower mem=");
}

/*
 * A mount fills its buffer pool sooner or later, so a pool that is larger than the host's or
 * cgroup's memory is a failure. Check this before creating the pool, because even a trial of such a
 * pool could bring the host down.
 */
static bool pool_fits(struct doctor *doctor)
{
	struct err err;

	if (!mount_check_memory(doctor->options, &err))
		return true;
	report_line(&doctor->report, GRADE_FAIL, "%s", err.msg);
	report_advice(MOUNT_MEMORY_ADVICE);
	return false;
}

/*
 * Create the pool for real, to see how much of it gets registered. RLIMIT_MEMLOCK alone says
 * little: root may exceed it, and the shared memory that ucx uses is not locked.
 */
bool check_memory(struct doctor *doctor)
{
	const struct fabric_ops *ops = s3_fabric(doctor->mount.s3)->ops;
	struct err err;

	if (!pool_fits(doctor))
		return false;
	if (mount_create_cache(&doctor->mount, COMMIT_NOTHING, &err)) {
		report_line(&doctor->report, GRADE_FAIL, "%s", err.msg);
		report_advice("make room for mem=, which is %s, or lower it",
			      size_text(doctor->options->mem).text);
		return false;
	}
	if (ops == fabric_http()->ops)
		report_line(&doctor->report, GRADE_OK, "a pool of %s; HTTP locks none of it",
			    size_text(doctor->options->mem).text);
	else
		report_pool(doctor, ops->name);
	/*
	 * Free the pool, because check_round_trip() needs part of the locked-memory limit for its
	 * own buffer.
	 */
	cache_destroy(doctor->mount.cache);
	doctor->mount.cache = NULL;
	return true;
}
