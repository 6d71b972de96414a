/*
 * Reads that complete by callback: what they wait for, which locks they take, and what is evicted
 * for them. The store is in memory, and can hold requests back.
 */
#include "unit.h"

#include <sched.h>

#include "base/log.h"
#include "base/thread.h"
#include "memstore.h"
#include "pool/block.h"
#include "read/cached_read.h"
#include "read/fetch.h"

#define BLOCK (8 * MIB)
#define POOL (4 * BLOCK)
#define SIZE (POOL + 2 * BLOCK)

static char contents[SIZE];
static struct memstore mem;
static struct cache *cache;
static struct version *version;

/* Only the test's own thread submits requests while they are held. */
static bool holding;
static struct store_req *held[64];
static unsigned held_count;
static atomic_uint requests, token_queries, ended_reads;
static _Atomic int64_t last_call_start;

struct test_read {
	struct version_read read;
	int result;
	atomic_uint place; /* among the reads that have ended, from 1 */
};

static void submit(struct store *store, struct store_req *req)
{
	requests++;
	last_call_start = store_call_start();
	if (holding)
		held[held_count++] = req;
	else
		mem.store.submit(&mem.store, req);
}

static size_t token_limit(struct store *store, enum store_op op)
{
	token_queries++;
	return 0;
}

static struct store store = { .submit = submit, .token_limit = token_limit };

static void release_held(void)
{
	holding = false;
	while (held_count)
		mem.store.submit(&mem.store, held[--held_count]);
}

static void read_done(struct version_read *read, int result)
{
	struct test_read *test = container_of(read, struct test_read, read);

	test->result = result;
	if (atomic_exchange(&test->place, ++ended_reads))
		abort(); /* it has ended twice */
}

static int start(struct test_read *test, uint64_t off, uint64_t len)
{
	*test = (struct test_read){ .read = { { off, off + len }, read_done } };
	return version_read_start(version, NULL, &test->read);
}

/* Release @view. Return: whether it held the bytes @range. */
static bool holds(struct file_view *view, struct range range)
{
	bool same = true;

	for (unsigned i = 0; i < view->count; range.start += view->pieces[i++].iov_len)
		same &= memcmp(view->pieces[i].iov_base, contents + range.start,
			       view->pieces[i].iov_len) == 0;
	file_view_release(view);
	return same && !range_len(range);
}

static void expect_data(struct test_read *test)
{
	wait_until(test->place);
	assert_int_equal(test->result, 0);
	assert_true(holds(&test->read.view, test->read.range));
}

static bool reads_well(struct read_context *reader, uint64_t off, uint64_t len)
{
	struct range range = { off, off + len };
	struct file_view view;

	return version_read(version, reader, range, &view) == 0 && holds(&view, range);
}

static bool is_cached(uint64_t off, uint64_t len)
{
	uint64_t end;

	return version_cached_run(version, (struct range){ off, off + len }, &end) &&
	       end == off + len;
}

static void read_ahead(uint64_t off, uint64_t len)
{
	struct fetch *queue = NULL;

	assert_int_equal(
		fetch_prepare(version, (struct fetch_plan){ { off, off + len }, off, len }, &queue),
		len);
	fetch_start(queue);
}

/* Take the whole pool, as transfers would. @bufs gets its blocks in order. */
static void take_pool(struct buf *bufs[POOL / BLOCK])
{
	for (unsigned i = 0; i < POOL / BLOCK; i++)
		assert_int_equal(pool_take(cache->pool, BLOCK, i, &bufs[i]), 0);
}

static void one_thread_has_many_reads_waiting(void **state)
{
	static struct test_read reads[200];

	holding = true;
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++)
		assert_int_equal(start(&reads[i], i * 10000, 70000), -EINPROGRESS);
	assert_int_equal(ended_reads, 0);
	release_held();
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++)
		expect_data(&reads[i]);
	assert_int_equal(requests,
			 align_up(2060000, READAHEAD_ALIGNMENT) / READAHEAD_ALIGNMENT - 1);
	assert_int_equal(start(&reads[0], 5, 1000), 0);
	assert_true(holds(&reads[0].read.view, reads[0].read.range));
	assert_int_equal(reads[0].place, 0);
}

