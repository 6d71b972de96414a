/* Real transfers by the transport that was chosen, with every byte compared. */
#include "checks.h"
#include "test_object.h"

#define TAIL (64 * KIB + 1) /* the last part, which ends on no boundary */
#define FENCED (64 * KIB)

/* A specimen, and the counters from before it moved. */
struct trip {
	struct doctor *doctor;
	struct store *store;
	struct fabric *fabric;
	struct specimen specimen;
	struct s3_status before;
	enum store_route put_route, get_route; /* across the fence */
};

struct tally {
	uint64_t put, got, failures; /* the bytes by token, and the tokens that failed */
};

/* Call specimen_fini() whatever the result. */
static int begin(struct trip *trip, struct doctor *doctor, struct err *err)
{
	struct s3 *s3 = doctor->mount.s3;
	int ret;

	*trip = (struct trip){ .doctor = doctor, .store = s3_store(s3), .fabric = s3_fabric(s3) };
	s3_status(s3, &trip->before);
	ret = specimen_init(&trip->specimen, trip->store, trip->fabric, doctor->options->part_size,
			    doctor->options->s3.timeout, err);
	return ret || doctor->writable ? ret : specimen_borrow(&trip->specimen, err);
}

static struct tally tally(const struct trip *trip)
{
	struct s3_status now;

	s3_status(trip->doctor->mount.s3, &now);
	return (struct tally){ .put = now.rdma_put_bytes - trip->before.rdma_put_bytes,
			       .got = now.rdma_get_bytes - trip->before.rdma_get_bytes,
			       .failures = now.token_failures - trip->before.token_failures };
}

static int there_and_back(struct specimen *specimen, enum store_op op, uint64_t size,
			  struct err *err)
{
	int ret = specimen_write(specimen, (struct store_req){ .op = op, .size = size }, err);

	if (ret)
		return err_wrap(err, ret, "cannot write %s", size_text(size).text);
	ret = specimen_verify(specimen, size, STORE_ROUTE_BEST, err);
	return ret ? err_wrap(err, ret, "cannot read back %s", size_text(size).text) : 0;
}

/* Both ways of writing, as some servers take tokens for only one. */
static int travel(struct trip *trip, struct err *err)
{
	uint64_t part = trip->doctor->options->part_size, large = 2 * part + TAIL;
	int ret;

	if (!trip->doctor->writable)
		return specimen_verify(&trip->specimen, large, STORE_ROUTE_BEST, err);
	ret = there_and_back(&trip->specimen, STORE_UPLOAD_FINISH, large, err);
	return ret ? ret : there_and_back(&trip->specimen, STORE_PUT, part, err);
}

static bool report_trip(const struct trip *trip)
{
	const struct specimen *specimen = &trip->specimen;
	struct report *report = &trip->doctor->report;
	struct tally tokens = tally(trip);
	bool let_down = trip->fabric != fabric_http() && !tokens.put && !tokens.got;
	enum grade grade = tokens.failures ? GRADE_WARN : GRADE_OK;
	struct strbuf text = { 0 };

	if (specimen->written)
		strbuf_printf(&text, "wrote %s (%s by token), ", size_text(specimen->written).text,
			      size_text(tokens.put).text);
	strbuf_printf(&text, "read and compared %s (%s by token)", size_text(specimen->read).text,
		      size_text(tokens.got).text);
	report_line(report, let_down ? fabric_grade(trip->doctor) : grade, "%s", strbuf_str(&text));
	strbuf_free(&text);
	if (let_down || tokens.failures)
		report_advice("tokens pass a small probe, but fail here: check the MTUs, "
			      "try a smaller part_size=, and add -o debug");
	return !let_down;
}

bool check_round_trip(struct doctor *doctor)
{
	struct report *report = &doctor->report;
	struct trip trip;
	struct err err;
	int ret = begin(&trip, doctor, &err);
	bool passed = ret == -ENODATA;

	if (!ret)
		ret = travel(&trip, &err);
	if (!ret) {
		passed = report_trip(&trip);
	} else if (passed) {
		report_line(report, GRADE_SKIP, "%s, and may write none", err.msg);
	} else {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		report_advice(trip.fabric == fabric_http() || ret == -EACCES
				      ? "check the keys' rights, the store, and any proxy before it"
				      : "try rdma=off, to tell the fabric from the store");
	}
	specimen_fini(&trip.specimen);
	return passed;
}

/* One attempt by token, whose failure HTTP does not hide, for each operation that would get one. */
static enum store_route strict_route(const struct trip *trip, enum store_op op)
{
	return trip->store->token_limit(trip->store, op) >= FENCED ? STORE_ROUTE_PROBE
								   : STORE_ROUTE_HTTP;
}

static int there_and_back_by_token(struct trip *trip, struct err *err)
{
	struct store_req put = { .op = STORE_PUT, .size = FENCED, .route = trip->put_route };
	int ret = trip->doctor->writable ? specimen_write(&trip->specimen, put, err) : 0;

	return ret ? ret : specimen_verify(&trip->specimen, FENCED, trip->get_route, err);
}

/* The first transfers let the server learn the old key, which it must then not go on using. */
static int cross_fence(struct trip *trip, struct err *err)
{
	const char *outage;
	int ret;

	trip->put_route = strict_route(trip, STORE_PUT);
	trip->get_route = strict_route(trip, STORE_GET);
	ret = there_and_back_by_token(trip, err);
	if (ret)
		return err_wrap(err, ret, "before the fence");
	ret = specimen_fence(&trip->specimen, err);
	if (ret)
		return ret;
	outage = trip->fabric->outage;
	ret = outage ? err_set(err, -ENETDOWN, "%s", outage) : there_and_back_by_token(trip, err);
	return ret ? err_wrap(err, ret, "after the fence") : 0;
}

/* A new key on a NIC comes with a new address. Servers must not keep the old of either. */
bool check_fence(struct doctor *doctor)
{
	struct store *store = s3_store(doctor->mount.s3);
	struct report *report = &doctor->report;
	struct trip trip;
	struct err err;
	int ret;

	if (MAX(store->token_limit(store, STORE_GET), store->token_limit(store, STORE_PUT)) <
	    FENCED) {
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
	specimen_fini(&trip.specimen);
	return !ret;
}
