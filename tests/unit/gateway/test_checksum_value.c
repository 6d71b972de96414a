/* Tests of the text form of checksums, and of combining the CRCs of an upload's parts. */
#include "common/checksum_value.h"
#include "unit.h"

static struct checksum_value checksum_of(enum checksum_kind kind, const void *data, size_t len)
{
	struct checksum_value checksum = { .kind = kind };
	struct checksum state;

	assert_int_equal(checksum_start(&state, kind), 0);
	checksum_update(&state, data, len);
	checksum_finish(&state, checksum.value);
	return checksum;
}

static void combined_crcs_equal_the_crc_of_all_the_bytes(void **state)
{
	static const enum checksum_kind kinds[] = { CHECKSUM_CRC32, CHECKSUM_CRC32C,
						    CHECKSUM_CRC64NVME };
	static const size_t sizes[] = { 1, 0, 4096, 70001, 3, 0 };
	static uint8_t data[80000];

	random_bytes(data, sizeof(data));
	for (size_t k = 0; k < ARRAY_SIZE(kinds); k++) {
		struct checksum_combiner combiner;
		struct checksum_value joined, whole;
		size_t offset = 0;

		assert_int_equal(checksum_combine_start(
					 &combiner, &(struct checksum_scheme){ kinds[k], false }),
				 0);
		for (size_t i = 0; i < ARRAY_SIZE(sizes); offset += sizes[i++]) {
			struct checksum_value part = checksum_of(kinds[k], data + offset, sizes[i]);

			checksum_combine_part(&combiner, &part, sizes[i]);
		}
		checksum_combine_finish(&combiner, &joined);
		whole = checksum_of(kinds[k], data, offset);
		assert_true(checksum_value_equal(&joined, &whole));
		assert_int_equal(joined.parts, 0);
	}
}

static void text_is_parsed_strictly(void **state)
{
	static const char *const bad[] = { "",		"4waSgw",     "rosUhgp5mIg=",
					   "4waSgw==-", "4waSgw==-0", "4waSgw==-99999" };
	char text[CHECKSUM_VALUE_TEXT_SIZE];
	struct checksum_value checksum;

	assert_int_equal(checksum_value_parse(CHECKSUM_CRC32C, "4waSgw==-10000", &checksum), 0);
	checksum_value_format(&checksum, text);
	assert_string_equal(text, "4waSgw==-10000");
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(checksum_value_parse(CHECKSUM_CRC32C, bad[i], &checksum), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(combined_crcs_equal_the_crc_of_all_the_bytes),
		cmocka_unit_test(text_is_parsed_strictly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