static void without_a_reader_only_the_range_is_fetched(void **state)
{
	uint64_t end;

	assert_true(reads_well(NULL, MIB + 1, 64 * KIB));
	assert_false(version_cached_run(version, (struct range){ 0, SIZE }, &end));
	assert_int_equal(end, MIB);
	assert_true(version_cached_run(version, (struct range){ MIB, SIZE }, &end));
	assert_int_equal(end, MIB + 128 * KIB);
	assert_false(version_cached_run(version, (struct range){ end, SIZE }, &end));
	assert_int_equal(end, SIZE);
}

static void a_small_object_comes_whole(void **state)
{
	version->object = memstore_put(&mem, "key", contents, 3 * MIB)->object;
	assert_true(reads_well(NULL, MIB, 1) && is_cached(0, 3 * MIB));
	assert_int_equal(requests, 1);
}

static void a_read_in_too_many_pieces_is_fetched_privately(void **state)
{
	for (uint64_t off = 0; off < FILE_READ_MAX; off += 64 * KIB)
		assert_true(reads_well(NULL, off, 1));
	assert_true(reads_well(NULL, 1, FILE_READ_MAX - 2));
}

static void a_piece_that_fails_fails_the_read(void **state)
{
	struct test_read test;

	assert_true(reads_well(NULL, MIB, 1));
	holding = true;
	assert_int_equal(start(&test, 0, 2 * MIB), -EINPROGRESS);
	mem.store.submit(&mem.store, held[--held_count]);
	assert_int_equal(test.place, 0);
	memstore_put(&mem, "key", "other", 5);
	release_held();
	assert_int_equal(test.result, -ESTALE);
	assert_int_equal(test.read.view.count, 0);
}

static atomic_bool locks_held, reads_done;

/* Hold the mount-wide locks until the reads are done, or else for a minute. */
static void *hold_locks(void *arg)
{
	int64_t deadline = clock_now() + 60 * SEC;

	LOCK(&cache->lock);
	LOCK(&cache->pool->lock);
	locks_held = true;
	while (!reads_done && clock_now() < deadline)
		sched_yield();
	locks_held = false;
	UNLOCK(&cache->pool->lock);
	UNLOCK(&cache->lock);
	return NULL;
}

static void a_cached_read_takes_no_mount_wide_lock(void **state)
{
	struct file_handle *handle;
	struct file_read request = { .len = MIB };
	struct file *file;
	pthread_t holder;
	uint64_t events;

	version->object = memstore_put(&mem, "key", contents, POOL / 2)->object;
	assert_int_equal(file_create(cache, "key", &version->object, &file), 0);
	assert_int_equal(file_open(file, FILE_READ, &handle), 0);
	for (request.off = 0; request.off < POOL / 2; request.off += MIB) {
		assert_int_equal(file_read(handle, request.off, MIB, &request.view), 0);
		file_view_release(&request.view);
	}

	events = event_count(&cache->changed);
	token_queries = 0;
	assert_int_equal(thread_start(&holder, "holder", hold_locks, NULL), 0);
	wait_until(locks_held);
	for (request.off = 0; request.off < POOL / 2; request.off += MIB) {
		assert_int_equal(file_read_start(handle, &request), 0);
		assert_true(holds(&request.view, (struct range){ request.off, request.off + MIB }));
	}
	assert_true(locks_held);
	reads_done = true;
	pthread_join(holder, NULL);
	assert_int_equal(event_count(&cache->changed), events);
	assert_int_equal(token_queries, 0);

	assert_int_equal(file_close(handle), 0);
	file_destroy(file);
}

static void unread_data_outlasts_what_has_been_read(void **state)
{
	read_ahead(0, 4 * MIB);
	read_ahead(4 * MIB, 4 * MIB);
	assert_true(reads_well(NULL, 0, 4 * MIB) && reads_well(NULL, 4 * MIB, MIB));
	for (uint64_t off = BLOCK; off < SIZE; off += MIB)
		assert_true(reads_well(NULL, off, MIB));
	assert_false(is_cached(0, 1));
	assert_true(is_cached(4 * MIB, 4 * MIB));
}

