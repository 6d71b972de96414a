/* Finding the fabric on which the most operations work. Of equals, the first in the table wins. */
#include <string.h>

#include "rdma_probe.h"

/* One that cannot reach the other may cost a time-out, and there may be dozens of each. */
enum {
	PORTS_TO_TRY = 3,
	SERVERS_TO_TRY = 3,
};

struct negotiation {
	struct s3 *s3;
	const struct s3_rdma_config *config;
	struct probe probe;

	struct s3_dialect best; /* HTTP's, until a fabric proves anything */
	struct s3_proof proof;	/* of that */
	bool settled;		/* no other fabric could do better */
};

static void report(const struct negotiation *talks, const struct fabric_ops *ops, enum store_op op,
		   int result, const struct err *why)
{
	if (talks->config->report)
		talks->config->report(talks->config->context, ops, op, result, why->msg);
}

/* A NIC carries the bytes in the clear, so whoever has asked for TLS must ask for that too. */
static bool would_bypass_tls(const struct negotiation *talks, const struct fabric_ops *ops)
{
	const struct s3_roster *roster = &talks->s3->roster;

	if (talks->config->fabric || !ops->has_ports)
		return false;
	for (unsigned i = 0; i < roster->endpoint_count; i++)
		if (skip_prefix(roster->endpoints[i].url.origin, "https:"))
			return true;
	return false;
}

static int open_fabric(struct negotiation *talks, const struct fabric_ops *ops, unsigned choice,
		       struct err *err)
{
	const struct fabric_settings *settings = talks->config->settings;
	const struct s3_endpoint *endpoint = talks->probe.server->endpoint;
	struct s3 *s3 = talks->s3;
	struct s3_dialect dialect = s3_http_dialect(s3, "");
	const char *names[S3_SERVERS_MAX + 1] = { 0 };
	struct fabric_config config = {
		.settings = settings,
		.store_names = names,
		.local = endpoint->local,
		.peer = endpoint->peer,
		.choice = choice,
	};
	int ret;

	for (unsigned i = 0; i < s3->roster.endpoint_count; i++)
		names[i] = s3->roster.endpoints[i].url.host;
	ret = ops->open(&config, &dialect.fabric, err);
	if (ret)
		return ret;
	if (would_bypass_tls(talks, ops)) { /* only now, as a lack of NICs is the better reason */
		ops->close(dialect.fabric);
		return err_set(err, -EPERM,
			       "it is not encrypted, so an https endpoint needs rdma=%s",
			       ops->name);
	}
	dialect.header = ops->token_header;
	if (ops->header_varies && settings->token_header)
		dialect.header = settings->token_header;
	dialect.foreign = strcasecmp(dialect.header, ops->token_header) != 0;
	s3->dialect = dialect;
	return 0;
}

/* Try the fabric that has just been opened, and close whichever is worse of it and the best. */
static int compete(struct negotiation *talks, struct s3_proof *proof, int results[STORE_OPS])
{
	struct s3_dialect *dialect = &talks->s3->dialect;
	struct fabric *loser = dialect->fabric;
	int ret = probe_all(&talks->probe, talks->config->keep_checksum ? NULL : &dialect->checksum,
			    proof, results);

	if (proof->count > talks->proof.count) {
		loser = talks->best.fabric;
		talks->best = *dialect;
		talks->proof = *proof;
	}
	*dialect = talks->best;
	loser->ops->close(loser);
	return ret;
}

static int try_port(struct negotiation *talks, const struct fabric_ops *ops, unsigned choice,
		    struct err *err)
{
	struct s3_proof proof = { 0 };
	int results[STORE_OPS], ret = open_fabric(talks, ops, choice, err);

	if (!ret) {
		ret = compete(talks, &proof, results);
		*err = proof.why_not[STORE_GET];
	}
	if (!ret || !choice)
		report(talks, ops, STORE_OPS, ret, err);
	if (ret)
		return ret;
	talks->settled = true;
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++) {
		talks->settled &= !results[*op] || results[*op] == PROBE_UNTRIED;
		report(talks, ops, *op, results[*op], &proof.why_not[*op]);
	}
	return proof.count ? 0 : -EOPNOTSUPP;
}

/* The likeliest port may be on a network that the store is not. Its failure is the one to tell. */
static int try_fabric(struct negotiation *talks, const struct fabric_ops *ops, struct err *err)
{
	int ret = try_port(talks, ops, 0, err);
	struct err later;

	for (unsigned choice = 1; ret && ops->has_ports && choice < PORTS_TO_TRY && !talks->settled;
	     choice++)
		if (try_port(talks, ops, choice, &later) == 0)
			return 0;
	return ret;
}

static int try_fabrics(struct negotiation *talks, struct err *reasons)
{
	if (talks->config->fabric)
		return try_fabric(talks, talks->config->fabric, reasons);
	*reasons = (struct err){ 0 };
	for (const struct fabric_ops *const *ops = fabric_table; *ops && !talks->settled; ops++) {
		struct err so_far = *reasons, err;

		if (try_fabric(talks, *ops, &err))
			err_format(reasons, "%s%s%s: %s", so_far.msg, *so_far.msg ? "; " : "",
				   (*ops)->name, err.msg);
	}
	return 0;
}

/* Return: whether one of the servers after @first has a fabric that @first has not. */
static bool try_others(struct negotiation *talks, const struct s3_server *first)
{
	struct s3_roster *roster = &talks->s3->roster;
	struct s3_endpoint *end = roster->endpoints + roster->endpoint_count;
	unsigned tried = 1;
	struct err ignored;

	for (struct s3_endpoint *each = first->endpoint + 1;
	     each < end && tried < SERVERS_TO_TRY && !talks->proof.count && !talks->settled;
	     each++) {
		struct s3_server *server = s3_roster_hold(each);

		if (!server)
			continue;
		probe_fini(&talks->probe);
		probe_init(&talks->probe, talks->s3, server, talks->config->read_only);
		try_fabrics(talks, &ignored);
		s3_roster_put(server); /* before the start, none can go */
		tried++;
	}
	return talks->proof.count;
}

int s3_negotiate(struct s3 *s3, const struct s3_rdma_config *config, struct err *err)
{
	struct negotiation talks = { .s3 = s3, .config = config, .best = s3_http_dialect(s3, "") };
	struct s3_server *first = s3_roster_hold(s3->first);
	int ret;

	fabric_raise_lock_limit();
	probe_init(&talks.probe, s3, first, config->read_only);
	ret = try_fabrics(&talks, err);
	if (talks.proof.count) {
		s3_tokens_adopt(&first->tokens, &talks.proof);
	} else if (try_others(&talks, first)) {
		s3_roster_revisit(first);
		ret = 0;
	} else {
		s3->dialect.why_none = *err;
	}
	s3->proved_count = talks.proof.count;
	probe_fini(&talks.probe);
	s3_roster_put(first);
	if (CPU_COUNT(&s3_fabric(s3)->home.cpus))
		http_engine_move(s3->http, &s3_fabric(s3)->home);

	s3_stats_forget_probes(&s3->stats);
	return ret ? err_wrap(err, ret, "cannot use rdma=%s", config->fabric->name) : 0;
}

struct fabric *s3_fabric(struct s3 *s3)
{
	return s3->dialect.fabric;
}

void s3_drop_fabric(struct s3 *s3, const char *reason)
{
	s3->dialect.fabric->ops->close(s3->dialect.fabric);
	s3->dialect = s3_http_dialect(s3, reason);
}
