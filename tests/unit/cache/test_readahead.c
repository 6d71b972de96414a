/* Read-ahead: which reads count as sequential, how windows grow, and what is learnt from runs. */
#include "unit.h"

#include "base/clock.h"
#include "read/active_readers.h"
#include "read/readahead.h"

static struct readahead reader;
static struct ranges cached; /* a pool that never evicts */
static unsigned misses;
static int64_t now;

static struct readahead_stream *latest(void)
{
	return &reader.streams[reader.latest];
}

static void fetch(struct range range)
{
	uint64_t before = cached.total;

	assert_int_equal(range.start % READAHEAD_ALIGNMENT, 0);
	assert_int_equal(ranges_add(&cached, range), 0);
	reader.unread += cached.total - before;
}

/*
 * Record a read, and start all the fetches that are then due. Return: the size of the last
 * read-ahead request, or 0 if there was none.
 */
static uint64_t read_at(uint64_t off, uint64_t len)
{
	struct range rest = { off, off + len };
	uint64_t last = 0, end;

	readahead_record_read(&reader, rest, now);
	while (range_len(rest)) {
		if (ranges_run(&cached, rest, &end)) {
			rest.start = end;
		} else {
			fetch(readahead_on_miss(&reader, rest).range);
			misses++;
		}
	}
	for (struct readahead_request next;
	     next = readahead_next(&reader), range_len(next.range);) {
		fetch(next.range);
		readahead_advance(&reader, &next, next.range.end);
		last = range_len(next.range);
	}
	assert_true(latest()->ahead <= latest()->next + 8 * latest()->run);
	return last;
}

/* Read as the kernel would, in requests of 1 MiB. */
static void read_run(uint64_t off, uint64_t len)
{
	for (uint64_t end = off + len; off < end; off += MIB)
		read_at(off, MIN(MIB, end - off));
}

static int set_up(void **state)
{
	reader = (struct readahead){
		.limits = { .size = TIB, .share = GIB, .cores = 4 } /* windows of 64 MiB */
	};
	misses = 0;
	now = SEC;
	return 0;
}

static int tear_down(void **state)
{
	ranges_free(&cached);
	cached = (struct ranges){ 0 };
	return 0;
}

static void the_window_grows_despite_reordering(void **state)
{
	uint64_t largest = 0;

	for (uint64_t i = 0; i < 512; i++) {
		uint64_t request = read_at((i ^ 3) * 128 * KIB, 128 * KIB);

		largest = MAX(largest, request);
	}
	assert_int_equal(largest, 8 * MIB);
	assert_int_equal(latest()->window, 64 * MIB);
	assert_int_equal(readahead_active_streams(&reader), 1);
	assert_int_equal(read_at(10 * GIB, MIB), 0);
	assert_int_equal(latest()->window, 0);
}

static void each_stream_of_a_reader_has_its_window(void **state)
{
	uint64_t seed = 1;

	for (uint64_t step = 0; step < 100; step++) {
		for (uint64_t place = 0; place < 8; place++) {
			read_at(place * GIB + step * 128 * KIB, 128 * KIB);
			assert_true(step < 70 || latest()->window == 64 * MIB);
			for (int i = 0; i < (step < 4 ? 0 : 5); i++)
				read_at((10 + pick(&seed, 1000)) * GIB + step, 1);
		}
	}
	assert_int_equal(readahead_active_streams(&reader), 8);
	for (uint64_t step = 100; step < 200; step++)
		read_at(step * 128 * KIB, 128 * KIB);
	assert_int_equal(readahead_active_streams(&reader), 1);
}

static uint64_t window_for(unsigned cores, int64_t request_time, uint64_t rate)
{
	struct readahead_limits limits = { .cores = cores,
					   .request_time = request_time,
					   .best_request_time = request_time };

	return readahead_window_for(&limits, rate);
}

