#include "outcomes.h"

#include <stdlib.h>

bool scope_covers(const char *scope, const char *key)
{
	const char *rest = skip_prefix(key, scope);

	return rest && (!*rest || rest == key || rest[-1] == '/');
}

struct key_outcome *outcomes_find(const struct outcome_table *table, const char *key)
{
	struct key_outcome *entry;

	HASH_FIND_STR(table->all, key, entry);
	return entry;
}

static bool is_unreported(const struct key_outcome *entry)
{
	return entry->error && !entry->reported;
}

static void remove_entry(struct outcome_table *table, struct key_outcome *entry)
{
	if (!entry)
		return;
	HASH_DEL(table->all, entry);
	table->unreported -= is_unreported(entry);
	free(entry);
}

static bool add_entry(struct outcome_table *table, struct key_outcome *entry)
{
	HASH_ADD_STR(table->all, key, entry);
	if (!HASH_ADDED(entry->hh)) {
		table->dropped_error = is_unreported(entry) ? entry->error : table->dropped_error;
		free(entry);
		return false;
	}
	table->unreported += is_unreported(entry);
	return true;
}

bool outcomes_set(struct outcome_table *table, const struct change *change,
		  const struct change_outcome *outcome)
{
	struct key_outcome *entry;
	char *end;

	remove_entry(table, outcomes_find(table, change->key));
	if (change->kind == CHANGE_DELETE && !outcome->error)
		return true;
	entry = calloc(1, sizeof(*entry) + strlen(change->key) + strlen(change->object.etag) +
				  strlen(outcome->etag) + 3);
	if (!entry) {
		table->dropped_error = outcome->error ?: table->dropped_error;
		return false;
	}
	entry->error = outcome->error;
	entry->etag = end = stpcpy(entry->key, change->key) + 1;
	entry->stored_etag = end = stpcpy(end, change->object.etag) + 1;
	stpcpy(end, outcome->etag);
	return add_entry(table, entry);
}

void outcomes_drop(struct outcome_table *table, const char *key)
{
	struct key_outcome *entry = outcomes_find(table, key);

	if (entry && is_unreported(entry))
		table->dropped_error = entry->error;
	remove_entry(table, entry);
}

void outcomes_clear(struct outcome_table *table)
{
	struct key_outcome *entry = table->all, *next;

	HASH_CLEAR(hh, table->all);
	for (; entry; entry = next) {
		next = entry->hh.next;
		free(entry);
	}
	*table = (struct outcome_table){ 0 };
}

const struct key_outcome *outcomes_rotate(struct outcome_table *table)
{
	struct key_outcome *entry = table->all;

	if (!entry)
		return NULL;
	HASH_DEL(table->all, entry);
	table->unreported -= is_unreported(entry);
	return add_entry(table, entry) ? entry : NULL;
}

bool outcomes_to_stored(const struct outcome_table *table, const char *key,
			char etag[STORE_ETAG_SIZE])
{
	const struct key_outcome *entry;

	if (!etag_is_provisional(etag))
		return true;
	entry = outcomes_find(table, key);
	if (!entry || entry->error || strcmp(entry->etag, etag) != 0)
		return false;
	stpcpy(etag, entry->stored_etag);
	return true;
}

void outcomes_to_provisional(const struct outcome_table *table, const char *key,
			     char etag[STORE_ETAG_SIZE])
{
	const struct key_outcome *entry = *etag ? outcomes_find(table, key) : NULL;

	if (entry && strcmp(entry->stored_etag, etag) == 0)
		stpcpy(etag, entry->etag);
}

int outcomes_report(struct outcome_table *table, const char *scope)
{
	int error = table->dropped_error;

	table->dropped_error = 0;
	for (struct key_outcome *entry = table->all; entry && table->unreported;
	     entry = entry->hh.next) {
		if (!is_unreported(entry) || !scope_covers(scope, entry->key))
			continue;
		error = error ?: entry->error;
		entry->reported = true;
		table->unreported--;
	}
	return error;
}
