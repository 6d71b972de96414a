#include "upload_record.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "io_batch.h"
#include "space_limit.h"

#define RECORDS_DIR "uploads"
#define RECORD_MAX (32 * KIB)

/* The lines of a record. Each value is percent-encoded. */
enum record_line {
	LINE_VERSION,
	LINE_ORIGIN,
	LINE_KEY,
	LINE_ID,
	LINES
};

static const char *const labels[LINES] = { "s3rdmafs-upload ", "origin ", "key ", "id " };
static const char version[] = "1";

struct new_record {
	struct disk *disk;
	struct strbuf text;
	struct upload_record record;
};

/*
 * Lock the record's file. An OFD lock lasts as long as the open file description, which an mmap()
 * keeps alive just as a descriptor does. So the caller can close @fd, and the number of uploads is
 * not limited by the number of descriptors.
 */
static int lock_record(int fd, struct upload_record *record)
{
	void *mapping;

	if (fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }))
		return err_negative(-errno);
	mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	if (mapping == MAP_FAILED)
		return err_negative(-errno);
	record->mapping = mapping;
	return 0;
}

static void unlock_record(struct upload_record *record)
{
	if (record->mapping)
		munmap(record->mapping, 1);
	record->mapping = NULL;
}

/*
 * Add (@sign 1) or remove (@sign -1) a record's disk space in the accounting. The space counts
 * towards cache_size, but a record is written even if that limit has been reached.
 */
static void account_for_record(struct disk *disk, int sign)
{
	ACCOUNTING_GUARD(&disk->accounting);

	accounting_add_reserved(&disk->accounting, RESERVE_UNSAVED,
				sign * (int64_t)disk->alloc_unit);
}

/*
 * The file gets its name only once it is complete and locked. Otherwise upload_record_scan() in
 * another mount could mistake it for a damaged or abandoned record.
 */
static int write_record(void *arg)
{
	struct new_record *pending = arg;
	int user_dir = pending->disk->accounting.dir_fd,
	    dir = cache_dir_open_subdir(user_dir, RECORDS_DIR, true);
	struct temp_file temp;
	int ret = dir < 0 ? dir : temp_file_create(user_dir, &temp);

	if (!ret) {
		ret = lock_record(temp.file.fd, &pending->record)
			      ?: io_write(&temp.file, 0, pending->text.data, pending->text.len)
			      ?: temp_file_link(user_dir, &temp, dir, pending->record.name.text);
		temp_file_unlink(user_dir, &temp);
		io_file_close(&temp.file);
		if (ret)
			unlock_record(&pending->record);
	}
	if (dir >= 0)
		close(dir);
	return ret;
}

struct upload_record upload_record_add(struct disk *disk, const char *key, const char *upload_id)
{
	const char *values[LINES] = { version, disk->config.origin, key, upload_id };
	struct new_record pending = { .disk = disk, .record = NO_UPLOAD_RECORD };
	int ret;

	if (!disk->config.dir)
		return NO_UPLOAD_RECORD;
	for (enum record_line line = 0; line < LINES; line++) {
		strbuf_puts(&pending.text, labels[line]);
		uri_encode_path(&pending.text, values[line]);
		strbuf_puts(&pending.text, "\n");
	}
	pending.record.name = cache_name_random();
	/*
	 * Account before writing: taking the accounting lock recreates a deleted cache directory.
	 */
	account_for_record(disk, 1);
	ret = strbuf_error(&pending.text)
		      ?: space_retry_while_full(disk, disk->alloc_unit, write_record, &pending);
	strbuf_free(&pending.text);
	if (ret)
		account_for_record(disk, -1);
	if (ret && disk_may_log(&disk->records_quiet_until))
		log_warn("cannot record the upload of \"%s\" in %s, so a crash would leave it "
			 "open: %s",
			 key, disk->config.dir, strerror(-ret));
	return pending.record;
}

