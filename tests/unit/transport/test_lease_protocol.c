/*
 * The rules of transport/lease/protocol.h, with a clock that the test moves. The store behaves like
 * MinIO, which accepts If-Match when there is no object.
 */
#include "lease/protocol.h"
#include "memstore.h"
#include "unit.h"
#include "wrap.h"

#define TERM (16 * SEC)

enum {
	NODES = 3
};

struct node {
	struct lease_owner owner;
	struct lease_state state;
	bool holds, in_step;
	uint64_t turn; /* the value of @turns since which it has relied on the lease; or 0 */
};

static struct memstore mem;
static struct node nodes[NODES];
static int64_t now;
static uint64_t seed, turns, late_renewals, losses;
static void (*in_transit)(void); /* runs before and after the store serves each request */
static struct err err;

WRAP(int64_t, clock_boot, void)
{
	return now;
}

static void submit(struct store *store, struct store_req *req)
{
	if (in_transit)
		in_transit();
	if (req->op == STORE_PUT && !memstore_find(&mem, req->key))
		req->if_match = NULL;
	mem.store.submit(&mem.store, req);
	if (in_transit)
		in_transit();
}

static struct store lax_store = { .submit = submit };

static int set_up(void **unused)
{
	memstore_init(&mem);
	now = TERM;
	in_transit = NULL;
	for (struct node *node = nodes; node < nodes + NODES; node++) {
		*node = (struct node){ .state.owner = &node->owner };
		lease_owner_init(&node->owner, &lax_store, TERM);
		assert_int_equal(lease_key_make(LEASE_FLOCK, "f", node->state.key), 0);
	}
	return 0;
}

static int tear_down(void **unused)
{
	for (struct node *node = nodes; node < nodes + NODES; node++)
		lease_object_clear(&node->state.object);
	memstore_fini(&mem);
	return 0;
}

static int take(unsigned index)
{
	int ret = lease_state_take(&nodes[index].state, &err);

	return ret == -EINPROGRESS ? -EWOULDBLOCK : ret;
}

static void test_key_is_the_same_in_every_release(void **unused)
{
	char key[LEASE_KEY_SIZE];

	assert_string_equal(nodes->state.key, LEASE_PREFIX
			    "9a521bfe5beb252ba791e140da7d1ff07c40d68e61c6fcd6eb54752cded0de58");
	assert_int_equal(lease_key_make(LEASE_CREATE, "f", key), 0);
	assert_string_equal(key, LEASE_PREFIX
			    "ffa203a418a38077896059a61db8a0adb7de16c6e6d518ae98caed9106571e47");
}

static void test_term_counts_from_the_first_sight(void **unused)
{
	assert_int_equal(take(0), 0);
	now += 100 * TERM;
	assert_int_equal(take(1), -EWOULDBLOCK);
	now += TERM - 1;
	assert_int_equal(take(1), -EWOULDBLOCK);
	now++;
	assert_int_equal(take(1), 0);
	assert_int_equal(nodes[1].state.usable_at, now + TERM / 8);
	assert_int_equal(lease_state_renew(&nodes[0].state, &err), -ESTALE);
}

static void test_holder_s_term_counts(void **unused)
{
	nodes[0].owner.term = 4 * TERM;
	assert_int_equal(take(0), 0);
	assert_int_equal(take(1), -EWOULDBLOCK);
	now += 3 * TERM;
	assert_int_equal(take(1), -EWOULDBLOCK);
	now += TERM;
	assert_int_equal(take(1), 0);
}

static void test_late_renewal_keeps_a_lease_that_nobody_has_taken(void **unused)
{
	assert_int_equal(take(0), 0);
	assert_int_equal(take(1), -EWOULDBLOCK);
	now += 100 * TERM;
	assert_int_equal(lease_state_renew(&nodes[0].state, &err), 0);
	assert_int_equal(take(1), -EWOULDBLOCK);
}

