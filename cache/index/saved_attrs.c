/* docs/contributing/formats.md has the format. */
#include "saved_attrs.h"

#include <endian.h>

#include "base/clock.h"
#include "base/log.h"
#include "disk/cache_dir.h"
#include "record.h"

enum {
	BEGIN,
	COMMIT,
	FIND,
	FIND_USE,
	ADD,
	FORGET
};

static const struct database_schema schema = {
	"PRAGMA cache_size = -1024;"
	"CREATE TABLE IF NOT EXISTS attrs (key PRIMARY KEY, record) WITHOUT ROWID",
	{
		[BEGIN] = "BEGIN",
		[COMMIT] = "COMMIT",
		[FIND] = "SELECT record FROM attrs WHERE key = ?1",
		[FIND_USE] = "SELECT 1 FROM attrs WHERE key >= ?1 AND key < ?2",
		[ADD] = ("INSERT INTO attrs VALUES (?1, ?2)"
			 " ON CONFLICT (key) DO UPDATE SET record = ?2 WHERE record IS NOT ?2"),
		[FORGET] = "DELETE FROM attrs WHERE key >= ?1 AND key < ?2",
	}
};

/* Return: 0 if statements may be run, or as index_shared_lock(). */
static int begin(struct saved_attrs *saved, bool create)
{
	int ret;

	if (saved->locked)
		return 0;
	ret = saved->file ? index_shared_lock(saved->file, create) : -ENOENT;
	if (ret)
		return ret;
	saved->locked = true;
	if (!saved->file->size) /* a new file, which lacks the table */
		database_close(&saved->db);
	if (!saved->db.connection)
		database_open(&saved->db, saved->file, &schema);
	database_start(&saved->db, BEGIN, NULL, 0);
	return 0;
}

void saved_attrs_commit(struct saved_attrs *saved)
{
	if (!saved->locked)
		return;
	database_start(&saved->db, COMMIT, NULL, 0);
	if (saved->db.error) {
		if (clock_rate_limit(&saved->quiet_until, 60 * SEC))
			log_warn("the index of attributes in the cache_dir starts afresh: %s",
				 saved->db.error);
		database_close(&saved->db);
		index_shared_remove(saved->file);
	}
	index_shared_unlock(saved->file);
	saved->locked = false;
}

void saved_attrs_fini(struct saved_attrs *saved)
{
	saved_attrs_commit(saved);
	database_close(&saved->db);
}

/* The checksum covers the key too, so that a damaged database cannot give another key's record. */
static uint32_t checksum_of(const char *key, const void *data, size_t len)
{
	uint32_t parts[] = { htole32(cache_crc32c(key, strlen(key))),
			     htole32(cache_crc32c(data, len)) };

	return htole32(cache_crc32c(parts, sizeof(parts)));
}

/* Return: whether @record is intact and describes the object @wanted. */
static bool read_record(struct database *db, const char *key, struct sql_value record,
			const struct strbuf *wanted, struct fields *meta)
{
	const char *data = record.data;
	size_t len = record.number - MIN((size_t)record.number, sizeof(uint32_t));
	uint32_t checksum;

	if (!len)
		return false;
	checksum = checksum_of(key, data, len);
	if (memcmp(data + len, &checksum, sizeof(checksum)) != 0) {
		database_fail(db, "a record is damaged");
		return false;
	}
	return !strbuf_error(wanted) && len >= wanted->len &&
	       memcmp(data, wanted->data, wanted->len) == 0 &&
	       record_get_meta(data + wanted->len, len - wanted->len, meta);
}

bool saved_attrs_find(struct saved_attrs *saved, const char *key, const struct store_object *object,
		      struct fields *meta)
{
	struct database *db = &saved->db;
	struct strbuf wanted = { 0 };
	sqlite3_stmt *row;
	bool found;

	/* Without an ETag and a time, two versions of an object could not be told apart. */
	if (!*object->etag || !object->mtime || begin(saved, false))
		return false;
	record_put_object(&wanted, object);
	row = database_query(db, FIND, sql_string(key));
	found = row && read_record(db, key, database_column(db, row, 0), &wanted, meta);
	database_finish(row);
	strbuf_free(&wanted);
	return found;
}

/*
 * Run the statement @which on the key that is made of the first @len bytes of @key, and @suffix; or
 * with @as_prefix, on all the keys that begin so. Return: whether it gave a row.
 */
static bool run_on_keys(struct database *db, unsigned which, const char *key, size_t len,
			const char *suffix, bool as_prefix)
{
	struct strbuf start = { 0 }, stop = { 0 };
	sqlite3_stmt *row;

	strbuf_printf(&start, "%.*s%s", (int)len, key, suffix);
	strbuf_printf(&stop, "%s%s", strbuf_str(&start), as_prefix ? POSITION_END : POSITION_AFTER);
	row = database_query(db, which, sql_strbuf(&start), sql_strbuf(&stop));
	database_finish(row);
	strbuf_free(&start);
	strbuf_free(&stop);
	return row;
}

bool saved_attrs_was_asked(struct saved_attrs *saved, const char *key)
{
	return !begin(saved, false) &&
	       run_on_keys(&saved->db, FIND_USE, key, strlen(key), "", false);
}

bool saved_attrs_was_used(struct saved_attrs *saved, struct entry_key entry)
{
	size_t stem = entry.len - (entry.len && entry.key[entry.len - 1] == '/');
	struct database *db = &saved->db;

	return !begin(saved, false) &&
	       (run_on_keys(db, FIND_USE, entry.key, stem, "", false) ||
		run_on_keys(db, FIND_USE, entry.key, stem, "/", true) ||
		run_on_keys(db, FIND_USE, entry.key, entry.dir_len, "/", false));
}

void saved_attrs_add(struct saved_attrs *saved, const char *key, const struct store_object *object,
		     const struct fields *meta)
{
	struct strbuf record = { 0 };

	if (begin(saved, true))
		return;
	if (object) {
		uint32_t checksum;

		record_put_object(&record, object);
		record_put_meta(&record, meta);
		checksum = checksum_of(key, strbuf_str(&record), record.len);
		strbuf_add(&record, &checksum, sizeof(checksum));
	}
	database_query(&saved->db, ADD, sql_string(key), sql_strbuf(&record));
	strbuf_free(&record);
}

/* The note is a row under the directory's key and a second slash, which no path leads to. */
void saved_attrs_note_listed(struct saved_attrs *saved, const char *dir)
{
	struct strbuf key = { 0 };

	strbuf_printf(&key, "%s/", dir);
	if (!strbuf_error(&key))
		saved_attrs_add(saved, key.data, NULL, NULL);
	strbuf_free(&key);
}

/*
 * Metadata can change while the ETag, and the time in whole seconds, stay the same. So a record
 * that is outdated must go, even if that takes all the others with it.
 */
void saved_attrs_forget(struct saved_attrs *saved, const char *key, bool as_prefix)
{
	int ret = begin(saved, false);

	if (!ret)
		run_on_keys(&saved->db, FORGET, key, strlen(key), "", as_prefix);
	else if (ret != -ENOENT)
		index_shared_remove(saved->file);
}