void upload_record_release(struct disk *disk, struct upload_record record, bool ended)
{
	int dir;

	if (!record.mapping)
		return;
	dir = ended ? cache_dir_open_subdir(disk->accounting.dir_fd, RECORDS_DIR, false) : -1;
	if (dir >= 0) {
		unlinkat(dir, record.name.text, 0);
		close(dir);
	}
	unlock_record(&record);
	account_for_record(disk, -1);
}

/*
 * Parse @text in place. Return: 0; -EBADMSG if it is damaged; or -EPROTO if it has another version
 * of the format, and must be left alone.
 */
static int parse_record(char *text, char *values[LINES])
{
	for (enum record_line line = 0; line < LINES; line++) {
		char *end = strchr(text, '\n');

		if (!end || !skip_prefix(text, labels[line]))
			return -EBADMSG;
		*end = '\0';
		values[line] = text + strlen(labels[line]);
		if (uri_decode(values[line], false))
			return -EBADMSG;
		if (line == LINE_VERSION && strcmp(values[line], version) != 0)
			return -EPROTO;
		text = end + 1;
	}
	/*
	 * An empty upload id is dangerous: the abort request would become a DELETE of the object.
	 */
	return *text || !*values[LINE_KEY] || !*values[LINE_ID] ? -EBADMSG : 0;
}

/* Read and parse the record @fd. @values then point into @text. Return: 0 or an errno. */
static int load_record(int fd, char *text, char *values[LINES])
{
	struct stat st;
	ssize_t len;

	if (fstat(fd, &st) || !S_ISREG(st.st_mode) || !st.st_nlink)
		return -EBUSY;
	len = pread(fd, text, RECORD_MAX, 0);
	if (len < 0)
		return -EIO;
	text[len] = '\0';
	return parse_record(text, values);
}

static int is_record(const struct dirent *entry)
{
	return cache_name_is_valid(entry->d_name);
}

void upload_record_scan(struct disk *disk,
			void (*found)(void *context, const char *key, const char *upload_id,
				      struct upload_record record),
			void *context)
{
	int dir = disk->config.dir
			  ? cache_dir_open_subdir(disk->accounting.dir_fd, RECORDS_DIR, false)
			  : -1;
	struct dirent **entries = NULL;
	int count = dir < 0 ? 0 : scandirat(dir, ".", &entries, is_record, NULL);

	for (int i = 0; i < count; i++) {
		char text[RECORD_MAX + 1], *values[LINES];
		struct upload_record record = NO_UPLOAD_RECORD;
		int fd, ret;

		memcpy(record.name.text, entries[i]->d_name, sizeof(record.name.text));
		free(entries[i]);
		fd = openat(dir, record.name.text, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (fd < 0)
			continue;
		ret = lock_record(fd, &record) ? -EBUSY : load_record(fd, text, values);
		close(fd);
		if (ret == -EBADMSG)
			unlinkat(dir, record.name.text, 0);
		if (!ret && strcmp(values[LINE_ORIGIN], disk->config.origin) == 0) {
			account_for_record(disk, 1);
			found(context, values[LINE_KEY], values[LINE_ID], record);
		} else {
			unlock_record(&record);
		}
	}
	free(entries);
	if (dir >= 0)
		close(dir);
}

void upload_record_origins(int user_dir, void (*found)(void *context, const char *origin),
			   void *context)
{
	int dir = cache_dir_open_subdir(user_dir, RECORDS_DIR, false);
	struct dirent **entries = NULL;
	int count = dir < 0 ? 0 : scandirat(dir, ".", &entries, is_record, NULL);

	for (int i = 0; i < count; i++) {
		int fd = openat(dir, entries[i]->d_name,
				O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		char text[RECORD_MAX + 1], *values[LINES];

		free(entries[i]);
		if (fd < 0)
			continue;
		if (!load_record(fd, text, values))
			found(context, values[LINE_ORIGIN]);
		close(fd);
	}
	free(entries);
	if (dir >= 0)
		close(dir);
}
