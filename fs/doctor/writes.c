/* Whether the store takes our writes, and holds them to their conditions. All of it by HTTP. */
#include "checks.h"
#include "specimen.h"

#define SMALL (4 * KIB)
#define OTHER_ETAG "0123456789abcdef0123456789abcdef"

static int begin(struct doctor *doctor, struct specimen *specimen, struct err *err)
{
	return specimen_init(specimen, s3_store(doctor->mount.s3), fabric_http(), SMALL,
			     doctor->options->s3.timeout, err);
}

static int write_read_delete(struct specimen *specimen, struct err *err)
{
	struct store_req put = { .op = STORE_PUT, .size = SMALL }, delete = { .op = STORE_DELETE };
	int ret = scratch_may_write(&specimen->scratch, err);

	if (ret)
		return err_wrap(err, ret, "nothing was written");
	ret = specimen_write(specimen, put, err);
	if (ret)
		return err_wrap(err, ret, "cannot write an object");
	if (specimen_verify(specimen, SMALL, STORE_ROUTE_HTTP, err))
		return err_wrap(err, -EIO, "cannot read back an object");
	if (scratch_call(&specimen->scratch, &delete))
		ret = err_set(err, -EIO, "cannot delete an object: %s", delete.reply.err.msg);
	store_req_fini(&delete);
	return ret;
}

/* Keys that may only read are no failure: such a mount starts, and serves readers. */
bool check_write(struct doctor *doctor)
{
	struct report *report = &doctor->report;
	struct specimen specimen;
	struct err err;
	int ret;

	if (doctor->options->read_only) {
		report_line(report, GRADE_SKIP, "the mount is read-only");
		return true;
	}
	ret = begin(doctor, &specimen, &err);
	if (!ret)
		ret = write_read_delete(&specimen, &err);
	specimen_fini(&specimen);
	doctor->writable = !ret;
	if (!ret) {
		report_line(report, GRADE_OK, "an object was written, read back and deleted");
	} else if (ret == -EACCES || ret == -ENAMETOOLONG) {
		report_line(report, GRADE_WARN, "%s", err.msg);
		report_advice(ret == -EACCES
				      ? "mount with ro, or allow s3:PutObject and s3:DeleteObject"
				      : "use a shorter prefix");
	} else {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		report_advice("try checksum=off if the store refuses checksums, or mount with ro");
		return false;
	}
	return true;
}

/* In this order, on a key that starts out absent. */
static const struct trial {
	const char *header;
	bool if_absent, holds;
} trials[] = {
	{ "If-None-Match", true, true },
	{ "If-None-Match", true, false },
	{ "If-Match", false, true },
	{ "If-Match", false, false },
};

/* Add to @ignored each header that did not stop a write when it should have. */
static int run_trials(struct specimen *specimen, enum store_op op, struct strbuf *ignored,
		      struct err *err)
{
	for (const struct trial *trial = trials; trial < trials + ARRAY_SIZE(trials); trial++) {
		struct store_req commit = { .op = op,
					    .size = SMALL,
					    .if_absent = trial->if_absent };
		int ret;

		if (!trial->if_absent)
			commit.if_match = trial->holds ? specimen->object.etag : OTHER_ETAG;
		ret = specimen_write(specimen, commit, err);
		if (ret && (trial->holds || ret != -ESTALE))
			return err_wrap(err, ret, "%s failed with an %s that %s", store_op_name(op),
					trial->header, trial->holds ? "holds" : "does not hold");
		if (!ret && !trial->holds)
			strbuf_printf(ignored, "%s%s on %s", ignored->len ? ", " : "",
				      trial->header, store_op_name(op));
	}
	return 0;
}

static int try_conditions(struct doctor *doctor, enum store_op op, struct strbuf *ignored,
			  struct err *err)
{
	struct specimen specimen;
	int ret = begin(doctor, &specimen, err);

	if (!ret)
		ret = run_trials(&specimen, op, ignored, err);
	specimen_fini(&specimen);
	return ret;
}

/* Several stores honour conditions on a PUT and not at the end of an upload, so both are tried. */
bool check_conditions(struct doctor *doctor)
{
	struct report *report = &doctor->report;
	struct strbuf ignored = { 0 };
	struct err err;
	int ret;

	if (!doctor->writable) {
		report_line(report, GRADE_SKIP, "nothing may be written");
		return true;
	}
	ret = try_conditions(doctor, STORE_PUT, &ignored, &err);
	if (!ret)
		ret = try_conditions(doctor, STORE_UPLOAD_FINISH, &ignored, &err);
	if (ret) {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		report_advice("every commit has a condition: upgrade the store, or mount with ro");
	} else if (ignored.len) {
		report_line(report, GRADE_WARN, "the store ignores %s", strbuf_str(&ignored));
		report_advice("the last writer wins unnoticed: write each file from one node only");
	} else {
		report_line(report, GRADE_OK,
			    "If-None-Match and If-Match both admit and refuse writes");
	}
	strbuf_free(&ignored);
	return !ret;
}