static void a_slow_store_gets_a_larger_window(void **state)
{
	assert_int_equal(window_for(2, 0, 0), 32 * MIB);
	assert_int_equal(window_for(2, 5 * MSEC, 0), 32 * MIB);
	assert_int_equal(window_for(2, 20 * MSEC, 0), 60 * MIB);
	assert_int_equal(window_for(2, 60 * SEC, 0), 128 * MIB);
}

static void more_cores_get_a_larger_window(void **state)
{
	assert_int_equal(window_for(1, 0, 0), 32 * MIB);
	assert_int_equal(window_for(8, 0, 0), 128 * MIB);
	assert_int_equal(window_for(8, SEC, 0), 512 * MIB);
}

/* Each GET takes 100 ms, so the reader gets one window in that time, or else its own @top_rate. */
static uint64_t settled_window(uint64_t top_rate)
{
	reader.limits.request_time = reader.limits.best_request_time = 100 * MSEC;
	for (uint64_t off = 0; off < 64 * GIB; off += 4 * MIB) {
		read_at(off, 4 * MIB);
		now += 4 * MIB * SEC / MIN(10 * latest()->window, top_rate);
	}
	return latest()->window;
}

static void the_window_follows_a_fast_reader(void **state)
{
	reader.limits.share = TIB;
	assert_in_range(settled_window(20 * GIB), 2 * GIB, 9 * GIB);
}

static void the_window_stays_within_the_memory(void **state)
{
	assert_int_equal(settled_window(20 * GIB), reader.limits.share);
}

static void a_window_that_is_evicted_shrinks_and_recovers(void **state)
{
	read_run(0, 100 * MIB);
	tear_down(state);
	read_run(100 * MIB, 2 * MIB);
	assert_in_range(latest()->window, 32 * MIB, 33 * MIB);
	read_run(102 * MIB, GIB);
	assert_int_equal(latest()->window, 64 * MIB);
}

static void only_a_fast_store_without_rdma_gets_larger_requests(void **state)
{
	latest()->window = 64 * MIB;
	assert_int_equal(range_len(readahead_next(&reader).range), 8 * MIB);
	reader.limits.fast_store = true;
	assert_int_equal(range_len(readahead_next(&reader).range), 16 * MIB);
	reader.limits.token_limit = GIB;
	assert_int_equal(range_len(readahead_next(&reader).range), 8 * MIB);
}

static void random_reads_fetch_little(void **state)
{
	uint64_t seed = 1;

	for (int i = 0; i < 1000; i++)
		assert_int_equal(read_at((1 + pick(&seed, GIB / 4 - 1)) * 4 * KIB, 4 * KIB), 0);
	assert_int_equal(cached.total, misses * READAHEAD_ALIGNMENT);
}

static void read_ahead_stays_aligned_when_an_object_has_grown(void **state)
{
	*latest() = (struct readahead_stream){ .next = 2 * MIB,
					       .window = 16 * MIB,
					       .ahead = 7 * MIB + 1234 };
	assert_int_equal(readahead_next(&reader).range.start, 7 * MIB + READAHEAD_ALIGNMENT);
}

/* From the fourth piece on, each has been fetched before it is read, and the gaps have not. */
static void a_stride_is_followed(void **state)
{
	static const struct {
		uint64_t len, step;
	} cases[] = {
		{ 3000000, 12 * MIB }, { 4 * KIB, MIB },    { 256 * KIB, MIB },
		{ MIB, 2 * MIB },      { 100000, 7654321 }, { 20 * MIB, 128 * MIB },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t len = cases[i].len, step = cases[i].step;

		tear_down(state);
		set_up(state);
		read_at(TIB - KIB, KIB); /* a footer */
		for (uint64_t piece = 0; piece < 200; piece++) {
			misses *= piece > 4;
			read_run(align_down(i % 2 * GIB + piece * step, 4 * KIB), len);
		}
		assert_in_range(misses, 0, 10);
		assert_in_range(cached.total, 0,
				(200 + 64) * (len + 2 * READAHEAD_ALIGNMENT) + 16 * MIB);
	}
}