static void test_lapsed_holder_leaves_its_successor_s_lease(void **unused)
{
	assert_int_equal(take(0), 0);
	assert_int_equal(take(1), -EWOULDBLOCK);
	now += TERM;
	assert_int_equal(take(1), 0);
	assert_int_equal(lease_state_give_back(&nodes[0].state, &err), 0);
	assert_int_equal(mem.by_op[STORE_DELETE], 0);
	assert_int_equal(lease_state_give_back(&nodes[1].state, &err), 0);
	assert_null(mem.objects);
}

static void successor_comes_and_goes(void)
{
	if (mem.by_op[STORE_HEAD] < 2)
		return;
	in_transit = NULL;
	assert_int_equal(take(1), 0);
	now = MAX(now, nodes[1].state.usable_at);
	assert_int_equal(lease_state_give_back(&nodes[1].state, &err), 0);
}

static void test_late_renewal_notices_a_successor_between_its_requests(void **unused)
{
	assert_int_equal(take(0), 0);
	assert_int_equal(take(1), -EWOULDBLOCK);
	now += TERM;
	in_transit = successor_comes_and_goes;
	assert_int_not_equal(lease_state_renew(&nodes[0].state, &err), 0);
	assert_int_equal(lease_state_renew(&nodes[0].state, &err), -ESTALE);
}

static void test_object_that_is_not_understood_lapses(void **unused)
{
	struct memstore_object *object = memstore_put(&mem, nodes->state.key, "?", 1);

	fields_add(&object->meta, STORE_USER_META "s3rdmafs-lease-term", "-1");
	assert_int_equal(take(0), -EWOULDBLOCK);
	now += TERM;
	assert_int_equal(take(0), 0);
}

/* A node that relies on the lease must be the only one to have done so since it began to. */
static void rely_on_lease(struct node *node)
{
	if (!node->holds || now < node->state.usable_at ||
	    now >= lease_state_safe_until(&node->state))
		return;
	node->turn = node->turn ?: ++turns;
	assert_int_equal(node->turn, turns);
}

static void step(struct node *node)
{
	bool late = now >= node->state.since + TERM;
	int ret;

	node->in_step = true;
	if (!node->holds) {
		node->turn = 0;
		node->holds = take(node - nodes) == 0;
	} else if (now >= node->state.usable_at && pick(&seed, 3) == 0) {
		node->holds = false;
		lease_state_give_back(&node->state, &err);
	} else if ((ret = lease_state_renew(&node->state, &err)) == -ESTALE) {
		node->holds = false;
		lease_object_clear(&node->state.object);
		losses++;
	} else {
		late_renewals += late && !ret;
	}
	node->in_step = false;
}

/* Time passes, and the nodes that are not stalled in a request take steps. */
static void let_others_run(unsigned steps)
{
	static const int64_t pauses[] = { 0, 0, TERM / 20, TERM / 8, TERM / 2, TERM };

	while (steps--) {
		struct node *node = &nodes[pick(&seed, NODES)];

		now += pauses[pick(&seed, ARRAY_SIZE(pauses))];
		if (!node->in_step)
			step(node);
		for (unsigned i = 0; i < NODES; i++)
			rely_on_lease(&nodes[i]);
	}
}

static void stall_sometimes(void)
{
	if (pick(&seed, 8) == 0)
		let_others_run(pick(&seed, 12));
}

static enum memstore_fault fail_sometimes(void)
{
	return pick(&seed, 12) ? MEMSTORE_NO_FAULT : 1 + pick(&seed, 3);
}

static void test_one_holder_through_stalls_and_lost_replies(void **unused)
{
	seed = 1;
	in_transit = stall_sometimes;
	mem.fault = fail_sometimes;
	let_others_run(20000);
	assert_true(turns > 500 && losses > 100 && late_renewals > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
		TEST(test_key_is_the_same_in_every_release),
		TEST(test_term_counts_from_the_first_sight),
		TEST(test_holder_s_term_counts),
		TEST(test_late_renewal_keeps_a_lease_that_nobody_has_taken),
		TEST(test_lapsed_holder_leaves_its_successor_s_lease),
		TEST(test_late_renewal_notices_a_successor_between_its_requests),
		TEST(test_object_that_is_not_understood_lapses),
		TEST(test_one_holder_through_stalls_and_lost_replies),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
