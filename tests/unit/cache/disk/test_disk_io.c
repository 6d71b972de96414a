/* Disk I/O: io_uring, its registered buffers, and the fallback to pread() and pwrite(). */
#include "disk_fixture.h"

#include "base/thread.h"
#include "cache/uring.h"
#include "extent.h"

#define THREADS 8
#define PIECES 100

static struct spill *spill;

static void open_spill(void)
{
	fixture_open(64 * MIB);
	assert_int_equal(spill_create(fixture.disk, &spill), 0);
}

static int teardown(void **state)
{
	spill_destroy(spill);
	spill = NULL;
	return fixture_teardown(state);
}

/* A container may block io_uring, and then both runs of the tests use the fallback. */
static bool expect_ring(void)
{
	struct err err;

	return !fixture.no_uring && !uring_probe(&err);
}

static void round_trips(unsigned seed)
{
	const struct range aligned = { MIB, 2 * MIB }, odd = { 2 * MIB + 3, 3 * MIB + 5 };

	assert_int_equal(fixture_spill(spill, seed, aligned), 0);
	assert_int_equal(fixture_spill(spill, seed, odd), 0);
	assert_true(fixture_spill_holds(spill, seed, aligned));
	assert_true(fixture_spill_holds(spill, seed, odd));
	assert_int_equal(fixture_put(fixture.disk, seed, 2 * MIB - 1), 0);
	assert_true(fixture_get(fixture.disk, seed, 2 * MIB - 1));
}

static void io_uring_does_all_transfers_or_none(void **state)
{
	bool ring = expect_ring();

	open_spill();
	round_trips(1);
	assert_int_equal(fixture_status().uring, ring);
	assert_int_equal(plain_transfers == 0, ring);
	if (fixture.no_uring)
		assert_contains(fixture_status().reason.msg, "io_uring=off");
}

static void short_transfers_are_finished(void **state)
{
	open_spill();
	faults.short_transfers = true;
	round_trips(1);
	assert_true(plain_transfers > 100);
}

static void a_blocked_ring_is_explained(void **state)
{
	faults.setup_error = EPERM;
	open_spill();
	round_trips(1);
	assert_false(fixture_status().uring);
	assert_contains(fixture_status().reason.msg, fixture.no_uring ? "off" : strerror(EPERM));
}

static void a_ring_that_breaks_is_given_up(void **state)
{
	open_spill();
	round_trips(1);
	faults.submit_error = ENOSYS;
	round_trips(2);
	faults.submit_error = 0;
	submissions = 0;
	round_trips(3);
	assert_int_equal(submissions, 0);
	assert_false(fixture_status().uring);
}

/* Return: NULL if all is well. */
static void *write_and_read_many(void *arg)
{
	uint64_t start = (uintptr_t)arg * MIB, len = 4099;
	struct range range = { start, start + PIECES * len };
	char *out = fixture_bytes(1, range), *in = fixture_bytes(2, range);
	struct disk_piece writes[PIECES], reads[PIECES];
	bool ok = true;

	for (size_t i = 0; i < PIECES; i++) {
		struct range part = { start + i * len, start + (i + 1) * len };

		writes[i] = (struct disk_piece){ part, out + i * len, NULL };
		reads[i] = (struct disk_piece){ part, in + i * len, NULL };
	}
	for (unsigned turn = 0; turn < 5; turn++)
		ok &= !spill_write(spill, writes, PIECES) && !spill_read(spill, reads, PIECES) &&
		      !memcmp(in, out, range_len(range));
	free(in);
	free(out);
	return ok ? NULL : spill;
}

static void threads_share_the_ring(void **state)
{
	pthread_t threads[THREADS];
	void *failures[THREADS];

	open_spill();
	for (uintptr_t i = 0; i < THREADS; i++)
		assert_int_equal(thread_start(&threads[i], "test", write_and_read_many, (void *)i),
				 0);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], &failures[i]);
	for (size_t i = 0; i < THREADS; i++)
		assert_null(failures[i]);
	/* Each piece was transferred ten times, so this shows that transfers were batched. */
	assert_true(submissions < THREADS * PIECES);
}

/*
 * Write and read through @buf. If io_uring still had the memory from before a fence registered, the
 * write would store old bytes and the read would land in the old memory.
 */
static void round_trip_through(struct buf *buf, unsigned seed)
{
	struct disk_piece piece = { { 0, buf->len }, buf_pin(buf)->data, buf };
	char *first = fixture_bytes(seed, piece.range),
	     *second = fixture_bytes(seed + 1, piece.range);

	memcpy(piece.data, first, buf->len);
	assert_int_equal(spill_write(spill, &piece, 1), 0);
	assert_true(fixture_spill_holds(spill, seed, piece.range));
	assert_int_equal(fixture_spill(spill, seed + 1, piece.range), 0);
	assert_int_equal(spill_read(spill, &piece, 1), 0);
	assert_int_equal(memcmp(piece.data, second, buf->len), 0);
	buf_unpin(buf);
	free(first);
	free(second);
}

static void quarantine(struct buf *buf)
{
	struct fabric_window window = buf_lend(buf, buf->len);

	buf_return(buf, &window, true);
}

static struct pool_usage usage(void)
{
	struct pool_usage now;

	pool_usage(fixture.pool, &now);
	return now;
}

static void a_fence_drops_the_registration(void **state)
{
	struct buf *held = try_extent(fixture.pool, MIB, 0),
		   *exposed = try_extent(fixture.pool, MIB, 0);
	struct buf *fresh;
	uint64_t registered;

	open_spill();
	assert_int_equal(fixture_status().registered_bytes, 0);
	round_trip_through(held, 1);
	registered = fixture_status().registered_bytes;
	assert_int_equal(registered, expect_ring() ? FIXTURE_POOL_BLOCK : 0);

	buf_pin(held); /* so that the old memory and the new are in use at once */
	quarantine(exposed);
	buf_put(exposed);
	wait_until(!usage().quarantined && usage().used == MIB);
	fresh = try_extent(fixture.pool, MIB, 0);
	round_trip_through(fresh, 3);
	round_trip_through(held, 5);
	buf_unpin(held);

	wait_until(usage().fences == 1);
	assert_int_equal(fixture_status().registered_bytes, 0);
	fixed_transfers = 0;
	round_trip_through(held, 7);
	assert_int_equal(fixture_status().registered_bytes, registered);
	assert_int_equal(fixed_transfers, registered ? 2 : 0);
	buf_put(held);
	buf_put(fresh);
}

static void the_fabric_keeps_its_share_of_the_lock_limit(void **state)
{
	struct buf *buf = try_extent(fixture.pool, MIB, 0);

	faults.lock_limit = (FIXTURE_POOL_BLOCKS + 1) * FIXTURE_POOL_BLOCK;
	open_spill();
	round_trip_through(buf, 1);
	assert_int_equal(fixture_status().registered_bytes, 0);
	buf_put(buf);
}

#define io_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		io_test(io_uring_does_all_transfers_or_none),
		io_test(short_transfers_are_finished),
		io_test(a_blocked_ring_is_explained),
		io_test(a_ring_that_breaks_is_given_up),
		io_test(threads_share_the_ring),
		io_test(a_fence_drops_the_registration),
		io_test(the_fabric_keeps_its_share_of_the_lock_limit),
	};

	return fixture_run(tests, ARRAY_SIZE(tests));
}
