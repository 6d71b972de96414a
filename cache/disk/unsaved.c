#include "unsaved.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "budget.h"
#include "shard.h"

#define UNSAVED_DIR "unsaved"
#define PRIVATE_DIR "s3rdmafs-unsaved-XXXXXX" /* without a cache_dir */
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* With the ledger's lock. Return: a descriptor of the directory. */
static int open_dir(struct disk *disk, bool create)
{
	char *path = disk->unsaved_dir;
	int dir;

	if (disk->config.dir) {
		if (!*path)
			snprintf(path, PATH_MAX, "%s/%s/" UNSAVED_DIR, disk->config.dir,
				 home_title().text);
		return home_subdir(disk->ledger.home, UNSAVED_DIR, create);
	}
	dir = *path ? open(path, DIR_FLAGS) : -1;
	if (dir >= 0 && home_check_private(dir, path, &(struct err){ 0 }) == 0)
		return dir;
	if (dir >= 0)
		close(dir);
	*path = '\0';
	if (!create)
		return -ENOENT;
	snprintf(path, PATH_MAX, "%s/" PRIVATE_DIR, disk_place(&disk->config));
	dir = mkdtemp(path) ? open(path, DIR_FLAGS) : -1;
	return dir < 0 ? err_negative(-errno) : dir;
}

static uint64_t count_bytes(int dir)
{
	struct dirent **entries = NULL;
	int count = scandirat(dir, ".", &entries, NULL, NULL);
	uint64_t total = 0;

	for (int i = 0; i < count; i++) {
		struct stat st;

		if (!fstatat(dir, entries[i]->d_name, &st, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(st.st_mode))
			total += st.st_blocks * 512;
		free(entries[i]);
	}
	free(entries);
	return total;
}

void unsaved_recount(struct disk *disk)
{
	struct tally *tally = &disk->ledger.unsaved_files;
	int dir = open_dir(disk, false);
	struct stat st;

	if (dir < 0 || fstat(dir, &st)) {
		*tally = (struct tally){ 0 };
	} else if (tally->stamp != shard_time(st.st_ctim)) {
		tally->bytes = count_bytes(dir);
		/* A second change within one tick of the filesystem's clock would not show. */
		tally->stamp = time(NULL) - st.st_ctime > 1 ? shard_time(st.st_ctim) : TALLY_STALE;
	}
	if (dir >= 0)
		close(dir);
}

static int create_data(void *arg)
{
	struct unsaved *unsaved = arg;
	struct disk *disk = unsaved->disk;
	char date[DATE_SIZE];
	uint32_t tag;
	LEDGER_GUARD(&disk->ledger);

	if (unsaved->dir < 0)
		unsaved->dir = open_dir(disk, true);
	if (unsaved->dir < 0)
		return unsaved->dir;
	date_format(DATE_AMZ, time(NULL), date);
	random_bytes(&tag, sizeof(tag));
	if (snprintf(unsaved->path, PATH_MAX, "%s/%s-%08x", disk->unsaved_dir, date, tag) >=
	    PATH_MAX)
		return -ENAMETOOLONG;
	unsaved->temp_dir = disk->config.dir ? disk->ledger.home : unsaved->dir;
	return temp_create(unsaved->temp_dir, &unsaved->data);
}

static void temp_end(const struct unsaved *unsaved, struct temp *temp)
{
	temp_unname(unsaved->temp_dir, temp);
	io_file_close(&temp->file);
}

/* The claim ends as the files begin to count. */
static void finish(struct unsaved *unsaved)
{
	struct disk *disk = unsaved->disk;
	LEDGER_GUARD(&disk->ledger);

	temp_end(unsaved, &unsaved->data);
	if (unsaved->dir >= 0)
		close(unsaved->dir);
	ledger_claim(&disk->ledger, CLAIM_SPILL, -unsaved->claimed);
	unsaved_recount(disk);
}

int unsaved_begin(struct disk *disk, uint64_t size, struct unsaved *out)
{
	int ret;

	*out = (struct unsaved){ .disk = disk, .dir = -1, .data.file = IO_NO_FILE };
	ret = budget_insist(disk, 0, create_data, out);
	if (!ret && ftruncate(out->data.file.fd, size))
		ret = err_negative(-errno);
	if (ret)
		finish(out);
	return ret;
}

struct writing {
	const struct io_file *file;
	struct range range;
	const char *data;
};

static int write_now(void *arg)
{
	const struct writing *writing = arg;

	return io_write(writing->file, writing->range.start, writing->data,
			range_len(writing->range));
}

int unsaved_write(struct unsaved *unsaved, struct range range, const char *data)
{
	struct disk *disk = unsaved->disk;
	uint64_t end = align_up(range.end, disk->unit);
	uint64_t fresh = end - MAX(align_down(range.start, disk->unit), unsaved->reached);

	if (fresh && budget_claim(disk, CLAIM_SPILL, fresh))
		return -ENOSPC;
	unsaved->claimed += fresh;
	unsaved->reached = end;
	return budget_insist(disk, fresh, write_now,
			     &(struct writing){ &unsaved->data.file, range, data });
}

static int publish(const struct unsaved *unsaved, const struct temp *temp, const char *suffix)
{
	char name[NAME_MAX];

	snprintf(name, sizeof(name), "%s%s", strrchr(unsaved->path, '/') + 1, suffix);
	if (fdatasync(temp->file.fd))
		return err_negative(-errno);
	return temp_link(unsaved->temp_dir, temp, unsaved->dir, name);
}

struct noting {
	const struct unsaved *unsaved;
	const struct strbuf *text;
};

static int write_note(void *arg)
{
	const struct noting *note = arg;
	struct temp temp;
	int ret = temp_create(note->unsaved->temp_dir, &temp);

	if (ret)
		return ret;
	ret = io_write(&temp.file, 0, note->text->data, note->text->len)
		      ?: publish(note->unsaved, &temp, UNSAVED_NOTE);
	temp_end(note->unsaved, &temp);
	return ret;
}

int unsaved_end(struct unsaved *unsaved, const struct strbuf *note)
{
	int ret = publish(unsaved, &unsaved->data, UNSAVED_DATA);

	unsaved->named = !ret;
	if (!ret)
		ret = strbuf_error(note)
			      ?: budget_insist(unsaved->disk, note->len, write_note,
					       &(struct noting){ unsaved, note });
	fsync(unsaved->dir);
	finish(unsaved);
	return ret;
}
