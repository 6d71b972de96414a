/* Finding the fabric on which the most operations work. Of equals, the first in the table wins. */
#include <string.h>

#include "probe.h"

/* One that cannot reach the store may cost a time-out, and some hosts have a dozen. */
enum {
	PORTS_TO_TRY = 3
};

struct negotiation {
	struct s3 *s3;
	const struct s3_rdma_config *config;
	struct probe probe;

	struct s3_proof best; /* HTTP's, until a fabric proves anything */
	unsigned best_count;
	bool settled; /* no other fabric could do better */
};

static struct s3_proof http_proof(const struct s3 *s3)
{
	return (struct s3_proof){ .fabric = fabric_http(), .checksum = s3->config.checksum };
}

static void report(const struct negotiation *talks, const struct fabric_ops *ops, enum store_op op,
		   int result, const struct err *why)
{
	if (talks->config->report)
		talks->config->report(talks->config->context, ops, op, result, why->msg);
}

/* Return: how many of the two work. */
static unsigned probe_writes(struct probe *probe, struct err *why_not, int *results)
{
	results[STORE_UPLOAD_PART] = probe_part(probe, &why_not[STORE_UPLOAD_PART]);
	results[STORE_PUT] = probe_put(probe, &why_not[STORE_PUT]);
	return !results[STORE_UPLOAD_PART] + !results[STORE_PUT];
}

/* Every upload takes the proof's checksum, by HTTP too, so all kinds have to work with it. */
static void prove_writes(struct negotiation *talks, struct s3_proof *proof, int *results)
{
	enum checksum_kind usual = proof->checksum, expected = proof->fabric->ops->checksum;

	if (expected && expected != usual && !talks->config->keep_checksum) {
		unsigned proved;

		proof->checksum = expected;
		proved = probe_writes(&talks->probe, proof->why_not, results);
		if (proved == 2 || (proved && probe_takes_checksum(&talks->probe)))
			return;
		proof->checksum = usual;
	}
	probe_writes(&talks->probe, proof->why_not, results);
}

/*
 * A token GET is harmless and comes first. If it shows a server that knows nothing of the fabric,
 * or cannot reach us by it, nothing need be written. Return: the number of operations proved.
 */
static unsigned prove_all(struct negotiation *talks, struct s3_proof *proof)
{
	int results[STORE_OPS], get = probe_get(&talks->probe, &proof->why_not[STORE_GET]);
	unsigned count = 0;

	results[STORE_GET] = results[STORE_PUT] = results[STORE_UPLOAD_PART] = get;
	proof->why_not[STORE_PUT] = proof->why_not[STORE_UPLOAD_PART] = proof->why_not[STORE_GET];
	if (!get || get == -EOPNOTSUPP || get == PROBE_UNTRIED)
		prove_writes(talks, proof, results);

	talks->settled = true;
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++) {
		proof->proved[*op] = !results[*op];
		count += !results[*op];
		talks->settled &= !results[*op] || results[*op] == PROBE_UNTRIED;
		report(talks, proof->fabric->ops, *op, results[*op], &proof->why_not[*op]);
	}
	return count;
}

static int open_fabric(struct negotiation *talks, const struct fabric_ops *ops, unsigned choice,
		       struct err *err)
{
	const struct fabric_settings *settings = talks->config->settings;
	struct s3 *s3 = talks->s3;
	struct s3_proof proof = http_proof(s3);
	struct fabric_config config = {
		.settings = settings,
		.store_name = s3->url.host,
		.local = s3->local,
		.peer = s3->peer,
		.choice = choice,
		.fast_only = !talks->config->fabric,
	};
	int ret = ops->open(&config, &proof.fabric, err);

	if (ret)
		return ret;
	proof.header = ops->token_header;
	if (ops->header_varies && settings->token_header)
		proof.header = settings->token_header;
	proof.foreign = strcasecmp(proof.header, ops->token_header) != 0;
	s3_tokens_adopt(&s3->tokens, &proof);
	ret = probe_begin(&talks->probe, err);
	if (ret) {
		s3_tokens_adopt(&s3->tokens, &talks->best);
		ops->close(proof.fabric);
	}
	return ret;
}

static int try_port(struct negotiation *talks, const struct fabric_ops *ops, unsigned choice,
		    struct err *err)
{
	struct s3_proof *proof = &talks->s3->tokens.proof;
	struct fabric *loser;
	unsigned count;
	int ret = open_fabric(talks, ops, choice, err);

	if (!ret || !choice)
		report(talks, ops, STORE_OPS, ret, err);
	if (ret)
		return ret;
	count = prove_all(talks, proof);
	probe_end(&talks->probe);
	*err = proof->why_not[STORE_GET];
	loser = proof->fabric;
	if (count > talks->best_count) {
		loser = talks->best.fabric;
		talks->best = *proof;
		talks->best_count = count;
	}
	s3_tokens_adopt(&talks->s3->tokens, &talks->best);
	loser->ops->close(loser);
	return count ? 0 : -EOPNOTSUPP;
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

static void try_all(struct negotiation *talks, struct err *reasons)
{
	*reasons = (struct err){ 0 };
	for (const struct fabric_ops *const *ops = fabric_table; *ops && !talks->settled; ops++) {
		struct err so_far = *reasons, err;

		if (try_fabric(talks, *ops, &err))
			err_format(reasons, "%s%s%s: %s", so_far.msg, *so_far.msg ? "; " : "",
				   (*ops)->name, err.msg);
	}
}

int s3_negotiate(struct s3 *s3, const struct s3_rdma_config *config, struct err *err)
{
	struct negotiation talks = { .s3 = s3, .config = config, .best = http_proof(s3) };
	int ret = 0;

	fabric_raise_lock_limit();
	probe_init(&talks.probe, s3, config->read_only);
	if (config->fabric)
		ret = try_fabric(&talks, config->fabric, err);
	else
		try_all(&talks, err);
	if (!talks.best_count)
		s3->tokens.cause = *err;
	probe_fini(&talks.probe);
	if (CPU_COUNT(&s3_fabric(s3)->home.cpus))
		http_engine_move(s3->http, &s3_fabric(s3)->home);

	s3_stats_forget_probes(&s3->stats);
	return ret ? err_wrap(err, ret, "cannot use rdma=%s", config->fabric->name) : 0;
}

struct fabric *s3_fabric(struct s3 *s3)
{
	return s3->tokens.proof.fabric;
}

void s3_drop_fabric(struct s3 *s3, const char *reason)
{
	s3_tokens_fini(&s3->tokens);
	s3_tokens_init(&s3->tokens, s3->config.checksum);
	err_format(&s3->tokens.cause, "%s", reason);
}
