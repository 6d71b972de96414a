#include "top_table.h"

#include <stdlib.h>

void top_usage_add(struct top_usage *to, const struct top_usage *more)
{
	for (unsigned i = 0; i < TOP_MEASURES; i++)
		to->of[i] += more->of[i];
}

static int descending(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

static int busiest_first(const struct top_row *a, const struct top_row *b)
{
	return descending(a->rank, b->rank)
		       ?: descending(a->usage.of[TOP_WAITED], b->usage.of[TOP_WAITED]);
}

static void free_rows(struct top_row *row)
{
	for (struct top_row *next; row; row = next) {
		next = row->hh.next;
		free(row);
	}
}

void top_table_keep(struct top_table *table, unsigned count)
{
	struct top_row *dropped = NULL, *row, *next;
	unsigned seen = 0;

	HASH_SORT(table->rows, busiest_first);
	HASH_ITER(hh, table->rows, row, next) {
		if (seen++ < count)
			continue;
		HASH_DEL(table->rows, row);
		row->hh.next = dropped;
		dropped = row;
	}
	free_rows(dropped);
}

static struct top_row *add_row(struct top_table *table, const void *key, size_t key_len)
{
	struct top_row *row = calloc(1, sizeof(*row) + key_len + 1);

	if (!row)
		return NULL;
	if (HASH_COUNT(table->rows) == TOP_TABLE_ROWS)
		top_table_keep(table, TOP_TABLE_ROWS / 2);
	memcpy(row->key, key, key_len);
	HASH_ADD_KEYPTR(hh, table->rows, row->key, key_len, row);
	if (HASH_ADDED(row->hh))
		return row;
	free(row);
	return NULL;
}

struct top_row *top_table_add(struct top_table *table, const void *key, size_t key_len,
			      const struct top_usage *usage)
{
	struct top_row *row;

	HASH_FIND(hh, table->rows, key, key_len, row);
	row = row ?: add_row(table, key, key_len);
	if (row) {
		top_usage_add(&row->usage, usage);
		row->rank = row->usage.of[table->order];
	}
	return row;
}

void top_table_free(struct top_table *table)
{
	struct top_row *rows = table->rows;

	HASH_CLEAR(hh, table->rows);
	free_rows(rows);
}
