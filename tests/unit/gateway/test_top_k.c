/* Tests of the bounded selection of names with which directories are listed. */
#include <stdio.h>

#include "backend/dir/files/top_k.h"
#include "unit.h"

static void keeps_the_first_names_of_any_number(void **state)
{
	for (unsigned total = 0; total < 100; total++) {
		struct top_k list = { .limit = 7 };
		char name[16];

		for (unsigned i = 0; i < total; i++) {
			snprintf(name, sizeof(name), "%03u", (i * 211 + 50) % total); /* shuffled */
			assert_int_equal(top_k_add(&list, name, ""), 0);
			assert_true(list.count < 2 * list.limit);
		}
		top_k_sort(&list);
		assert_int_equal(list.count, total < 7 ? total : 7);
		assert_int_equal(list.overflowed, total > 7);
		for (unsigned i = 0; i < list.count; i++) {
			snprintf(name, sizeof(name), "%03u", i);
			assert_string_equal(list.items[i].name, name);
		}
		top_k_free(&list);
	}
}

static void orders_by_unsigned_bytes_and_then_by_tiebreak(void **state)
{
	struct top_k list = { .limit = 3 };

	assert_int_equal(top_k_add(&list, "\xc3\xa9", "0"), 0);
	assert_int_equal(top_k_add(&list, "z", "2"), 0);
	assert_int_equal(top_k_add(&list, "z", "1"), 0);
	top_k_sort(&list);
	assert_string_equal(list.items[0].tiebreak, "1");
	assert_string_equal(list.items[1].tiebreak, "2");
	assert_string_equal(list.items[2].tiebreak, "0");
	top_k_free(&list);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_the_first_names_of_any_number),
		cmocka_unit_test(orders_by_unsigned_bytes_and_then_by_tiebreak),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
