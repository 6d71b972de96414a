/* What a server has to show before a mount uses it: the bucket, our objects, and its tokens. */
#include "rdma_probe.h"

static int list_bucket(struct probe *probe, struct err *err)
{
	struct store_req list = { .op = STORE_LIST, .key = "", .max_keys = 1 };

	return probe_call(probe, &list, NULL, err);
}

static int call_through(struct probe *probe, struct s3_server *server, struct store_req req,
			struct err *err)
{
	probe->server = server;
	return probe_call(probe, &req, NULL, err);
}

/* Through a server that is in use. */
static int write_scratch(struct probe *probe, struct err *err)
{
	int ret;

	probe->server = NULL;
	ret = probe->read_only ? -EROFS : scratch_may_write(&probe->scratch, err);
	if (!ret)
		ret = call_through(probe, NULL, (struct store_req){ .op = STORE_PUT }, err);
	if (ret == -EROFS || ret == -EACCES || ret == -ENAMETOOLONG || ret == -ENOSPC ||
	    ret == -EDQUOT)
		return err_set(err, PROBE_UNTRIED, "nothing can be written to compare it by");
	return ret ? err_wrap(err, -EIO, "cannot compare it with the other endpoints") : 0;
}

static bool is_answer(int result)
{
	return !result || result == -ESTALE || result == -EOPNOTSUPP;
}

/* What the trials of conditions find is taken to hold for every server. */
static int compare_conditions(struct probe *probe, struct s3_server *server, struct err *err)
{
	const struct store_req put = { .op = STORE_PUT, .if_absent = true };
	int usual = call_through(probe, NULL, put, err);
	int own = is_answer(usual) ? call_through(probe, server, put, err) : usual;

	if (!is_answer(own))
		return own;
	if (own != usual)
		return err_set(err, -EXDEV,
			       "it treats If-None-Match otherwise than the other endpoints do");
	return 0;
}

static int compare(struct probe *probe, struct s3_server *server, struct err *err)
{
	int ret = write_scratch(probe, err);

	if (ret)
		return ret;
	ret = call_through(probe, server, (struct store_req){ .op = STORE_HEAD }, err);
	if (ret == -ENOENT)
		return err_set(err, -EXDEV,
			       "it lacks an object that has just been written through another "
			       "endpoint; all must lead to the same store");
	return ret ?: compare_conditions(probe, server, err);
}

/* It has the benefit of the doubt only if we may not write. */
static int check_kinship(struct probe *probe, struct err *err)
{
	struct s3_server *server = probe->server;
	struct s3_endpoint *endpoint = server->endpoint;
	int ret;

	if (endpoint->accepted)
		return 0;
	ret = compare(probe, server, err);
	probe->server = NULL;
	scratch_tidy(&probe->scratch);
	probe->server = server;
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
	ret = list_bucket(&probe, err) ?: check_kinship(&probe, err) ?: prove(&probe);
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
