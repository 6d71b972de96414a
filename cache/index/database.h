/*
 * database.h: a SQLite database in one of the index's files, with its prepared statements.
 *
 * There is no journal, and nothing is flushed: the remedy for any failure is to start afresh. So
 * the first failure is recorded, and later statements do nothing and find no rows. Run a series of
 * statements, and check @error once before you believe their results.
 *
 * Ownership: a zeroed database is closed. The file and the schema must outlive an open one.
 * Threading: one thread at a time.
 * Blocking:  everything may wait for the disk.
 */
#pragma once

#include <sqlite3.h>
#include <string.h>

#include "base/strbuf.h"
#include "disk/index_file.h"

#define DATABASE_STATEMENTS_MAX 16

struct database_schema {
	const char *setup; /* run at each open */
	const char *statements[DATABASE_STATEMENTS_MAX];
};

struct database {
	const char *error; /* the first failure, in words; or NULL */
	sqlite3 *connection;
	sqlite3_stmt *statements[DATABASE_STATEMENTS_MAX];
	struct index_file *file;
	int file_error;
	sqlite3_vfs vfs;
	char vfs_name[32];
};

/* A parameter of a statement. It is borrowed until the statement is finished. */
struct sql_value {
	int type;
	const void *data;
	int64_t number; /* or the length of @data */
};

static inline struct sql_value sql_number(int64_t number)
{
	return (struct sql_value){ SQLITE_INTEGER, NULL, number };
}

/* Names are bound as blobs, so that they sort by their bytes and need not be UTF-8. */
static inline struct sql_value sql_bytes(const void *data, size_t len)
{
	return (struct sql_value){ SQLITE_BLOB, data, len };
}

#define SQL_NULL ((struct sql_value){ .type = SQLITE_NULL })

static inline struct sql_value sql_string(const char *text)
{
	return sql_bytes(text, strlen(text));
}

/* If memory ran out while @bytes was built, the statement fails. */
static inline struct sql_value sql_strbuf(const struct strbuf *bytes)
{
	return bytes->failed ? (struct sql_value){ 0 } : sql_bytes(strbuf_str(bytes), bytes->len);
}

/* Close the database even if opening it has failed. Closing drops what has not been committed. */
void database_open(struct database *db, struct index_file *file,
		   const struct database_schema *schema);
void database_close(struct database *db);

/* Record a failure that the caller has noticed. @why must be a constant. */
void database_fail(struct database *db, const char *why);

/*
 * Start the statement with the index @which in the schema. Return: its first row, or NULL if there
 * is none. Call database_next() until that returns NULL, or call database_finish().
 */
#define database_query(db, which, ...)                                                             \
	database_start(db, which, (struct sql_value[]){ __VA_ARGS__ },                             \
		       ARRAY_SIZE(((struct sql_value[]){ __VA_ARGS__ })))
sqlite3_stmt *database_start(struct database *db, unsigned which, const struct sql_value *values,
			     size_t count);
sqlite3_stmt *database_next(struct database *db, sqlite3_stmt *row);
void database_finish(sqlite3_stmt *row); /* @row may be NULL */

/* Whether the last statement has changed a row. */
bool database_changed(struct database *db);

/* A column of @row, which lasts until the next row. */
struct sql_value database_column(struct database *db, sqlite3_stmt *row, int column);
