/* The block cache: which blocks are found again, and how damaged ones are handled. */
#include "disk_fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static const struct store_object object = { .size = 20 * MIB + 5, .etag = "v1" };
static const struct block_cache_key name = { .key = "key", .object = &object };

static void put(struct range range)
{
	struct disk_piece piece = { range, fixture_bytes(1, range), NULL };

	assert_int_equal(block_cache_write(fixture.disk, name, &piece), 0);
	free(piece.data);
}

static struct range get(struct range range)
{
	struct disk_piece piece = { range, fixture_bytes(2, range), NULL };
	struct range missing = block_cache_read(fixture.disk, name, &piece);
	char *wanted = fixture_bytes(1, range);
	size_t after = missing.end - range.start;

	assert_int_equal(memcmp(piece.data, wanted, missing.start - range.start), 0);
	assert_int_equal(memcmp(piece.data + after, wanted + after, range.end - missing.end), 0);
	free(wanted);
	free(piece.data);
	return missing;
}

static void blocks_outlive_the_mount(void **state)
{
	const uint64_t sizes[] = { 1, 100, 4096, 128 * KIB - 1, 128 * KIB, MIB, 2 * MIB + 1 };

	fixture_open(64 * MIB);
	for (unsigned i = 0; i < ARRAY_SIZE(sizes); i++) {
		assert_false(fixture_get(fixture.disk, i, sizes[i]));
		assert_int_equal(fixture_put(fixture.disk, i, sizes[i]), 0);
	}
	fixture_open(64 * MIB);
	for (unsigned i = 0; i < ARRAY_SIZE(sizes); i++)
		assert_true(fixture_get(fixture.disk, i, sizes[i]));
	assert_int_equal(fixture_scan().exposed_to_others, 0);
}

static void a_read_says_what_is_missing(void **state)
{
	struct range all = { 0, object.size }, missing;

	fixture_open(64 * MIB);
	put((struct range){ 0, 2 * MIB });
	put((struct range){ 3 * MIB, 4 * MIB });
	put((struct range){ 18 * MIB, object.size });
	missing = get(all);
	assert_int_equal(missing.start, 2 * MIB);
	assert_int_equal(missing.end, 18 * MIB);
	assert_false(block_cache_has(fixture.disk, name, all));
	put(all);
	assert_true(block_cache_has(fixture.disk, name, all));
	assert_int_equal(range_len(get(all)), 0);
	assert_int_equal(fixture_status().cache_write_bytes, object.size);
}

static void each_part_of_the_cache_key_counts(void **state)
{
	struct store_object newer = object, longer = object, later = object, untagged = object;
	struct disk_config elsewhere = fixture_config(64 * MIB);
	struct range first = { 0, MIB };

	newer.etag[1]++;
	longer.size++;
	later.mtime++;
	untagged.etag[0] = '\0';
	fixture_open(64 * MIB);
	put(first);
	assert_true(
		block_cache_has(fixture.disk, (struct block_cache_key){ "key", &later }, first));
	assert_false(
		block_cache_has(fixture.disk, (struct block_cache_key){ "key", &newer }, first));
	assert_false(
		block_cache_has(fixture.disk, (struct block_cache_key){ "key", &longer }, first));
	assert_false(
		block_cache_has(fixture.disk, (struct block_cache_key){ "kez", &object }, first));
	assert_int_equal(block_cache_write(fixture.disk,
					   (struct block_cache_key){ "key", &untagged },
					   &(struct disk_piece){ .range = first }),
			 -EOPNOTSUPP);
	disk_close(fixture.disk);
	elsewhere.origin = "store/other";
	fixture.disk = fixture_open_with(elsewhere);
	assert_false(block_cache_has(fixture.disk, name, first));
}

static void flip_bit(const char *path, off_t offset)
{
	int fd = open(path, O_RDWR);
	char byte;

	assert_int_equal(pread(fd, &byte, 1, offset), 1);
	byte ^= 4;
	assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
	close(fd);
}

static void expect_dropped(uint64_t size)
{
	uint64_t before = fixture_status().damaged_blocks;

	assert_false(fixture_get(fixture.disk, 1, size));
	assert_int_equal(fixture_status().damaged_blocks, before + 1);
	assert_int_equal(fixture_scan().blocks, 0);
	assert_int_equal(fixture_put(fixture.disk, 1, size), 0);
	assert_true(fixture_get(fixture.disk, 1, size));
}

static void a_flipped_bit_is_noticed(void **state)
{
	struct fixture_scan scan;

	fixture_open(64 * MIB);
	assert_int_equal(fixture_put(fixture.disk, 1, 10), 0);
	scan = fixture_scan();
	for (off_t offset = 0; offset < 48 + 10; offset++) {
		flip_bit(scan.a_block, offset);
		expect_dropped(10);
	}
	fixture_remove(scan.a_block);
	assert_int_equal(fixture_put(fixture.disk, 1, MIB), 0);
	scan = fixture_scan();
	flip_bit(scan.a_block, MIB);
	expect_dropped(MIB);
}

static void a_file_of_another_length_is_noticed(void **state)
{
	const off_t lengths[] = { 0, 20, MIB / 2, 2 * MIB };
	struct fixture_scan scan;
	uint64_t used;

	fixture_open(64 * MIB);
	assert_int_equal(fixture_put(fixture.disk, 1, MIB), 0);
	scan = fixture_scan();
	used = fixture_status().used;
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		assert_int_equal(truncate(scan.a_block, lengths[i]), 0);
		expect_dropped(MIB);
		assert_int_equal(fixture_status().used, used);
	}
}

static void a_block_under_another_name_is_noticed(void **state)
{
	struct fixture_scan first, second;

	fixture_open(64 * MIB);
	assert_int_equal(fixture_put(fixture.disk, 1, 100), 0);
	first = fixture_scan();
	fixture_remove(first.a_block);
	assert_int_equal(fixture_put(fixture.disk, 2, 100), 0);
	second = fixture_scan();
	assert_int_equal(rename(second.a_block, first.a_block), 0);
	expect_dropped(100);
}

static void small_objects_cost_whole_disk_blocks(void **state)
{
	fixture_open(MIB);
	for (unsigned i = 0; i < 400; i++)
		assert_int_equal(fixture_put(fixture.disk, i, 100), 0);
	assert_in_range(fixture_scan().bytes, MIB * 3 / 4, MIB);
	assert_in_range(fixture_status().used, MIB * 3 / 4, MIB);
	assert_int_equal(fixture_put(fixture.disk, 0, MIB), -ENOSPC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(blocks_outlive_the_mount),
		fixture_test(a_read_says_what_is_missing),
		fixture_test(each_part_of_the_cache_key_counts),
		fixture_test(a_flipped_bit_is_noticed),
		fixture_test(a_file_of_another_length_is_noticed),
		fixture_test(a_block_under_another_name_is_noticed),
		fixture_test(small_objects_cost_whole_disk_blocks),
	};

	return fixture_run(tests, ARRAY_SIZE(tests));
}