static void data_that_is_read_again_outlasts_what_is_read_once(void **state)
{
	for (uint64_t off = 0; off < SIZE; off += MIB)
		assert_true(reads_well(NULL, off, MIB) && is_cached(0, MIB) &&
			    reads_well(NULL, 0, 1));
	assert_false(is_cached(MIB, 1));
}

static void unread_data_gives_way_if_there_is_nothing_else(void **state)
{
	for (uint64_t off = 0; off <= POOL; off += BLOCK)
		read_ahead(off, BLOCK);
	assert_false(is_cached(0, 1));
	assert_true(is_cached(BLOCK, POOL));
}

static void reads_get_memory_in_the_order_that_they_asked(void **state)
{
	struct buf *bufs[POOL / BLOCK];
	struct test_read reads[6];

	take_pool(bufs);
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++)
		assert_int_equal(start(&reads[i], i * BLOCK, i % 2 ? 1 : 4 * MIB), -EINPROGRESS);
	buf_put(bufs[0]);
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++) {
		expect_data(&reads[i]);
		assert_int_equal(reads[i].place, i + 1);
	}
	for (size_t i = 1; i < ARRAY_SIZE(bufs); i++)
		buf_put(bufs[i]);
}

static struct buf *_Atomic granted;

static void note_grant(struct memory_waiter *waiter, struct buf *buf, int result)
{
	granted = buf;
}

static void other_activity_does_not_prolong_a_wait_for_memory(void **state)
{
	struct buf *bufs[POOL / BLOCK];
	struct test_read reads[3];

	cache->timeout = 10 * MSEC;
	take_pool(bufs);
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++)
		assert_int_equal(start(&reads[i], 0, 1), -EINPROGRESS);
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++) {
		wait_until((event_signal(&cache->changed), reads[i].place));
		assert_int_equal(reads[i].result, -ENOMEM);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++)
		buf_put(bufs[i]);
}

/* Half of each block is taken, so that @waiter has to queue for a whole one. */
static void queue_for_a_block(struct memory_waiter *waiter, struct buf *bufs[POOL / BLOCK])
{
	struct buf *none;

	*waiter = (struct memory_waiter){ .len = BLOCK, .ready = note_grant };
	for (unsigned i = 0; i < POOL / BLOCK; i++)
		assert_int_equal(pool_take(cache->pool, BLOCK / 2, i, &bufs[i]), 0);
	assert_int_equal(memory_request(cache, waiter, &none), -EINPROGRESS);
}

/* Free the first block, see that the waiter gets it, and then free the others. */
static void serve_waiter(struct buf *bufs[POOL / BLOCK])
{
	buf_put(bufs[0]);
	wait_until(granted);
	buf_put(granted);
	for (size_t i = 1; i < POOL / BLOCK; i++)
		buf_put(bufs[i]);
}

static void a_waiter_leaves_read_ahead_all_but_the_first_block(void **state)
{
	struct memory_waiter waiter;
	struct buf *bufs[POOL / BLOCK];

	queue_for_a_block(&waiter, bufs);
	holding = true;
	for (unsigned i = 1; i < ARRAY_SIZE(bufs); i++)
		read_ahead(i * BLOCK, BLOCK / 2);
	assert_null(granted);
	serve_waiter(bufs);
	release_held();
}

static void a_request_that_fits_does_not_queue_behind_a_larger_one(void **state)
{
	struct memory_waiter large, small = { .len = 4 * KIB, .ready = note_grant };
	struct buf *bufs[POOL / BLOCK], *buf;

	queue_for_a_block(&large, bufs);
	assert_int_equal(memory_request(cache, &small, &buf), 0);
	assert_int_not_equal(buf_block_index(buf), 0);
	buf_put(buf);
	serve_waiter(bufs);
}

