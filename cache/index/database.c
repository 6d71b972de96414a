/*
 * SQLite reaches the file through a VFS of ours, so that every byte is counted in cache_size, and
 * nothing is mapped or created behind our back. The owner of a shared file does the locking.
 */
#include "database.h"

#include <stdio.h>
#include <string.h>

struct vfs_file {
	sqlite3_file base;
	struct database *db;
};

static struct database *database_of(sqlite3_file *file)
{
	return container_of(file, struct vfs_file, base)->db;
}

static int vfs_read(sqlite3_file *file, void *data, int len, sqlite3_int64 offset)
{
	struct database *db = database_of(file);
	ssize_t done = db->file->read(db->file, data, len, offset);

	if (done < 0) {
		db->file_error = done;
		return SQLITE_IOERR_READ;
	}
	memset((char *)data + done, 0, len - done);
	return done < len ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int vfs_write(sqlite3_file *file, const void *data, int len, sqlite3_int64 offset)
{
	struct database *db = database_of(file);
	int ret = db->file->write(db->file, data, len, offset);

	db->file_error = db->file_error ?: ret;
	return ret ? SQLITE_IOERR_WRITE : SQLITE_OK;
}

static int vfs_size(sqlite3_file *file, sqlite3_int64 *out)
{
	*out = database_of(file)->file->size;
	return SQLITE_OK;
}

/* The database's header says how much of the file is in use, so the file may stay longer. */
static int vfs_truncate(sqlite3_file *file, sqlite3_int64 size)
{
	return SQLITE_OK;
}

static int vfs_do_nothing(sqlite3_file *file)
{
	return SQLITE_OK;
}

static int vfs_ignore(sqlite3_file *file, int argument)
{
	return SQLITE_OK;
}

static int vfs_is_reserved(sqlite3_file *file, int *out)
{
	*out = false;
	return SQLITE_OK;
}

static int vfs_control(sqlite3_file *file, int op, void *argument)
{
	return SQLITE_NOTFOUND;
}

static int vfs_sector_size(sqlite3_file *file)
{
	return INDEX_PAGE_SIZE;
}

static int vfs_characteristics(sqlite3_file *file)
{
	return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static int vfs_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
		    int *out_flags)
{
	static const sqlite3_io_methods methods = {
		.iVersion = 1,
		.xClose = vfs_do_nothing,
		.xRead = vfs_read,
		.xWrite = vfs_write,
		.xTruncate = vfs_truncate,
		.xSync = vfs_ignore,
		.xFileSize = vfs_size,
		.xLock = vfs_ignore,
		.xUnlock = vfs_ignore,
		.xCheckReservedLock = vfs_is_reserved,
		.xFileControl = vfs_control,
		.xSectorSize = vfs_sector_size,
		.xDeviceCharacteristics = vfs_characteristics,
	};

	file->pMethods = NULL;
	if (!(flags & SQLITE_OPEN_MAIN_DB))
		return SQLITE_CANTOPEN;
	file->pMethods = &methods;
	container_of(file, struct vfs_file, base)->db = container_of(vfs, struct database, vfs);
	if (out_flags)
		*out_flags = flags;
	return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *name, int sync)
{
	return SQLITE_OK;
}

static int vfs_access(sqlite3_vfs *vfs, const char *name, int flags, int *out)
{
	*out = false;
	return SQLITE_OK;
}

static int vfs_full_path(sqlite3_vfs *vfs, const char *name, int size, char *out)
{
	snprintf(out, size, "%s", name);
	return SQLITE_OK;
}

/* The default VFS supplies the functions for time and randomness. */
static int register_vfs(struct database *db)
{
	const sqlite3_vfs *standard = sqlite3_vfs_find(NULL);

	if (!standard)
		return SQLITE_NOMEM;
	snprintf(db->vfs_name, sizeof(db->vfs_name), "index-%p", (void *)db);
	db->vfs = (sqlite3_vfs){
		.iVersion = 1,
		.szOsFile = sizeof(struct vfs_file),
		.mxPathname = sizeof(db->vfs_name),
		.zName = db->vfs_name,
		.xOpen = vfs_open,
		.xDelete = vfs_delete,
		.xAccess = vfs_access,
		.xFullPathname = vfs_full_path,
		.xRandomness = standard->xRandomness,
		.xSleep = standard->xSleep,
		.xCurrentTime = standard->xCurrentTime,
	};
	return sqlite3_vfs_register(&db->vfs, false);
}

void database_fail(struct database *db, const char *why)
{
	db->error = db->error ?: why;
}

static bool check(struct database *db, int code)
{
	if (code == SQLITE_OK)
		return true;
	if (db->file_error == -ENOBUFS)
		database_fail(db, "cache_size leaves no room for it");
	database_fail(db, db->file_error ? strerror(-db->file_error) : sqlite3_errstr(code));
	return false;
}

void database_open(struct database *db, struct index_file *file,
		   const struct database_schema *schema)
{
	static const char settings[] = "PRAGMA page_size = 4096; PRAGMA cell_size_check = ON;"
				       "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
				       "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF;";
	const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
	int code;

	*db = (struct database){ .file = file };
	code = register_vfs(db) ?: sqlite3_open_v2("index", &db->connection, flags, db->vfs_name);
	code = code ?: sqlite3_exec(db->connection, settings, NULL, NULL, NULL);
	code = code ?: sqlite3_exec(db->connection, schema->setup, NULL, NULL, NULL);
	for (size_t i = 0; !code && i < DATABASE_STATEMENTS_MAX && schema->statements[i]; i++)
		code = sqlite3_prepare_v2(db->connection, schema->statements[i], -1,
					  &db->statements[i], NULL);
	check(db, code);
}

void database_close(struct database *db)
{
	for (size_t i = 0; i < DATABASE_STATEMENTS_MAX; i++)
		sqlite3_finalize(db->statements[i]);
	sqlite3_close(db->connection);
	if (db->vfs.zName)
		sqlite3_vfs_unregister(&db->vfs);
	*db = (struct database){ 0 };
}

static int bind_value(sqlite3_stmt *statement, int position, struct sql_value value)
{
	switch (value.type) {
	case SQLITE_INTEGER:
		return sqlite3_bind_int64(statement, position, value.number);
	case SQLITE_BLOB:
		return sqlite3_bind_blob64(statement, position, value.data, value.number,
					   SQLITE_STATIC);
	case SQLITE_NULL:
		return sqlite3_bind_null(statement, position);
	default:
		return SQLITE_NOMEM;
	}
}

sqlite3_stmt *database_start(struct database *db, unsigned which, const struct sql_value *values,
			     size_t count)
{
	sqlite3_stmt *statement = db->statements[which];

	for (size_t i = 0; i < count && !db->error; i++)
		check(db, bind_value(statement, i + 1, values[i]));
	return database_next(db, statement);
}

sqlite3_stmt *database_next(struct database *db, sqlite3_stmt *row)
{
	int code = db->error ? SQLITE_DONE : sqlite3_step(row);

	if (code == SQLITE_ROW)
		return row;
	if (code != SQLITE_DONE)
		check(db, code);
	database_finish(row);
	return NULL;
}

void database_finish(sqlite3_stmt *row)
{
	sqlite3_reset(row);
}

bool database_changed(struct database *db)
{
	return !db->error && sqlite3_changes(db->connection);
}

struct sql_value database_column(struct database *db, sqlite3_stmt *row, int column)
{
	const void *data;

	if (sqlite3_column_type(row, column) == SQLITE_NULL)
		return SQL_NULL;
	data = sqlite3_column_blob(row, column);
	if (!data && sqlite3_errcode(db->connection) == SQLITE_NOMEM)
		check(db, SQLITE_NOMEM);
	return data ? sql_bytes(data, sqlite3_column_bytes(row, column)) : sql_string("");
}
