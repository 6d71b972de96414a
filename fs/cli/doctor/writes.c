#include "writes.h"

#include <string.h>

#include "test_object.h"
#include "transport/preconditions.h"

#define SMALL (4 * KIB)

static int begin(struct doctor *doctor, struct test_object *test, struct err *err)
{
	return test_object_init(test, s3_store(doctor->mount.s3), fabric_http(), SMALL,
				doctor->options->s3.timeout, err);
}

static int write_read_delete(struct test_object *test, struct err *err)
{
	struct store_req put = { .op = STORE_PUT, .size = SMALL }, delete = { .op = STORE_DELETE };
	int ret = scratch_may_write(&test->scratch, err);

	if (ret)
		return err_wrap(err, ret, "nothing was written");
	ret = test_object_write(test, put, err);
	if (ret)
		return err_wrap(err, ret, "cannot write an object");
	if (test_object_verify(test, SMALL, STORE_ROUTE_HTTP, err))
		return err_wrap(err, -EIO, "cannot read back an object");
	if (scratch_call(&test->scratch, &delete))
		ret = err_set(err, -EIO, "cannot delete an object: %s", delete.reply.err.msg);
	store_req_fini(&delete);
	return ret;
}

static void report_checksums(struct doctor *doctor)
{
	struct s3_status status;

	s3_status(doctor->mount.s3, &status);
	if (!status.ignores_checksums)
		return;
	report_line(&doctor->report, GRADE_WARN, S3_CHECKSUM_GAP);
	report_advice(
		"use https, which notices that, or upgrade the store; uploads are guarded by MD5");
}

/*
 * Credentials that may not write give only a warning, because a mount with them still starts and
 * can read files.
 */
bool check_write(struct doctor *doctor)
{
	struct doctor_report *report = &doctor->report;
	struct test_object test;
	struct err err;
	int ret;

	if (doctor->options->read_only) {
		report_line(report, GRADE_SKIP, "the mount is read-only");
		return true;
	}
	ret = begin(doctor, &test, &err);
	if (!ret)
		ret = write_read_delete(&test, &err);
	test_object_fini(&test);
	doctor->writable = !ret;
	if (!ret) {
		report_line(report, GRADE_OK, "an object was written, read back and deleted");
		report_checksums(doctor);
	} else if (ret == -EACCES || ret == -ENAMETOOLONG) {
		report_line(report, GRADE_WARN, "%s", err.msg);
		report_advice(ret == -EACCES
				      ? "mount with ro, or allow s3:PutObject and s3:DeleteObject"
				      : "use a shorter prefix");
	} else {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		report_advice("try %s, or mount with ro",
			      doctor->options->s3.sse
				      ? "without sse="
				      : "checksum=off if the store refuses checksums");
		return false;
	}
	return true;
}

/*
 * Test whether the store enforces If-Match and If-None-Match, with the same probes as a mount uses.
 * Return: false if a probe could not be completed.
 */
static bool try_conditions(struct doctor *doctor)
{
	for (unsigned i = 0; i < CONDITION_COUNT; i++) {
		const struct condition *condition = &conditions_all[i];
		struct err err;
		int ret = s3_probe_condition(doctor->mount.s3, i, &err);

		/* A mount can work without server-side copies. */
		if (!ret || (condition->op == STORE_COPY && ret == -EOPNOTSUPP))
			continue;
		report_line(&doctor->report, GRADE_FAIL, "cannot try %s on %s: %s",
			    condition_header(condition), store_op_name(condition->op), err.msg);
		report_advice("every commit has a condition: upgrade the store, or mount with ro");
		return false;
	}
	return true;
}

static void report_enforced(struct doctor_report *report, const struct condition_finding *findings)
{
	struct strbuf list = { 0 };

	for (unsigned i = 0; i < CONDITION_COUNT; i++)
		if (findings[i].support == CONDITION_ENFORCED)
			strbuf_printf(&list, "%s%s%s on %s", list.len ? ", " : "",
				      findings[i].unquoted ? "unquoted " : "",
				      condition_header(&conditions_all[i]),
				      store_op_name(conditions_all[i].op));
	if (list.len)
		report_line(report, GRADE_OK, "the store enforces %s", strbuf_str(&list));
	strbuf_free(&list);
}

bool check_conditions(struct doctor *doctor)
{
	struct condition_finding findings[CONDITION_COUNT];
	struct doctor_report *report = &doctor->report;
	struct strbuf gaps = { 0 };

	if (!doctor->writable) {
		report_line(report, GRADE_SKIP, "nothing may be written");
		return true;
	}
	if (!try_conditions(doctor))
		return false;
	s3_conditions(doctor->mount.s3, findings);
	report_enforced(report, findings);
	conditions_describe_gaps(findings, &gaps);
	if (gaps.len) {
		report_line(report, GRADE_WARN, "%s", strbuf_str(&gaps));
		report_advice(CONDITION_GAP_COST);
	}
	strbuf_free(&gaps);
	return true;
}

/* The name is one that no file has, so no program is kept from its lock. */
static int try_lease(struct doctor *doctor, struct err *err)
{
	struct store *store = s3_store(doctor->mount.s3);
	struct lease_table *table = NULL;
	struct lease_status status;
	struct scratch name;
	struct lease *lease;
	int ret = lease_check_store(store, err);

	if (ret)
		return ret;
	scratch_init(&name, store, 0);
	ret = lease_table_create(store, doctor->options->lease_term, &table)
		      ?: lease_acquire(table, LEASE_FLOCK, name.key, &(struct lock_wait){ 0 },
				       &lease);
	lease_table_status(table, &status);
	if (ret)
		err_format(err, "cannot take a lease: %s", strerror(-ret));
	else if (!lease)
		ret = err_set(err, -EOPNOTSUPP, "%s", status.reason.msg);
	else
		lease_release(lease);
	lease_table_destroy(table);
	return ret;
}

bool check_locks(struct doctor *doctor)
{
	const char *local = options_why_local_locks(doctor->options);
	struct doctor_report *report = &doctor->report;
	struct err err;

	if (local || !doctor->writable) {
		report_line(report, GRADE_SKIP, "flock and O_EXCL hold only on this node: %s",
			    local ?: "nothing may be written");
	} else if (try_lease(doctor, &err)) {
		report_line(report, GRADE_WARN, "flock and O_EXCL do not hold across nodes: %s",
			    err.msg);
		report_advice("let only one node use each lock, and mount with locks=local");
	} else {
		report_line(report, GRADE_OK, "flock and O_EXCL hold across nodes");
	}
	return true;
}