static void nothing_is_evicted_for_an_extent_that_cannot_fit(void **state)
{
	struct memory_waiter waiter;
	struct buf *bufs[POOL / BLOCK], *none;

	queue_for_a_block(&waiter, bufs);
	for (unsigned i = 1; i < ARRAY_SIZE(bufs); i++)
		read_ahead(i * BLOCK, BLOCK / 2);
	assert_int_equal(memory_try_for_commit(cache, BLOCK, &none), -ENOMEM);
	serve_waiter(bufs);
	for (unsigned i = 1; i < ARRAY_SIZE(bufs); i++)
		assert_true(is_cached(i * BLOCK, BLOCK / 2));
}

static void a_waiter_outlasts_a_slow_transfer(void **state)
{
	struct memory_waiter waiter = { .len = BLOCK, .ready = note_grant };
	struct buf *bufs[POOL / BLOCK], *none;

	cache->timeout = MSEC;
	take_pool(bufs);
	buf_put(bufs[1]);
	bufs[1] = NULL;
	holding = true;
	read_ahead(0, BLOCK);
	assert_int_equal(memory_request(cache, &waiter, &none), -EINPROGRESS);
	usleep(50 * cache->timeout / USEC);
	serve_waiter(bufs);
	release_held();
}

/* Each reader believes itself alone, as it does once the others have been blocked for a while. */
static void read_ahead_in_flight_takes_at_most_half_of_the_pool(void **state)
{
	static struct read_context readers[4];
	struct test_read reads[ARRAY_SIZE(readers)];
	uint64_t in_flight = 0;

	holding = true;
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		uint64_t off = (1 + 12 * i) * MIB;

		read_context_init(&readers[i]);
		ASSUME_LOCKED(&readers[i].lock);
		readers[i].readahead.streams[0] =
			(struct readahead_stream){ .start = off, .next = off, .run = GIB };
		cache->active_readers = (struct active_readers){ 0 };
		reads[i] = (struct test_read){ .read = { { off, off + 64 * KIB }, read_done } };
		assert_int_equal(version_read_start(version, &readers[i], &reads[i].read),
				 -EINPROGRESS);
	}
	for (unsigned i = 0; i < held_count; i++)
		in_flight += held[i]->data.len;
	release_held();
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		expect_data(&reads[i]);
		read_context_fini(cache, &readers[i]);
	}
	assert_in_range(in_flight, POOL / 4, POOL / 2 + ARRAY_SIZE(readers) * 64 * KIB);
}

static void what_a_reader_has_passed_is_dropped_once(void **state)
{
	struct read_context reader = { .alone = true };

	read_context_init(&reader);
	for (uint64_t off = 0; off < 20 * MIB; off += MIB)
		assert_true(reads_well(&reader, off, MIB));
	for (uint64_t off = 0; off < 8 * MIB; off += MIB)
		assert_false(is_cached(off, 1));
	read_ahead(0, MIB);
	for (uint64_t off = 20 * MIB; off < SIZE; off += MIB)
		assert_true(reads_well(&reader, off, MIB));
	assert_true(is_cached(0, MIB));
	read_context_fini(cache, &reader);
}

static void fail_by_rdma(void)
{
	struct store_req *req = held[--held_count];

	req->reply.result = -EAGAIN;
	req->done(req);
}

static void every_attempt_shares_the_time_out_of_its_read(void **state)
{
	struct buf *bufs[POOL / BLOCK], *failed;
	struct test_read test;

	holding = true;
	store_set_call_start(1);
	read_ahead(0, BLOCK);
	store_set_call_start(2);
	assert_int_equal(start(&test, 0, 1), -EINPROGRESS);
	store_set_call_start(0);
	fail_by_rdma();
	assert_int_equal(last_call_start, 1);

	/* This time there is no room for a new buffer, so the read fetches its bytes privately. */
	ASSUME_LOCKED(&cache->pool->lock);
	failed = buf_pin(cache->pool->blocks[0].live);
	for (unsigned i = 1; i < ARRAY_SIZE(bufs); i++)
		assert_int_equal(pool_take(cache->pool, BLOCK / 2, i, &bufs[i]), 0);
	fail_by_rdma();
	assert_int_equal(last_call_start, 2);
	release_held();
	expect_data(&test);
	buf_unpin(failed);
	for (size_t i = 1; i < ARRAY_SIZE(bufs); i++)
		buf_put(bufs[i]);
}

