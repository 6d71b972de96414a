/* Read-ahead: which reads count as sequential, and how the window and the requests grow. */
#include "unit.h"

#include "read/readahead.h"

/*
 * Record a read, and start all the read-ahead that is then due. Return: the size of the last
 * request, or 0 if there was none.
 */
static uint64_t read_at(struct readahead *readahead, uint64_t off, uint64_t len)
{
	struct readahead_stream *stream =
		readahead_record_read(readahead, (struct range){ off, off + len }, 64 * MIB);
	uint64_t last = 0;

	for (struct range next; range_len(next = readahead_next(stream, TIB));) {
		assert_int_equal(next.start % READAHEAD_ALIGNMENT, 0);
		stream->ahead = next.end;
		last = range_len(next);
	}
	assert_true(stream->ahead <= stream->next + 8 * stream->run);
	return last;
}

static struct readahead_stream *latest(struct readahead *readahead)
{
	return &readahead->streams[readahead->latest];
}

static void the_window_grows_despite_reordering(void **state)
{
	struct readahead readahead = { 0 };
	uint64_t largest = 0;

	for (uint64_t i = 0; i < 512; i++) {
		uint64_t request = read_at(&readahead, (i ^ 3) * 128 * KIB, 128 * KIB);

		largest = MAX(largest, request);
	}
	assert_int_equal(largest, 8 * MIB);
	assert_int_equal(latest(&readahead)->window, 64 * MIB);
	assert_int_equal(readahead_active_streams(&readahead, TIB), 1);
	assert_int_equal(read_at(&readahead, 10 * GIB, MIB), 0);
	assert_int_equal(latest(&readahead)->window, 0);
}

static void each_stream_of_a_reader_has_its_window(void **state)
{
	struct readahead readahead = { 0 };
	uint64_t seed = 1;

	for (uint64_t step = 0; step < 100; step++) {
		for (uint64_t place = 0; place < 8; place++) {
			read_at(&readahead, place * GIB + step * 128 * KIB, 128 * KIB);
			assert_true(step < 70 || latest(&readahead)->window == 64 * MIB);
			for (int i = 0; i < (step < 4 ? 0 : 5); i++)
				read_at(&readahead, (10 + pick(&seed, 1000)) * GIB + step, 1);
		}
	}
	assert_int_equal(readahead_active_streams(&readahead, TIB), 8);
	for (uint64_t step = 100; step < 200; step++)
		read_at(&readahead, step * 128 * KIB, 128 * KIB);
	assert_int_equal(readahead_active_streams(&readahead, TIB), 1);
}

static void a_slow_store_gets_a_larger_window(void **state)
{
	assert_int_equal(readahead_window_for(0), 32 * MIB);
	assert_int_equal(readahead_window_for(5 * MSEC), 32 * MIB);
	assert_int_equal(readahead_window_for(20 * MSEC), 60 * MIB);
	assert_int_equal(readahead_window_for(60 * SEC), 128 * MIB);
}

static void only_a_fast_store_without_rdma_gets_larger_requests(void **state)
{
	struct readahead_stream stream = { .window = 64 * MIB };

	assert_int_equal(range_len(readahead_next(&stream, GIB)), 8 * MIB);
	stream.fast_store = true;
	assert_int_equal(range_len(readahead_next(&stream, GIB)), 16 * MIB);
	stream.token_limit = GIB;
	assert_int_equal(range_len(readahead_next(&stream, GIB)), 8 * MIB);
}

static void random_reads_fetch_little(void **state)
{
	struct readahead readahead = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 1000; i++) {
		uint64_t off = (1 + pick(&seed, GIB / 4 - 1)) * 4 * KIB;
		struct range wanted = { off, off + 4 * KIB };

		assert_int_equal(read_at(&readahead, off, 4 * KIB), 0);
		assert_int_equal(range_len(readahead_on_miss(latest(&readahead), wanted, TIB)),
				 READAHEAD_ALIGNMENT);
	}
}

static void read_ahead_stays_aligned_when_an_object_has_grown(void **state)
{
	struct readahead_stream stream = { .next = 2 * MIB,
					   .window = 16 * MIB,
					   .ahead = 7 * MIB + 1234 };

	assert_int_equal(readahead_next(&stream, GIB).start, 7 * MIB + READAHEAD_ALIGNMENT);
}

static void a_small_object_comes_whole(void **state)
{
	struct range range = readahead_on_miss(&(struct readahead_stream){ 0 },
					       (struct range){ MIB, MIB + 1 }, 3 * MIB);

	assert_int_equal(range.start, 0);
	assert_int_equal(range.end, 3 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_window_grows_despite_reordering),
		cmocka_unit_test(each_stream_of_a_reader_has_its_window),
		cmocka_unit_test(a_slow_store_gets_a_larger_window),
		cmocka_unit_test(only_a_fast_store_without_rdma_gets_larger_requests),
		cmocka_unit_test(random_reads_fetch_little),
		cmocka_unit_test(read_ahead_stays_aligned_when_an_object_has_grown),
		cmocka_unit_test(a_small_object_comes_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
