/*
 * rdma_negotiation.c: chooses the RDMA fabric when mounting. It probes the fabrics in turn, and
 * keeps the one on which the most operations work. In a tie, the earlier one in fabric_table wins.
 */
#include <string.h>

#include "rdma_probe.h"
#include "s3/endpoints/refresh.h"

/*
 * There may be dozens of NIC ports and of servers, and each pair that cannot reach each other may
 * cost a time-out. So only a few of each are tried.
 */
enum {
	PORTS_TO_TRY = 3,
	SERVERS_TO_TRY = 3,
};

struct negotiation {
	struct s3 *s3;
	const struct s3_rdma_config *config;
	struct probe probe;

	struct s3_rdma_dialect best; /* plain HTTP until an operation works on some fabric */
	struct s3_token_proof proof; /* which operations work on @best */
	bool settled;		     /* no other fabric could do better */
};

static void report(const struct negotiation *negotiation, const struct fabric_ops *ops,
		   enum store_op op, int result, const struct err *why)
{
	if (negotiation->config->report)
		negotiation->config->report(negotiation->config->context, ops, op, result,
					    why->msg);
}

/*
 * RDMA through a NIC is not encrypted. So with an https endpoint, such a fabric is used only if the
 * user has named it.
 */
static bool would_bypass_tls(const struct negotiation *negotiation, const struct fabric_ops *ops)
{
	const struct s3_endpoint_pool *pool = &negotiation->s3->pool;

	if (negotiation->config->fabric || !ops->has_ports)
		return false;
	for (unsigned i = 0; i < pool->endpoint_count; i++)
		if (skip_prefix(pool->endpoints[i].url.origin, "https:"))
			return true;
	return false;
}

/*
 * Open a fabric, and make the client use it. @choice selects the NIC port: 0 for the one likeliest
 * to reach the store, 1 for the next, and so on.
 */
static int open_fabric(struct negotiation *negotiation, const struct fabric_ops *ops,
		       unsigned choice, struct err *err)
{
	const struct fabric_settings *settings = negotiation->config->settings;
	const struct s3_endpoint *endpoint = negotiation->probe.server->endpoint;
	struct s3 *s3 = negotiation->s3;
	struct s3_rdma_dialect dialect = s3_http_dialect(s3, "");
	const char *names[S3_SERVERS_MAX + 1] = { 0 };
	struct fabric_config config = { .settings = settings,
					.store_names = names,
					.choice = choice };
	int ret;

	ASSUME_LOCKED(&s3->pool.lock); /* no request or background task is under way */
	config.local = endpoint->local;
	config.peer = endpoint->peer;

	for (unsigned i = 0; i < s3->pool.endpoint_count; i++)
		names[i] = s3->pool.endpoints[i].url.host;
	ret = ops->open(&config, &dialect.fabric, err);
	if (ret)
		return ret;
	/* TLS is checked only after opening, because "no NIC" is the more useful error. */
	if (would_bypass_tls(negotiation, ops)) {
		ops->close(dialect.fabric);
		return err_set(err, -EPERM,
			       "it is not encrypted, so an https endpoint needs rdma=%s",
			       ops->name);
	}
	dialect.header = ops->token_header;
	if (ops->header_varies && settings->token_header)
		dialect.header = settings->token_header;
	dialect.custom_header = strcasecmp(dialect.header, ops->token_header) != 0;
	s3->dialect = dialect;
	return 0;
}

/*
 * Probe the fabric that has just been opened. Keep it if it beats the best so far, and close the
 * loser.
 */
static int compete(struct negotiation *negotiation, struct s3_token_proof *proof,
		   int results[STORE_OPS])
{
	struct s3_rdma_dialect *dialect = &negotiation->s3->dialect;
	struct fabric *loser = dialect->fabric;
	int ret = probe_tokens(&negotiation->probe,
			       negotiation->config->keep_checksum ? NULL : &dialect->checksum,
			       proof, results);

	if (proof->count > negotiation->proof.count) {
		loser = negotiation->best.fabric;
		negotiation->best = *dialect;
		negotiation->proof = *proof;
	}
	*dialect = negotiation->best;
	loser->ops->close(loser);
	return ret;
}