static struct read_context shared_reader;

/* Return: NULL if all the reads gave the right bytes. */
static void *read_runs(void *arg)
{
	uint64_t *seed = arg;
	struct read_context *reader = *seed % 4 ? &shared_reader : NULL;

	for (int run = 0; run < 8; run++) {
		uint64_t off = pick(seed, SIZE - 2 * MIB);

		for (int i = 0; i < 8; i++, off += 200000)
			if (!reads_well(reader, off, 200000))
				return arg;
	}
	return NULL;
}

static void threads_read_and_evict_at_once(void **state)
{
	uint64_t seeds[] = { 1, 2, 3, 4, 5, 6, 7, 8 };
	pthread_t threads[ARRAY_SIZE(seeds)];
	struct buf *bufs[POOL / BLOCK];
	void *failed;

	/* With one block left, reads often have to queue for memory. */
	take_pool(bufs);
	buf_put(bufs[0]);
	read_context_init(&shared_reader);
	shared_reader.alone = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(thread_start(&threads[i], "reader", read_runs, &seeds[i]), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &failed);
		assert_null(failed);
	}
	read_context_fini(cache, &shared_reader);
	for (size_t i = 1; i < ARRAY_SIZE(bufs); i++)
		buf_put(bufs[i]);
}

static int set_up(void **state)
{
	struct cache_config config = { .store = &store,
				       .fabric = fabric_http(),
				       .mem = POOL,
				       .part_size = BLOCK,
				       .timeout = 60 * SEC,
				       .disk.origin = "test" };
	struct memstore_object *object = memstore_find(&mem, "key");
	struct err err;

	if (!object || object->object.size != SIZE)
		object = memstore_put(&mem, "key", contents, SIZE);
	requests = ended_reads = 0;
	granted = NULL;
	if (cache_create(&config, &cache, &err))
		return -1;
	version = version_create(cache, "key");
	version->object = object->object;
	return 0;
}

static int tear_down(void **state)
{
	struct cache_status status;

	release_held();
	wait_until(!cache->fetches);
	version_put(version);
	cache_status(cache, &status);
	cache_destroy(cache);
	return status.pool_used_bytes ? -1 : 0;
}

int main(void)
{
#define READ_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		READ_TEST(one_thread_has_many_reads_waiting),
		READ_TEST(without_a_reader_only_the_range_is_fetched),
		READ_TEST(a_read_in_too_many_pieces_is_fetched_privately),
		READ_TEST(unread_data_outlasts_what_has_been_read),
		READ_TEST(data_that_is_read_again_outlasts_what_is_read_once),
		READ_TEST(unread_data_gives_way_if_there_is_nothing_else),
		READ_TEST(reads_get_memory_in_the_order_that_they_asked),
		READ_TEST(a_waiter_leaves_read_ahead_all_but_the_first_block),
		READ_TEST(other_activity_does_not_prolong_a_wait_for_memory),
		READ_TEST(a_request_that_fits_does_not_queue_behind_a_larger_one),
		READ_TEST(nothing_is_evicted_for_an_extent_that_cannot_fit),
		READ_TEST(a_waiter_outlasts_a_slow_transfer),
		READ_TEST(read_ahead_in_flight_takes_at_most_half_of_the_pool),
		READ_TEST(what_a_reader_has_passed_is_dropped_once),
		READ_TEST(every_attempt_shares_the_time_out_of_its_read),
		READ_TEST(threads_read_and_evict_at_once),
		READ_TEST(a_piece_that_fails_fails_the_read),
		READ_TEST(a_small_object_comes_whole),
		READ_TEST(a_cached_read_takes_no_mount_wide_lock),
	};
	uint64_t seed = 1;
	int failed;

	for (size_t off = 0; off < SIZE; off += 509)
		contents[off] = pick(&seed, 256);
	log_init("test", LOG_LEVEL_ERROR);
	memstore_init(&mem);
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	memstore_fini(&mem);
	return failed;
}
