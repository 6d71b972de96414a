/* The watcher of slow requests, with the kernel and /proc left out. */
#include "unit.h"

#include "fuse/killable_request.h"
#include "process/caller.h"
#include "wrap.h"

#define REQUESTS 10000

static struct mount mount;
static struct fs_call call = { .stats = &mount.calls };
static struct fs_request *requests; /* the caller of each is its index plus 1 */
static struct fuse_ctx context;
static atomic_uint checks;
static _Atomic int64_t longest_period;

WRAP(void *, fuse_req_userdata, fuse_req_t req)
{
	return &mount;
}

WRAP(const struct fuse_ctx *, fuse_req_ctx, fuse_req_t req)
{
	return &context;
}

enum caller_state caller_state(pid_t thread)
{
	int64_t period = requests[thread - 1].check_at - clock_now();

	longest_period = MAX(longest_period, period);
	checks += thread == REQUESTS;
	return CALLER_ALIVE;
}

static void callers_are_checked_every_second_however_many_wait(void **state)
{
	requests = calloc(REQUESTS, sizeof(*requests));
	assert_non_null(requests);
	mount.calls.top = top_create();
	assert_non_null(mount.calls.top);
	assert_int_equal(request_tracker_start(&mount), 0);
	for (int i = 0; i < REQUESTS; i++) {
		context.pid = i + 1;
		requests[i] = (struct fs_request){ .kind = REQUEST_QUERY, .call = &call };
		assert_int_equal(request_begin(&requests[i]), 0);
	}
	wait_until(checks);
	for (int i = 0; i < REQUESTS; i++)
		assert_true(request_claim_reply(&requests[i], 0));
	request_tracker_stop(&mount);
	top_destroy(mount.calls.top);
	free(requests);
	assert_true(longest_period <= SEC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(callers_are_checked_every_second_however_many_wait),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
