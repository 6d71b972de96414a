/*
 * The database stays in one transaction that is never committed, so SQLite writes a page only when
 * its cache is full, and a small index never touches the disk.
 *
 * Rows are never deleted one by one, because their times must still stop a late reply.
 */
#include "known_names.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "record.h"

#define PAGE_ENTRIES 1000
#define ENTRIES_PER_TRIM 10000

enum {
	FIND,
	SCAN,
	LEARN,
	LEARN_REST_ABSENT,
	OUTDATE,
	FORGET_ENTRIES,
	FIND_RANGE,
	ADD_RANGE,
	DELETE_RANGES,
	FORGET_RANGES,
};

/* The statuses 0, 1 and 2 are ENTRY_ABSENT, ENTRY_PRESENT and ENTRY_OUTDATED. */
static const struct database_schema schema = {
	"PRAGMA cache_size = -4096; BEGIN;"
	"CREATE TABLE entries (dir, name, status, asked_at, changed_at, object, meta, examined,"
	"  PRIMARY KEY (dir, name)) WITHOUT ROWID;"
	"CREATE TABLE ranges (dir, start, stop, PRIMARY KEY (dir, start)) WITHOUT ROWID",
	{
		[FIND] = ("SELECT status, object, meta, examined FROM entries"
			  " WHERE dir = ?1 AND name = ?2"),
		[SCAN] = ("SELECT status, object, meta, name FROM entries"
			  " WHERE dir = ?1 AND name >= ?2 AND name < ?3 AND status != 0"
			  " ORDER BY name"),
		[LEARN] = ("INSERT INTO entries VALUES (?1, ?2, ?3 NOT NULL, ?5, 0, ?3, ?4, ?6)"
			   " ON CONFLICT (dir, name) DO UPDATE SET status = ?3 NOT NULL,"
			   "  asked_at = max(asked_at, ?5), object = ?3,"
			   "  meta = CASE WHEN object IS ?3 AND (?4 IS NULL OR examined > ?6)"
			   "   THEN meta ELSE ?4 END,"
			   "  examined = ?6 OR (object IS ?3 AND examined)"
			   " WHERE changed_at < ?5 AND (asked_at < ?5 OR object IS ?3)"),
		[LEARN_REST_ABSENT] =
			("UPDATE entries SET status = 0, asked_at = ?4, object = NULL, meta = NULL"
			 " WHERE dir = ?1 AND name >= ?2 AND name < ?3"
			 "  AND asked_at < ?4 AND changed_at < ?4"),
		[OUTDATE] = ("INSERT INTO entries VALUES (?1, ?2, 2, 0, ?3, NULL, NULL, 0)"
			     " ON CONFLICT (dir, name) DO UPDATE SET changed_at = ?3, meta = NULL,"
			     "  examined = 0,"
			     "  status = CASE WHEN ?4 AND status = 1 THEN 1 ELSE 2 END"),
		[FORGET_ENTRIES] = "DELETE FROM entries WHERE dir >= ?1 AND dir < ?2",
		[FIND_RANGE] = ("SELECT start, stop FROM ranges WHERE dir = ?1 AND start <= ?2"
				" ORDER BY start DESC LIMIT 1"),
		[ADD_RANGE] = "INSERT INTO ranges VALUES (?1, ?2, ?3)",
		[DELETE_RANGES] = "DELETE FROM ranges WHERE dir = ?1 AND start BETWEEN ?2 AND ?3",
		[FORGET_RANGES] = "DELETE FROM ranges WHERE dir >= ?1 AND dir < ?2",
	}
};

/* A range of positions. Both are empty if there is no range. */
struct listed_range {
	struct strbuf start, stop;
};

void known_names_init(struct known_names *known, struct index_file *file, _Atomic uint64_t *ticks)
{
	*known = (struct known_names){ .file = file, .ticks = ticks };
	database_open(&known->db, file, &schema);
}

void known_names_fini(struct known_names *known)
{
	database_close(&known->db);
}

static void forget_all(struct known_names *known)
{
	database_close(&known->db);
	index_private_clear(known->file);
	known->forgotten_at = ++*known->ticks;
	database_open(&known->db, known->file, &schema);
}

/* Every public function ends with this. Return: whether its statements can be believed. */
static bool succeeded(struct known_names *known)
{
	if (!known->db.error)
		return true;
	if (clock_rate_limit(&known->quiet_until, 60 * SEC))
		log_warn("the index of names starts afresh: %s", known->db.error);
	forget_all(known);
	return false;
}

static struct sql_value dir_of(struct entry_key entry)
{
	return sql_bytes(entry.key, entry.dir_len);
}

static struct sql_value name_of(struct entry_key entry)
{
	return sql_bytes(entry.key + entry.dir_len, entry.len - entry.dir_len);
}

static void check_memory(struct database *db, bool enough)
{
	if (!enough)
		database_fail(db, "out of memory");
}

static void copy_column(struct database *db, sqlite3_stmt *row, int column, struct strbuf *out)
{
	struct sql_value value = database_column(db, row, column);

	strbuf_add(out, value.data, value.number);
	check_memory(db, !strbuf_error(out));
}

