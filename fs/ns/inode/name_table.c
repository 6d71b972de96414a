#include "name_table.h"

#include <stdlib.h>
#include <string.h>

enum {
	INITIAL_BITS = 6
};

/* Multiplying by 2^64 over the golden ratio mixes every bit into the top ones. */
static uint64_t hash_of(const struct inode *dir, const char *name)
{
	return (hash_text(name) ^ (uintptr_t)dir) * UINT64_C(0x9e3779b97f4a7c15);
}

static size_t bucket_count(const struct name_table *table)
{
	return (size_t)1 << table->bits;
}

static struct inode **bucket_of(const struct name_table *table, uint64_t hash)
{
	return &table->buckets[hash >> (64 - table->bits)];
}

static int allocate(struct name_table *table, unsigned bits)
{
	*table = (struct name_table){ .bits = bits };
	table->buckets = calloc(bucket_count(table), sizeof(struct inode *));
	return table->buckets ? 0 : -ENOMEM;
}

int name_table_init(struct name_table *table)
{
	return allocate(table, INITIAL_BITS);
}

void name_table_fini(struct name_table *table)
{
	free(table->buckets);
}

static void insert(struct name_table *table, struct inode *inode)
{
	struct inode **bucket = bucket_of(table, inode->name_hash);

	inode->bucket_next = *bucket;
	*bucket = inode;
	table->count++;
}

static void try_to_grow(struct name_table *table)
{
	struct name_table larger;

	if (allocate(&larger, table->bits + 1))
		return;
	for (size_t i = 0; i < bucket_count(table); i++) {
		for (struct inode *inode = table->buckets[i], *next; inode; inode = next) {
			next = inode->bucket_next;
			insert(&larger, inode);
		}
	}
	free(table->buckets);
	*table = larger;
}

void name_table_add(struct name_table *table, struct inode *inode)
{
	if (table->count >= bucket_count(table))
		try_to_grow(table);
	inode->name_hash = hash_of(inode->parent, inode->name);
	insert(table, inode);
}

void name_table_remove(struct name_table *table, struct inode *inode)
{
	struct inode **link = bucket_of(table, inode->name_hash);

	while (*link != inode)
		link = &(*link)->bucket_next;
	*link = inode->bucket_next;
	table->count--;
}

struct inode *name_table_find(const struct name_table *table, const struct inode *dir,
			      const char *name)
{
	uint64_t hash = hash_of(dir, name);

	for (struct inode *inode = *bucket_of(table, hash); inode; inode = inode->bucket_next)
		if (inode->name_hash == hash && inode->parent == dir &&
		    strcmp(inode->name, name) == 0)
			return inode;
	return NULL;
}
