/* The table that finds an inode by its parent and name, with and without memory to grow. */
#include "unit.h"

#include <stdio.h>

#include "ns/inode/name_table.h"
#include "wrap.h"

enum {
	INODES = 2000
};

static struct inode dir, other_dir, *inodes;
static char names[INODES][8];
static bool out_of_memory;

WRAP(void *, calloc, size_t count, size_t size)
{
	return out_of_memory ? NULL : __real_calloc(count, size);
}

/* Each name is in both directories. A third of the inodes are removed again. */
static void add_remove_and_find(struct name_table *table)
{
	for (unsigned i = 0; i < INODES; i++) {
		snprintf(names[i], sizeof(names[i]), "%u", i / 2);
		inodes[i] = (struct inode){ .parent = i % 2 ? &dir : &other_dir, .name = names[i] };
		name_table_add(table, &inodes[i]);
	}
	for (unsigned i = 0; i < INODES; i += 3)
		name_table_remove(table, &inodes[i]);
	for (unsigned i = 0; i < INODES; i++)
		assert_ptr_equal(name_table_find(table, inodes[i].parent, names[i]),
				 i % 3 ? &inodes[i] : NULL);
}

static void the_table_grows_with_its_inodes(void **state)
{
	struct name_table table;

	assert_int_equal(name_table_init(&table), 0);
	add_remove_and_find(&table);
	assert_true((size_t)1 << table.bits >= INODES);
	name_table_fini(&table);
}

static void adding_needs_no_memory(void **state)
{
	struct name_table table;
	unsigned bits;

	assert_int_equal(name_table_init(&table), 0);
	bits = table.bits;
	out_of_memory = true;
	add_remove_and_find(&table);
	out_of_memory = false;
	assert_int_equal(table.bits, bits);
	name_table_fini(&table);
}

static int allocate_inodes(void **state)
{
	inodes = calloc(INODES, sizeof(*inodes));
	return inodes ? 0 : -1;
}

static int free_inodes(void **state)
{
	free(inodes);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_table_grows_with_its_inodes),
		cmocka_unit_test(adding_needs_no_memory),
	};

	return cmocka_run_group_tests(tests, allocate_inodes, free_inodes);
}