/* Find the last range that starts at or before @position. */
static struct listed_range find_range(struct database *db, struct sql_value dir,
				      struct sql_value position)
{
	sqlite3_stmt *row = database_query(db, FIND_RANGE, dir, position);
	struct listed_range range = { 0 };

	if (row) {
		copy_column(db, row, 0, &range.start);
		copy_column(db, row, 1, &range.stop);
	}
	database_finish(row);
	return range;
}

static void free_range(struct listed_range *range)
{
	strbuf_free(&range->start);
	strbuf_free(&range->stop);
}

/*
 * Some stores sort the directory "a/" as if it were "a". So a range that ends with that directory
 * says nothing about a name between the two spellings, such as "a.txt".
 */
static bool is_listed(struct database *db, struct entry_key entry)
{
	static const char after_dir[] = "/" POSITION_AFTER;
	struct sql_value name = name_of(entry);
	struct listed_range range = find_range(db, dir_of(entry), name);
	const char *stop = strbuf_str(&range.stop);
	size_t len = range.stop.len;
	int order;

	if (len >= strlen(after_dir) && strcmp(stop + len - strlen(after_dir), after_dir) == 0)
		len -= strlen(after_dir);
	order = memcmp(name.data, stop, MIN((size_t)name.number, len));
	free_range(&range);
	return order ? order < 0 : (size_t)name.number < len;
}

static void read_attrs(struct database *db, sqlite3_stmt *row, bool with_meta,
		       struct store_entry *out)
{
	struct sql_value object = database_column(db, row, 1), meta = database_column(db, row, 2);

	out->has_meta = with_meta && meta.data;
	if (!record_get_object(object.data, object.number, &out->object) ||
	    (out->has_meta && !record_get_meta(meta.data, meta.number, &out->meta)))
		database_fail(db, "a record cannot be read");
}

static enum entry_status find(struct database *db, struct entry_key entry, struct known_object *out)
{
	sqlite3_stmt *row = database_query(db, FIND, dir_of(entry), name_of(entry));
	enum entry_status status;

	if (!row)
		return is_listed(db, entry) ? ENTRY_UNLISTED : ENTRY_UNSEEN;
	status = sqlite3_column_int(row, 0);
	if (status == ENTRY_PRESENT && out) {
		read_attrs(db, row, true, &out->entry);
		out->examined = sqlite3_column_int(row, 3);
	}
	database_finish(row);
	return status;
}

enum entry_status known_names_find(struct known_names *known, struct entry_key entry,
				   struct known_object *out)
{
	enum entry_status status = find(&known->db, entry, out);

	return succeeded(known) ? status : ENTRY_UNSEEN;
}

static void add_to_page(struct database *db, sqlite3_stmt *row, struct store_req *req)
{
	struct store_page *page = &req->reply.page;
	struct store_entry *entry = &page->entries[page->count++];
	struct sql_value name = database_column(db, row, 3);

	*entry = (struct store_entry){ .name = strndup(name.data, name.number) };
	check_memory(db, entry->name);
	read_attrs(db, row, req->with_meta, entry);
}

/* Fill the page from the listed range that ends at @stop. Return: whether it will do. */
static bool scan(struct database *db, struct store_req *req, const char *from, const char *stop)
{
	size_t room = MIN(req->max_keys ?: PAGE_ENTRIES, PAGE_ENTRIES);
	struct store_page *page = &req->reply.page;
	struct strbuf next = { 0 };
	sqlite3_stmt *row;

	page->entries = reallocarray(NULL, room, sizeof(*page->entries));
	if (!page->entries)
		return false;
	for (row = database_query(db, SCAN, sql_string(req->key), sql_string(from),
				  sql_string(stop));
	     row && page->count < room && sqlite3_column_int(row, 0) == ENTRY_PRESENT;
	     row = database_next(db, row))
		add_to_page(db, row, req);
	database_finish(row);
	/* That a directory is empty, and so does not exist, is for its parent to say. */
	if (!row && strcmp(stop, POSITION_END) == 0)
		return page->count || *from || !*req->key;
	if (page->count < room || db->error)
		return false;
	strbuf_printf(&next, "%s" POSITION_AFTER, page->entries[room - 1].name);
	page->next = position_to_cursor(&next, NULL);
	strbuf_free(&next);
	return page->next;
}

/*
 * The namespace caches the pages that pass through here in place of older ones. Those may be from
 * another arena of the heap, whose free memory would otherwise stay resident.
 */
static void trim_heap(struct known_names *known, size_t entries)
{
	known->entries_since_trim += entries;
	if (known->entries_since_trim >= ENTRIES_PER_TRIM) {
		known->entries_since_trim = 0;
		malloc_trim(0);
	}
}

