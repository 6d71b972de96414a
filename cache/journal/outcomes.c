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
	return entry->unreported;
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
		table->dropped_error = entry->unreported ?: table->dropped_error;
		free(entry);
		return false;
	}
	table->unreported += is_unreported(entry);
	return true;
}

/* Add a copy of @model under the key @prefix + @rest, in the place of any other entry. */
static bool add_copy(struct outcome_table *table, const struct key_outcome *model,
		     const char *prefix, const char *rest)
{
	struct key_outcome *entry = calloc(1, sizeof(*entry) + strlen(prefix) + strlen(rest) +
						      strlen(model->etag) +
						      strlen(model->stored_etag) + 3),
			   *old;
	char *end;

	if (!entry) {
		table->dropped_error = model->unreported ?: table->dropped_error;
		return false;
	}
	entry->etag = end = stpcpy(stpcpy(entry->key, prefix), rest) + 1;
	entry->stored_etag = end = stpcpy(end, model->etag) + 1;
	stpcpy(end, model->stored_etag);
	old = outcomes_find(table, entry->key);
	entry->error = model->error;
	entry->unreported = model->unreported ?: old ? old->unreported : 0;
	remove_entry(table, old);
	return add_entry(table, entry);
}

bool outcomes_set(struct outcome_table *table, const struct change *change,
		  const struct change_outcome *outcome)
{
	const struct key_outcome model = { .error = outcome->error,
					   .unreported = outcome->error,
					   .etag = change->object.etag,
					   .stored_etag = outcome->etag };
	struct key_outcome *old = outcomes_find(table, change->key);

	if (change->kind == CHANGE_DELETE && !outcome->error && !(old && old->unreported)) {
		remove_entry(table, old);
		return true;
	}
	return add_copy(table, &model, change->key, "");
}

void outcomes_move(struct outcome_table *table, const char *from, const char *to)
{
	bool is_tree = from[strlen(from) - 1] == '/';
	struct key_outcome *entry;

	outcomes_drop(table, to);
	entry = is_tree ? table->all : outcomes_find(table, from);
	while (entry) {
		struct key_outcome *moved = scope_covers(from, entry->key) ? entry : NULL;

		if (moved)
			add_copy(table, moved, to, moved->key + strlen(from));
		entry = is_tree ? entry->hh.next : NULL;
		remove_entry(table, moved);
	}
}

void outcomes_drop(struct outcome_table *table, const char *key)
{
	struct key_outcome *entry = outcomes_find(table, key);

	if (entry && is_unreported(entry))
		table->dropped_error = entry->unreported;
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
	if (!entry || !*entry->stored_etag || etag_is_provisional(entry->stored_etag) ||
	    strcmp(entry->etag, etag) != 0)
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
	int error = *scope ? 0 : table->dropped_error;

	if (!*scope)
		table->dropped_error = 0;
	for (struct key_outcome *entry = table->all; entry && table->unreported;
	     entry = entry->hh.next) {
		if (!is_unreported(entry) || !scope_covers(scope, entry->key))
			continue;
		error = error ?: entry->unreported;
		entry->unreported = 0;
		table->unreported--;
	}
	return error;
}
