#include "round_trip.h"

#include "test_object.h"

#define LAST_PART_SIZE (64 * KIB + 1) /* an odd size, so that the object's end is not aligned */
#define FENCE_TEST_SIZE (64 * KIB)

/* A test object, and the S3 client's counters from before the object was transferred. */
struct round_trip {
	struct doctor *doctor;
	struct store *store;
	struct fabric *fabric;
	struct test_object test;
	struct s3_status before;
	enum store_route put_route, get_route; /* used only by the fence check */
};

struct token_counts {
	uint64_t put, got, failures; /* bytes moved by token, and failed token transfers */
};

/* Call test_object_fini() whatever the result. */
static int begin(struct round_trip *trip, struct doctor *doctor, struct err *err)
{
	struct s3 *s3 = doctor->mount.s3;
	int ret;

	*trip = (struct round_trip){ .doctor = doctor,
				     .store = s3_store(s3),
				     .fabric = s3_fabric(s3) };
	s3_status(s3, &trip->before);
	ret = test_object_init(&trip->test, trip->store, trip->fabric, doctor->options->part_size,
			       doctor->options->s3.timeout, err);
	return ret || doctor->writable ? ret : test_object_use_existing(&trip->test, err);
}

static struct token_counts count_tokens(const struct round_trip *trip)
{
	struct s3_status now;

	s3_status(trip->doctor->mount.s3, &now);
	return (struct token_counts){ .put = now.rdma_put_bytes - trip->before.rdma_put_bytes,
				      .got = now.rdma_get_bytes - trip->before.rdma_get_bytes,
				      .failures =
					      now.token_failures - trip->before.token_failures };
}

static int write_and_verify(struct test_object *test, enum store_op op, uint64_t size,
			    struct err *err)
{
	int ret = test_object_write(test, (struct store_req){ .op = op, .size = size }, err);

	if (ret)
		return err_wrap(err, ret, "cannot write %s", size_text(size).text);
	ret = test_object_verify(test, size, STORE_ROUTE_BEST, err);
	return ret ? err_wrap(err, ret, "cannot read back %s", size_text(size).text) : 0;
}

/* Test both a multipart upload and a single PUT, as some servers accept tokens for only one. */
static int run_round_trip(struct round_trip *trip, struct err *err)
{
	uint64_t part = trip->doctor->options->part_size, large = 2 * part + LAST_PART_SIZE;
	int ret;

	if (!trip->doctor->writable)
		return test_object_verify(&trip->test, large, STORE_ROUTE_BEST, err);
	ret = write_and_verify(&trip->test, STORE_UPLOAD_FINISH, large, err);
	return ret ? ret : write_and_verify(&trip->test, STORE_PUT, part, err);
}

static bool report_round_trip(const struct round_trip *trip)
{
	const struct test_object *test = &trip->test;
	struct doctor_report *report = &trip->doctor->report;
	struct token_counts tokens = count_tokens(trip);
	bool no_token_worked = trip->fabric != fabric_http() && !tokens.put && !tokens.got;
	enum check_grade grade = tokens.failures ? GRADE_WARN : GRADE_OK;
	struct strbuf text = { 0 };

	if (test->written)
		strbuf_printf(&text, "wrote %s (%s by token), ", size_text(test->written).text,
			      size_text(tokens.put).text);
	strbuf_printf(&text, "read and compared %s (%s by token)", size_text(test->read).text,
		      size_text(tokens.got).text);
	report_line(report, no_token_worked ? fabric_grade(trip->doctor) : grade, "%s",
		    strbuf_str(&text));
	strbuf_free(&text);
	if (no_token_worked || tokens.failures)
		report_advice("tokens pass a small probe, but fail here: check the MTUs, "
			      "try a smaller part_size=, and add -o debug");
	return !no_token_worked;
}

bool check_round_trip(struct doctor *doctor)
{
	struct doctor_report *report = &doctor->report;
	struct round_trip trip;
	struct err err;
	int ret = begin(&trip, doctor, &err);
	bool passed = ret == -ENODATA;

	if (!ret)
		ret = run_round_trip(&trip, &err);
	if (!ret) {
		passed = report_round_trip(&trip);
	} else if (passed) {
		report_line(report, GRADE_SKIP, "%s, and may write none", err.msg);
	} else {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		report_advice(trip.fabric == fabric_http() || ret == -EACCES
				      ? "check the keys' rights, the store, and any proxy before it"
				      : "try rdma=off, to tell the fabric from the store");
	}
	test_object_fini(&trip.test);
	return passed;
}

/*
 * Choose how the data of @op travels. If a mount would use an RDMA token for @op, allow only RDMA,
 * so that a fallback to HTTP cannot hide a failure.
 */
static enum store_route strict_route(const struct round_trip *trip, enum store_op op)
{
	return trip->store->token_limit(trip->store, op) >= FENCE_TEST_SIZE ? STORE_ROUTE_PROBE
									    : STORE_ROUTE_HTTP;
}

static int write_and_verify_by_token(struct round_trip *trip, struct err *err)
{
	struct store_req put = { .op = STORE_PUT,
				 .size = FENCE_TEST_SIZE,
				 .route = trip->put_route };
	int ret = trip->doctor->writable ? test_object_write(&trip->test, put, err) : 0;

	return ret ? ret : test_object_verify(&trip->test, FENCE_TEST_SIZE, trip->get_route, err);
}

/*
 * Transfer, fence the memory (revoke the access that old tokens give), and transfer again. The
 * first transfers give the server the chance to cache the old rkey, which it must not use
 * afterwards.
 */
static int cross_fence(struct round_trip *trip, struct err *err)
{
	const char *outage;
	int ret;

	trip->put_route = strict_route(trip, STORE_PUT);
	trip->get_route = strict_route(trip, STORE_GET);
	ret = write_and_verify_by_token(trip, err);
	if (ret)
		return err_wrap(err, ret, "before the fence");
	ret = test_object_fence(&trip->test, err);
	if (ret)
		return ret;
	outage = trip->fabric->outage;
	ret = outage ? err_set(err, -ENETDOWN, "%s", outage) : write_and_verify_by_token(trip, err);
	return ret ? err_wrap(err, ret, "after the fence") : 0;
}

/*
 * Check that new tokens work after a fence. On a NIC, a fence gives the memory a new rkey and a new
 * remote address, so this check finds servers that keep using the old value of either.
 */
bool check_fence(struct doctor *doctor)
{
	struct store *store = s3_store(doctor->mount.s3);
	struct doctor_report *report = &doctor->report;
	struct round_trip trip;
	struct err err;
	int ret;

	if (MAX(store->token_limit(store, STORE_GET), store->token_limit(store, STORE_PUT)) <
	    FENCE_TEST_SIZE) {
		report_line(report, GRADE_SKIP, "no get or put goes by token");
		return true;
	}
	ret = begin(&trip, doctor, &err);
	if (!ret)
		ret = cross_fence(&trip, &err);
	if (ret) {
		report_line(report, fabric_grade(doctor), "%s", err.msg);
		report_advice(
			"a mount would lose RDMA after one failed transfer; please report this");
	} else {
		report_line(report, GRADE_OK, "tokens still work after a block is %s",
			    trip.fabric->ops->rekey ? "given a new key and address" : "replaced");
	}
	test_object_fini(&trip.test);
	return !ret;
}