bool known_names_list(struct known_names *known, struct store_req *req, const char *from)
{
	struct listed_range range = find_range(&known->db, sql_string(req->key), sql_string(from));
	bool found = strcmp(from, strbuf_str(&range.stop)) < 0 &&
		     scan(&known->db, req, from, strbuf_str(&range.stop));

	free_range(&range);
	trim_heap(known, req->reply.page.count);
	if (succeeded(known) && found)
		return true;
	store_req_fini(req);
	return false;
}

void known_names_listed_to(struct known_names *known, struct entry_key entry, struct strbuf *out)
{
	struct listed_range range = find_range(&known->db, dir_of(entry), name_of(entry));

	if (succeeded(known))
		strbuf_puts(out, strbuf_str(&range.stop));
	free_range(&range);
}

static void learn(struct database *db, struct sql_value dir, struct sql_value name,
		  const struct store_object *object, const struct fields *meta, bool examined,
		  uint64_t asked_at)
{
	struct strbuf object_bytes = { 0 }, meta_bytes = { 0 };

	if (object)
		record_put_object(&object_bytes, object);
	if (meta)
		record_put_meta(&meta_bytes, meta);
	database_query(db, LEARN, dir, name, object ? sql_strbuf(&object_bytes) : SQL_NULL,
		       meta ? sql_strbuf(&meta_bytes) : SQL_NULL, sql_number(asked_at),
		       sql_number(examined));
	strbuf_free(&object_bytes);
	strbuf_free(&meta_bytes);
}

bool known_names_learn(struct known_names *known, struct entry_key entry,
		       const struct store_object *object, const struct fields *meta,
		       uint64_t asked_at)
{
	if (asked_at < known->forgotten_at)
		return false;
	learn(&known->db, dir_of(entry), name_of(entry), object, meta, meta != NULL, asked_at);
	return succeeded(known) && database_changed(&known->db);
}

/* Add a range, merged with those that it touches. Return: whether that covers the directory. */
static bool add_range(struct database *db, struct sql_value dir, const char *start,
		      const char *stop)
{
	struct listed_range before = find_range(db, dir, sql_string(start));
	struct listed_range after = find_range(db, dir, sql_string(stop));
	bool whole;

	if (strcmp(strbuf_str(&before.stop), start) >= 0)
		start = strbuf_str(&before.start);
	if (strcmp(strbuf_str(&after.stop), stop) > 0)
		stop = strbuf_str(&after.stop);
	database_query(db, DELETE_RANGES, dir, sql_string(start), sql_string(stop));
	database_query(db, ADD_RANGE, dir, sql_string(start), sql_string(stop));
	whole = !*start && strcmp(stop, POSITION_END) == 0;
	free_range(&before);
	free_range(&after);
	return whole;
}

bool known_names_learn_page(struct known_names *known, const char *dir, const char *from,
			    const struct store_page *page, uint64_t asked_at)
{
	bool no_dir = *dir && !*from && !page->count && !page->next, whole = false;
	struct sql_value dir_value = sql_string(dir);
	struct database *db = &known->db;
	struct strbuf to = { 0 };

	if (asked_at < known->forgotten_at)
		return false;
	for (size_t i = 0; i < page->count; i++) {
		const struct store_entry *entry = &page->entries[i];

		learn(db, dir_value, sql_string(entry->name), &entry->object,
		      entry->has_meta ? &entry->meta : NULL, false, asked_at);
	}
	trim_heap(known, page->count);
	position_after_page(from, page, &to);
	database_query(db, LEARN_REST_ABSENT, dir_value, sql_string(from), sql_strbuf(&to),
		       sql_number(asked_at));
	if (!no_dir && strcmp(from, strbuf_str(&to)) < 0)
		whole = add_range(db, dir_value, from, strbuf_str(&to));
	if (no_dir || (*dir && page->count)) {
		struct entry_key self = entry_of_dir(dir, strlen(dir));

		learn(db, dir_of(self), name_of(self), no_dir ? NULL : &(struct store_object){ 0 },
		      NULL, false, asked_at);
	}
	strbuf_free(&to);
	return succeeded(known) && whole;
}

void known_names_outdate(struct known_names *known, const char *key, bool exists)
{
	struct sql_value now = sql_number(++*known->ticks);
	struct entry_key entry = entry_of_object(key);

	database_query(&known->db, OUTDATE, dir_of(entry), name_of(entry), now, sql_number(false));
	while (entry.dir_len) {
		entry = entry_of_dir(key, entry.dir_len);
		database_query(&known->db, OUTDATE, dir_of(entry), name_of(entry), now,
			       sql_number(exists));
	}
	succeeded(known);
}

void known_names_forget_tree(struct known_names *known, const char *dir)
{
	struct strbuf end = { 0 };

	if (!*dir) {
		forget_all(known);
		return;
	}
	known->forgotten_at = ++*known->ticks;
	strbuf_printf(&end, "%s" POSITION_END, dir);
	database_query(&known->db, FORGET_ENTRIES, sql_string(dir), sql_strbuf(&end));
	database_query(&known->db, FORGET_RANGES, sql_string(dir), sql_strbuf(&end));
	strbuf_free(&end);
	known_names_outdate(known, dir, false);
}
