/* What a server has to show before a mount uses it: the bucket, our objects, and its tokens. */
#include "probe.h"

/* It has the benefit of the doubt if we may not write, or no other is up to compare it with. */
static int check_kinship(struct probe *probe, struct err *err)
{
	struct s3_endpoint *endpoint = probe->server->endpoint;
	int ret;

	if (endpoint->accepted || (!endpoint->stranger && !s3_roster_any_up(endpoint->roster)))
		return 0;
	ret = probe_same_store(probe, err);
	if (ret == -EXDEV)
		endpoint->stranger = true;
	return ret == PROBE_UNTRIED && !endpoint->stranger ? 0 : ret;
}

/* Return: whether another server has proved more. */
static bool prove(struct probe *probe)
{
	struct s3_proof proof = { 0 };
	int results[STORE_OPS];

	if (!probe->s3->dialect.header)
		return false;
	probe_all(probe, NULL, &proof, results);
	s3_tokens_adopt(&probe->server->tokens, &proof);
	return proof.count < probe->s3->proved_count;
}

static int visit(void *context, struct s3_server *server, struct err *err)
{
	struct s3 *s3 = context;
	struct probe probe;
	int ret;

	probe_init(&probe, s3, server, s3->read_only);
	probe.aside = true;
	ret = probe_list(&probe, err) ?: check_kinship(&probe, err) ?: prove(&probe);
	probe_fini(&probe);
	return ret;
}

void s3_spread(struct s3 *s3, bool read_only, int64_t patience)
{
	s3->read_only = read_only;
	s3_roster_start(&s3->roster, (struct s3_visitor){ visit, s3 }, clock_now() + patience);
}

size_t s3_servers(struct s3 *s3, struct s3_server_status out[S3_SERVERS_MAX])
{
	return s3_roster_list(&s3->roster, out);
}
