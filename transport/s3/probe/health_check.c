/*
 * health_check.c: the tests that a server must pass before a mount uses it. The server has to list
 * the bucket, and serve the same objects as the other endpoints. Its support for RDMA tokens is
 * probed too.
 */
#include "rdma_probe.h"
#include "s3/endpoints/refresh.h"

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

/* Write the scratch object through a server that is already in use. */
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

/*
 * What we learn about conditional writes is applied to all servers, so @server must treat
 * If-None-Match as the others do.
 */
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

/* Check that @server sees an object that was just written through another server. */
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

/*
 * Check that the server's endpoint leads to the same store as the endpoints in use. The test needs
 * a write. If we may not write, the endpoint passes, unless an earlier check found that it leads to
 * another store.
 */
static int check_same_store(struct probe *probe, struct err *err)
{
	struct s3_server *server = probe->server;
	struct s3_endpoint *endpoint = server->endpoint;
	int ret;

	if (endpoint->accepted)
		return 0;
	ret = compare(probe, server, err);
	probe->server = NULL;
	scratch_remove(&probe->scratch);
	probe->server = server;
	if (!ret)
		endpoint->proven = true;
	if (ret == -EXDEV)
		endpoint->mismatched = true;
	return ret == PROBE_UNTRIED && !endpoint->mismatched ? 0 : ret;
}

/*
 * Probe which operations work by RDMA with this server. Return: whether fewer work than did when
 * the fabric was chosen, in which case the server should be checked again later.
 */
static bool prove(struct probe *probe)
{
	struct s3_token_proof proof = { 0 };
	int results[STORE_OPS];

	if (!probe->s3->dialect.header)
		return false;
	probe_tokens(probe, NULL, &proof, results);
	s3_tokens_reset(&probe->server->tokens, &proof);
	return proof.count < probe->s3->proved_count;
}

static int health_check(void *context, struct s3_server *server, struct err *err)
{
	struct s3 *s3 = context;
	struct probe probe;
	int ret;

	probe_init(&probe, s3, server, s3->read_only);
	probe.in_health_check = true;
	ret = list_bucket(&probe, err) ?: check_same_store(&probe, err) ?: prove(&probe);
	probe_fini(&probe);
	return ret;
}

void s3_use_all_servers(struct s3 *s3, bool read_only, int64_t wait_limit)
{
	s3->read_only = read_only;
	s3_refresh_start(&s3->pool, (struct s3_health_checker){ health_check, s3 },
			 clock_now() + wait_limit);
}
