/* Keys from a process and from a file, and their renewal. */
#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "aws/credential_refresh.h"
#include "aws_fixture.h"

#define LIMIT (60 * SEC)
#define PAIR "\"AccessKeyId\":\"id\",\"SecretAccessKey\":\"hunter2\""
#define UNTIL(time) "{" PAIR ",\"Expiration\":" time "}"
#define GIVE(id, more)                                                                             \
	"echo '{\"Version\":1,\"AccessKeyId\":\"'" id "'\",\"SecretAccessKey\":\"s\"" more "}'\n"
#define FRESH GIVE("$$", "")
#define SHORT_LIVED GIVE("$$", ",\"Expiration\":\"'$(date -Iseconds -d 3sec)'\"")

static struct aws_provider *provider;
static struct err err;

struct fake_request {
	struct aws_waiter waiter;
	struct aws_keys *keys;
	atomic_int answer; /* -1 while it waits */
};

static const struct aws_source *source_of(const char *config)
{
	const struct aws_settings *found;

	fixture_write(".aws/config", config);
	assert_null(fixture_find((struct aws_options){ 0 }, &found));
	return found->source;
}

/* Write the credential_process script. Each run of it adds a byte to the file "runs". */
static void set_script(const char *body)
{
	char text[1024];

	snprintf(text, sizeof(text), "cd; echo >>runs\n%s", body);
	fixture_write("script", text);
}

static const struct aws_source *process(const char *body)
{
	char config[128];

	set_script(body);
	snprintf(config, sizeof(config), "[default]\ncredential_process = bash %s/script",
		 fixture_home);
	return source_of(config);
}

static long runs(void)
{
	struct stat st;

	return stat("runs", &st) ? 0 : st.st_size;
}

static void start(const struct aws_source *source)
{
	assert_int_equal(aws_provider_create(source, NULL, LIMIT, &provider, &err), 0);
}

static void on_ready(struct aws_waiter *waiter, bool renewed)
{
	container_of(waiter, struct fake_request, waiter)->answer = renewed;
}

static void sign(struct fake_request *request)
{
	aws_keys_put(request->keys);
	request->keys = aws_provider_keys(provider);
}

static void refuse(struct fake_request *request, bool certain, int64_t timeout)
{
	request->answer = -1;
	request->waiter.ready = on_ready;
	request->waiter.refused = request->keys;
	request->waiter.certain = certain;
	request->waiter.deadline = clock_now() + timeout;
	aws_provider_renew(provider, &request->waiter);
}

static int answer(struct fake_request *request)
{
	wait_until(request->answer >= 0);
	return request->answer;
}

static void stop(struct fake_request *request)
{
	aws_provider_destroy(provider);
	aws_keys_put(request->keys);
}

static int parse_json(const char *json, struct aws_keys **out)
{
	return aws_keys_from_json(&(struct strbuf){ (char *)json, strlen(json), 0, false }, out,
				  &err);
}