static void runs_at_random_places_fetch_little_more_than_their_length(void **state)
{
	uint64_t seed = 1, total = 0;

	for (int i = 0; i < 300; i++) {
		uint64_t len = 3 * MIB + pick(&seed, 3 * KIB) * KIB;

		read_run(pick(&seed, MIB - KIB) * MIB, len);
		total += len;
	}
	assert_in_range(cached.total, total, total * 3 / 2);
}

static void a_long_run_after_short_ones_gets_the_whole_window(void **state)
{
	for (uint64_t i = 1; i < 10; i++)
		read_run(i * i * GIB, 3 * MIB);
	read_run(500 * GIB, 16 * MIB);
	assert_int_equal(latest()->window, 64 * MIB);
}

static void what_has_been_read_is_not_read_ahead(void **state)
{
	uint64_t end;

	read_run(GIB, 40 * MIB);
	tear_down(state);
	read_run(GIB - 200 * MIB, 200 * MIB);
	assert_false(ranges_run(&cached, (struct range){ GIB, GIB + 40 * MIB }, &end));
	assert_int_equal(end, GIB + 40 * MIB);

	/* A reader that goes on regardless is read ahead of as before. */
	misses = 0;
	read_run(GIB, 40 * MIB);
	assert_in_range(misses, 1, 2);
}

static void a_stream_does_not_drop_the_window_of_one_that_follows_it(void **state)
{
	struct range passed = { 0 };

	reader.limits.share = 16 * MIB;
	for (uint64_t off = 0; off < 200 * MIB; off += MIB) {
		struct range window;

		read_at(off, MIB);
		window = (struct range){ latest()->next, latest()->ahead };
		read_at(off + 40 * MIB, MIB);
		passed = readahead_passed(&reader);
		assert_true(passed.end <= window.start || passed.start >= window.end);
	}
	assert_int_equal(range_len(passed), 30 * MIB);
	readahead_record_drop(&reader, passed.end);
	assert_int_equal(range_len(readahead_passed(&reader)), 0);
}

static void an_idle_reader_takes_no_share(void **state)
{
	struct active_readers readers = { 0 };
	uint32_t idle = 0, busy = 0;

	active_readers_update(&readers, &idle, true, now);
	for (int second = 0; second < 5; second++, now += SEC) {
		active_readers_update(&readers, &busy, true, now);
		assert_int_equal(active_readers_count(&readers, now), second < 2 ? 2 : 1);
	}
	active_readers_update(&readers, &idle, false, now);
	assert_int_equal(active_readers_count(&readers, now), 1);
	active_readers_update(&readers, &busy, false, now);
	assert_int_equal(active_readers_count(&readers, now), 0);
}

int main(void)
{
#define READAHEAD_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		READAHEAD_TEST(the_window_grows_despite_reordering),
		READAHEAD_TEST(each_stream_of_a_reader_has_its_window),
		READAHEAD_TEST(a_slow_store_gets_a_larger_window),
		READAHEAD_TEST(more_cores_get_a_larger_window),
		READAHEAD_TEST(the_window_follows_a_fast_reader),
		READAHEAD_TEST(the_window_stays_within_the_memory),
		READAHEAD_TEST(a_window_that_is_evicted_shrinks_and_recovers),
		READAHEAD_TEST(only_a_fast_store_without_rdma_gets_larger_requests),
		READAHEAD_TEST(random_reads_fetch_little),
		READAHEAD_TEST(read_ahead_stays_aligned_when_an_object_has_grown),
		READAHEAD_TEST(a_stride_is_followed),
		READAHEAD_TEST(runs_at_random_places_fetch_little_more_than_their_length),
		READAHEAD_TEST(a_long_run_after_short_ones_gets_the_whole_window),
		READAHEAD_TEST(what_has_been_read_is_not_read_ahead),
		READAHEAD_TEST(a_stream_does_not_drop_the_window_of_one_that_follows_it),
		READAHEAD_TEST(an_idle_reader_takes_no_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
