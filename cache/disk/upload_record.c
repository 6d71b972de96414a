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
#include "space_limit.h"

#define RECORDS_DIR "uploads"
#define RECORD_MAX (32 * KIB)

/* The lines of a record. Each value is percent-encoded. */
enum line {
	LINE_VERSION,
	LINE_ORIGIN,
	LINE_KEY,
	LINE_ID,
	LINES
};

static const char *const labels[LINES] = { "s3rdmafs-upload ", "origin ", "key ", "id " };
static const char version[] = "1";

struct addition {
	struct disk *disk;
	struct strbuf text;
	struct upload_record record;
};

/*
 * The lock lasts as long as the open file, which a mapping keeps too. So @fd can be closed, and the
 * number of uploads is not bounded by descriptors.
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

/* A record is charged to the budget, but never refused by it. */
static void charge(struct disk *disk, int sign)
{
	ACCOUNTING_GUARD(&disk->accounting);

	accounting_add_reserved(&disk->accounting, RESERVE_UNSAVED, sign * (int64_t)disk->unit);
}

/* It has a name only once it is whole and locked. */
static int write_record(void *arg)
{
	struct addition *addition = arg;
	int home = addition->disk->accounting.home,
	    dir = cache_dir_open_subdir(home, RECORDS_DIR, true);
	struct temp_file temp;
	int ret = dir < 0 ? dir : temp_file_create(home, &temp);

	if (!ret) {
		ret = lock_record(temp.file.fd, &addition->record)
			      ?: io_write(&temp.file, 0, addition->text.data, addition->text.len)
			      ?: temp_file_link(home, &temp, dir, addition->record.name.text);
		temp_file_unlink(home, &temp);
		io_file_close(&temp.file);
		if (ret)
			unlock_record(&addition->record);
	}
	if (dir >= 0)
		close(dir);
	return ret;
}

struct upload_record upload_record_add(struct disk *disk, const char *key, const char *upload_id)
{
	const char *values[LINES] = { version, disk->config.origin, key, upload_id };
	struct addition addition = { .disk = disk, .record = NO_UPLOAD_RECORD };
	int ret;

	if (!disk->config.dir)
		return NO_UPLOAD_RECORD;
	for (enum line line = 0; line < LINES; line++) {
		strbuf_puts(&addition.text, labels[line]);
		uri_encode_path(&addition.text, values[line]);
		strbuf_puts(&addition.text, "\n");
	}
	addition.record.name = cache_name_random();
	charge(disk, 1); /* first, as that makes a deleted directory again */
	ret = strbuf_error(&addition.text)
		      ?: space_retry_while_full(disk, disk->unit, write_record, &addition);
	strbuf_free(&addition.text);
	if (ret)
		charge(disk, -1);
	if (ret && disk_may_complain(&disk->journal_quiet_until))
		log_warn("cannot record the upload of \"%s\" in %s, so a crash would leave it "
			 "open: %s",
			 key, disk->config.dir, strerror(-ret));
	return addition.record;
}

void upload_record_release(struct disk *disk, struct upload_record record, bool ended)
{
	int dir;

	if (!record.mapping)
		return;
	dir = ended ? cache_dir_open_subdir(disk->accounting.home, RECORDS_DIR, false) : -1;
	if (dir >= 0) {
		unlinkat(dir, record.name.text, 0);
		close(dir);
	}
	unlock_record(&record);
	charge(disk, -1);
}

/* In place. Return: 0; -EPROTO for another version, which is not ours to judge; or -EBADMSG. */
static int parse_record(char *text, char *values[LINES])
{
	for (enum line line = 0; line < LINES; line++) {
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
	/* An abort without an id would be a DELETE of the object. */
	return *text || !*values[LINE_KEY] || !*values[LINE_ID] ? -EBADMSG : 0;
}

/* Return: 0 if @record is now held, with its @values in @text; else why it is not. */
static int take_record(int fd, struct upload_record *record, char *text, char *values[LINES])
{
	struct stat st;
	ssize_t len;

	if (lock_record(fd, record) || fstat(fd, &st) || !S_ISREG(st.st_mode) || !st.st_nlink)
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
			  ? cache_dir_open_subdir(disk->accounting.home, RECORDS_DIR, false)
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
		ret = take_record(fd, &record, text, values);
		close(fd);
		if (ret == -EBADMSG)
			unlinkat(dir, record.name.text, 0);
		if (!ret && strcmp(values[LINE_ORIGIN], disk->config.origin) == 0) {
			charge(disk, 1);
			found(context, values[LINE_KEY], values[LINE_ID], record);
		} else {
			unlock_record(&record);
		}
	}
	free(entries);
	if (dir >= 0)
		close(dir);
}