static void an_expiry_is_read_in_any_zone(void **state)
{
	static const struct {
		const char *json;
		time_t expire_at;
	} cases[] = {
		{ UNTIL("\"2030-01-01T00:00:00Z\""), 1893456000 },
		{ UNTIL("\"2030-01-01T00:00:00.123456+00:00\""), 1893456000 },
		{ "\ufeff" UNTIL("\"2029-12-31 18:30:00-0530\"") "\r\n", 1893456000 },
		{ UNTIL("\"0001-01-01T00:00:00Z\""), 0 },
		{ UNTIL("null"), 0 },
		{ "{" PAIR ",\"SessionToken\":\"\",\"Other\":[1]}", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct aws_keys *keys;

		assert_int_equal(parse_json(cases[i].json, &keys), 0);
		assert_int_equal(keys->expire_at, cases[i].expire_at);
		assert_null(keys->token);
		aws_keys_put(keys);
	}
}

static void a_bad_reply_is_not_quoted(void **state)
{
	static const char *const cases[][2] = {
		{ "hunter2", "one JSON object" },
		{ "{" PAIR, "one JSON object" },
		{ "{" PAIR "," PAIR "}", "one JSON object" },
		{ "{" PAIR ",\"Version\":2}", "Version" },
		{ "{" PAIR ",\"Token\":\"a\\r\\nhunter2: b\"}", "SessionToken" },
		{ "{\"SecretAccessKey\":\"hunter2\"}", "AccessKeyId" },
		{ UNTIL("\"2030-01-01T00:00:00\""), "Expiration" },
		{ UNTIL("1893456000"), "Expiration" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct aws_keys *keys;

		assert_int_equal(parse_json(cases[i][0], &keys), -EBADMSG);
		assert_contains(err.msg, cases[i][1]);
		assert_null(strstr(err.msg, "hunter2"));
	}
}

static void a_process_inherits_only_what_it_needs(void **state)
{
	int fd = open("/dev/null", O_RDONLY);
	struct fake_request request = { 0 };
	sigset_t blocked;

	assert_int_equal(dup2(fd, 77), 77);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &blocked, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	fixture_export("NOTIFY_SOCKET=/run/x OTHER=kept");
	start(process("set -e; test ! -e /proc/$$/fd/77; test $OLDPWD = /\n"
		      "test \"$NOTIFY_SOCKET$OTHER\" = kept; printenv PATH >&2\n"
		      "grep -q '^SigBlk:.0*$' /proc/self/status\n"
		      "grep -q '^SigIgn:.*0000000$' /proc/self/status\n" FRESH));
	stop(&request);
	signal(SIGCHLD, SIG_DFL);
	pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);
	close(77);
	close(fd);
}

static void a_process_that_fails_is_not_quoted(void **state)
{
	static const char *const cases[][2] = {
		{ "echo hunter2; echo hunter2 >&2; exit 3",
		  "config:2: it ended with status 3; run it" },
		{ FRESH "kill $$", "killed by signal 15" },
		{ "echo hunter2", "printed something other than" },
		{ "yes hunter2", "prints too much" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(
			aws_provider_create(process(cases[i][0]), NULL, LIMIT, &provider, &err));
		assert_contains(err.msg, cases[i][1]);
		assert_null(strstr(err.msg, "hunter2"));
	}
	assert_int_equal(aws_provider_create(process("sleep 99"), NULL, 50 * MSEC, &provider, &err),
			 -ETIMEDOUT);
}

static void a_child_that_keeps_the_pipe_is_not_waited_for(void **state)
{
	struct fake_request request = { 0 };

	assert_int_equal(mkfifo("hold", 0600), 0);
	start(process("cat hold &\n" FRESH));
	close(open("hold", O_WRONLY));
	stop(&request);
}

static void keys_are_refreshed_in_the_background_and_outlast_a_failing_source(void **state)
{
	struct fake_request request = { 0 };
	struct aws_keys *first;

	start(process("mkdir ran || exit 1\n" SHORT_LIVED));
	first = aws_provider_keys(provider);
	wait_until(runs() >= 3);
	sign(&request);
	assert_ptr_equal(request.keys, first);
	assert_contains(aws_provider_status(provider).trouble.msg, "status 1");
	assert_int_equal(rmdir("ran"), 0);
	wait_until(aws_provider_status(provider).expire_at > first->expire_at);
	aws_keys_put(first);
	stop(&request);
}

static void many_refused_requests_cause_one_fetch(void **state)
{
	struct fake_request requests[50] = { 0 };

	start(process(FRESH));
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		sign(&requests[i]);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		refuse(&requests[i], true, LIMIT);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		assert_true(answer(&requests[i]));
		aws_keys_put(requests[i].keys);
	}
	assert_int_equal(runs(), 2);
	aws_provider_destroy(provider);
}

static void an_uncertain_refusal_costs_one_fetch_and_the_next_none(void **state)
{
	struct fake_request request = { 0 }, next = { 0 };

	start(process(FRESH));
	sign(&request);
	refuse(&request, false, LIMIT);
	assert_true(answer(&request));
	sign(&request);
	refuse(&request, false, LIMIT);
	sign(&next);
	refuse(&next, false, LIMIT);
	assert_int_equal(request.answer | next.answer, false);
	assert_int_equal(runs(), 2);
	refuse(&next, true, LIMIT);
	assert_true(answer(&next));
	aws_keys_put(next.keys);
	stop(&request);
}

static void a_stuck_source_holds_up_neither_a_deadline_nor_the_end(void **state)
{
	struct fake_request patient = { 0 }, hasty = { 0 };
	int64_t began = clock_now();

	start(process(FRESH));
	set_script("sleep 99");
	sign(&patient);
	refuse(&patient, true, LIMIT);
	wait_until(runs() == 2);
	sign(&hasty);
	refuse(&hasty, true, 10 * MSEC);
	assert_false(answer(&hasty));
	assert_int_equal(patient.answer, -1);
	stop(&hasty);
	assert_int_equal(patient.answer, false);
	assert_true(clock_now() - began < LIMIT / 2);
	aws_keys_put(patient.keys);
}

#define FILE_WITH(secret) "[default]\naws_access_key_id = id\naws_secret_access_key = " secret

static bool signs_with(struct fake_request *request, const char *secret)
{
	sign(request);
	return strcmp(request->keys->secret_key, secret) == 0;
}

static void a_half_written_file_does_not_cost_good_keys(void **state)
{
	struct fake_request request = { 0 };

	start(source_of(FILE_WITH("old")));
	sign(&request);
	request.keys->accepted = true;
	fixture_write(".aws/config", FILE_WITH("ne"));
	wait_until(signs_with(&request, "ne"));
	refuse(&request, true, LIMIT);
	assert_true(answer(&request) && signs_with(&request, "old"));

	fixture_write(".aws/config", "[default]\naws_access_key_id = id\naws_sec");
	refuse(&request, true, LIMIT);
	wait_until(*aws_provider_status(provider).trouble.msg);
	assert_int_equal(request.answer, -1);
	fixture_write(".aws/config", FILE_WITH("new"));
	assert_true(answer(&request) && signs_with(&request, "new"));
	stop(&request);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_expiry_is_read_in_any_zone),
		cmocka_unit_test(a_bad_reply_is_not_quoted),
		fixture_test(a_process_inherits_only_what_it_needs),
		fixture_test(a_process_that_fails_is_not_quoted),
		fixture_test(a_child_that_keeps_the_pipe_is_not_waited_for),
		fixture_test(keys_are_refreshed_in_the_background_and_outlast_a_failing_source),
		fixture_test(many_refused_requests_cause_one_fetch),
		fixture_test(an_uncertain_refusal_costs_one_fetch_and_the_next_none),
		fixture_test(a_stuck_source_holds_up_neither_a_deadline_nor_the_end),
		fixture_test(a_half_written_file_does_not_cost_good_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