static int try_port(struct negotiation *negotiation, const struct fabric_ops *ops, unsigned choice,
		    struct err *err)
{
	struct s3_token_proof proof = { 0 };
	int results[STORE_OPS], ret = open_fabric(negotiation, ops, choice, err);

	if (!ret) {
		ret = compete(negotiation, &proof, results);
		*err = proof.why_not[STORE_GET];
	}
	if (!ret || !choice)
		report(negotiation, ops, STORE_OPS, ret, err);
	if (ret)
		return ret;
	negotiation->settled = true;
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++) {
		negotiation->settled &= !results[*op] || results[*op] == PROBE_UNTRIED;
		report(negotiation, ops, *op, results[*op], &proof.why_not[*op]);
	}
	return proof.count ? 0 : -EOPNOTSUPP;
}

/*
 * Try several NIC ports, since the most promising one may be on another network than the store. If
 * all fail, report the failure of the first port.
 */
static int try_fabric(struct negotiation *negotiation, const struct fabric_ops *ops,
		      struct err *err)
{
	int ret = try_port(negotiation, ops, 0, err);
	struct err later;

	for (unsigned choice = 1;
	     ret && ops->has_ports && choice < PORTS_TO_TRY && !negotiation->settled; choice++)
		if (try_port(negotiation, ops, choice, &later) == 0)
			return 0;
	return ret;
}

static int try_fabrics(struct negotiation *negotiation, struct err *reasons)
{
	if (negotiation->config->fabric)
		return try_fabric(negotiation, negotiation->config->fabric, reasons);
	*reasons = (struct err){ 0 };
	for (const struct fabric_ops *const *ops = fabric_table; *ops && !negotiation->settled;
	     ops++) {
		struct err so_far = *reasons, err;

		if (try_fabric(negotiation, *ops, &err))
			err_format(reasons, "%s%s%s: %s", so_far.msg, *so_far.msg ? "; " : "",
				   (*ops)->name, err.msg);
	}
	return 0;
}

/*
 * No fabric works with the server @first, so try the servers after it. Return: whether some fabric
 * works with one of them.
 */
static bool try_others(struct negotiation *negotiation, const struct s3_server *first)
{
	struct s3_endpoint_pool *pool = &negotiation->s3->pool;
	struct s3_endpoint *end = pool->endpoints + pool->endpoint_count;
	unsigned tried = 1;
	struct err ignored;

	for (struct s3_endpoint *each = first->endpoint + 1;
	     each < end && tried < SERVERS_TO_TRY && !negotiation->proof.count &&
	     !negotiation->settled;
	     each++) {
		struct s3_server *server = s3_endpoint_get_server(each);

		if (!server)
			continue;
		probe_fini(&negotiation->probe);
		probe_init(&negotiation->probe, negotiation->s3, server,
			   negotiation->config->read_only);
		try_fabrics(negotiation, &ignored);
		/*
		 * The probe's pointer to @server stays valid without this reference, as no server
		 * is retired before s3_refresh_start().
		 */
		s3_server_put(server);
		tried++;
	}
	return negotiation->proof.count;
}

int s3_negotiate(struct s3 *s3, const struct s3_rdma_config *config, struct err *err)
{
	struct negotiation negotiation = { .s3 = s3,
					   .config = config,
					   .best = s3_http_dialect(s3, "") };
	struct s3_server *first = s3_endpoint_get_server(s3->first);
	int ret;

	fabric_raise_lock_limit();
	probe_init(&negotiation.probe, s3, first, config->read_only);
	ret = try_fabrics(&negotiation, err);
	if (negotiation.proof.count) {
		s3_tokens_reset(&first->tokens, &negotiation.proof);
	} else if (try_others(&negotiation, first)) {
		s3_refresh_recheck(first);
		ret = 0;
	} else {
		s3->dialect.why_none = *err;
	}
	s3->proved_count = negotiation.proof.count;
	probe_fini(&negotiation.probe);
	s3_server_put(first);
	if (CPU_COUNT(&s3->dialect.fabric->home.cpus))
		http_engine_move(s3->http, &s3->dialect.fabric->home);

	s3_stats_forget_probes(&s3->stats);
	return ret ? err_wrap(err, ret, "cannot use rdma=%s", config->fabric->name) : 0;
}
