#include "bucket.h"

#include <inttypes.h>
#include <stdlib.h>

#define SERVER_PROBE_WAIT (60 * SEC)

enum {
	SKEW_NOTICED = 60,	/* seconds */
	SKEW_REFUSED = 15 * 60, /* beyond this skew, stores refuse SigV4 signatures */
};

bool check_credentials(struct doctor *doctor)
{
	const struct s3_config *config = &doctor->options->s3;
	struct doctor_report *report = &doctor->report;
	char date[DATE_SIZE];
	time_t expire_at;
	struct err err;

	if (options_check_credentials(doctor->options, &err) ||
	    aws_source_try(config->credentials, config->ca_bundle, s3_first_timeout(config),
			   &expire_at, &err)) {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		return false;
	}
	date_format(DATE_HTTP, expire_at, date);
	if (config->credentials->kind == AWS_ANONYMOUS)
		report_line(report, GRADE_OK, "%s", config->credentials->name);
	else
		report_line(report, GRADE_OK, "a key pair, from %s%s%s", config->credentials->name,
			    expire_at ? ", until " : "", expire_at ? date : "");
	return true;
}

bool check_endpoint(struct doctor *doctor)
{
	const struct s3_config *config = &doctor->options->s3;
	struct doctor_report *report = &doctor->report;
	char peer[INET6_ADDRSTRLEN];
	struct err err;
	int ret = s3_ping(config, &doctor->ping, &err);

	if (ret) {
		report_line(report, GRADE_FAIL, "%s", err.msg);
		return false;
	}
	net_addr_format(&doctor->ping.peer, peer);
	report_line(report, GRADE_OK, "%s answers, from %s", doctor->ping.origin, peer);
	return true;
}

bool check_list(struct doctor *doctor)
{
	struct doctor_report *report = &doctor->report;
	struct err err;
	int ret = s3_open(&doctor->options->s3, &doctor->mount.s3, &err);

	if (!ret) {
		report_line(report, GRADE_OK, "%s can be listed", doctor->options->source);
		return true;
	}
	report_line(report, GRADE_FAIL, "%s", err.msg);
	if (ret == -EACCES)
		report_advice("use keys that the store knows, and that have s3:ListBucket here");
	return false;
}

/*
 * The store's time is taken from the Date header of its reply, which a proxy may have set. So if
 * the store has accepted our signed listing request, even a large skew is only a warning.
 */
bool check_clock(struct doctor *doctor)
{
	int64_t skew = doctor->ping.skew, gap = imaxabs(skew);
	struct doctor_report *report = &doctor->report;

	if (!doctor->ping.dated) {
		report_line(report, GRADE_SKIP, "the store does not tell its time");
	} else if (gap < SKEW_NOTICED) {
		report_line(report, GRADE_OK, "within %" PRId64 " s of the store's", gap + 1);
	} else {
		report_line(report,
			    gap > SKEW_REFUSED && !doctor->mount.s3 ? GRADE_FAIL : GRADE_WARN,
			    "%" PRId64 " min %s the store's", (gap + 30) / 60,
			    skew > 0 ? "behind" : "ahead of");
		report_advice("set both clocks by NTP; stores refuse requests beyond %d min",
			      SKEW_REFUSED / 60);
	}
	return true;
}

static void report_server(struct doctor_report *report, const struct s3_server_status *server,
			  bool has_fabric)
{
	const struct s3_token_status *tokens = &server->tokens;

	if (!server->up) {
		report_line(report, GRADE_WARN, "%s is left out: %s", server->name,
			    tokens->reason.msg);
		report_advice("the others take its share, until it passes");
	} else if (has_fabric && *tokens->reason.msg) {
		report_line(report, GRADE_WARN, "%s: %s", server->name, tokens->reason.msg);
	} else {
		report_line(report, GRADE_OK, "%s, by %s", server->name, tokens->transport);
	}
}

bool check_servers(struct doctor *doctor)
{
	struct s3_server_status servers[S3_SERVERS_MAX];
	struct s3 *s3 = doctor->mount.s3;
	size_t count;

	s3_use_all_servers(s3, doctor->options->read_only, SERVER_PROBE_WAIT);
	count = s3_servers(s3, servers);
	if (count == 1)
		report_line(&doctor->report, GRADE_OK, "one, which gets every request");
	for (size_t i = 0; count > 1 && i < count; i++)
		report_server(&doctor->report, &servers[i], s3_fabric(s3) != fabric_http());
	return true;
}
