#include "cache_dir.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGEST_DIGITS ((size_t)2 * CACHE_NAME_DIGEST_SIZE)
#define DEFAULT_TMPDIR "/var/tmp" /* /tmp is often kept in memory */

/* "WHOLE-1D" and "WHOLE-1I" in hex. The digit is the version of their format. */
#define TAG_DIGITS 16
static const char *const name_tags[] = {
	[NAME_OF_WHOLE_DATA] = "57484f4c452d3144",
	[NAME_OF_WHOLE_INDEX] = "57484f4c452d3149",
};

#define SAVED_ATTRS_TAG "494e4445582d3141" /* "INDEX-1A", likewise */

const char *disk_base_dir(const struct disk_config *config)
{
	const char *tmpdir = getenv("TMPDIR");

	return config->dir ?: tmpdir && *tmpdir ? tmpdir : DEFAULT_TMPDIR;
}

uint32_t cache_crc32c(const void *data, size_t len)
{
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;

	checksum_start(&sum, CHECKSUM_CRC32C); /* cannot fail for a CRC */
	checksum_update(&sum, data, len);
	checksum_finish(&sum, value);
	return (uint32_t)value[0] << 24 | value[1] << 16 | value[2] << 8 | value[3];
}

static void append_crc(struct cache_name *name)
{
	snprintf(name->text + DIGEST_DIGITS, sizeof(name->text) - DIGEST_DIGITS, "%08x",
		 cache_crc32c(name->text, DIGEST_DIGITS));
}

struct cache_name cache_name_from_digest(const uint8_t digest[CACHE_NAME_DIGEST_SIZE])
{
	struct cache_name name;

	hex_encode(digest, CACHE_NAME_DIGEST_SIZE, name.text);
	append_crc(&name);
	return name;
}

struct cache_name cache_name_random(void)
{
	uint8_t digest[CACHE_NAME_DIGEST_SIZE];

	random_bytes(digest, sizeof(digest));
	return cache_name_from_digest(digest);
}

bool cache_name_is_valid(const char *text)
{
	struct cache_name name;

	if (strlen(text) != sizeof(name.text) - 1)
		return false;
	memcpy(name.text, text, DIGEST_DIGITS);
	append_crc(&name);
	return strcmp(name.text, text) == 0;
}

int cache_block_digest(const struct disk_config *config, struct block_cache_key key,
		       uint64_t offset, uint8_t *out)
{
	const char *texts[] = { config->origin ?: "", key.key, key.object->etag };
	uint64_t numbers[] = { htole64(key.object->size), htole64(offset) };
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;
	int ret = checksum_start(&sum, CHECKSUM_SHA256);

	if (ret)
		return ret;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		checksum_update(&sum, texts[i], strlen(texts[i]) + 1);
	checksum_update(&sum, numbers, sizeof(numbers));
	checksum_finish(&sum, value);
	memcpy(out, value, CACHE_NAME_DIGEST_SIZE);
	return 0;
}

enum cache_name_kind cache_name_kind(const struct cache_name *name)
{
	for (enum cache_name_kind kind = NAME_OF_WHOLE_DATA; kind <= NAME_OF_WHOLE_INDEX; kind++)
		if (!memcmp(name->text + DIGEST_DIGITS - TAG_DIGITS, name_tags[kind], TAG_DIGITS))
			return kind;
	return NAME_OF_BLOCK;
}

static struct cache_name with_tag(const struct cache_name *name, const char *tag)
{
	struct cache_name tagged = *name;

	memcpy(tagged.text + DIGEST_DIGITS - TAG_DIGITS, tag, TAG_DIGITS);
	append_crc(&tagged);
	return tagged;
}

struct cache_name cache_name_with_kind(const struct cache_name *name, enum cache_name_kind kind)
{
	return with_tag(name, name_tags[kind]);
}

struct cache_name cache_name_of_saved_attrs(const struct cache_name *name)
{
	return with_tag(name, SAVED_ATTRS_TAG);
}

/* Create @dir and its missing parents, like mkdir -p. */
static int make_path(const char *dir, struct err *err)
{
	char path[PATH_MAX];
	size_t len = strlen(dir);

	if (len >= sizeof(path))
		return err_set(err, -ENAMETOOLONG, "the path is too long");
	for (size_t end = 1; end <= len; end++) {
		if (dir[end] && dir[end] != '/')
			continue;
		memcpy(path, dir, end);
		path[end] = '\0';
		if (access(path, F_OK) && mkdir(path, 0700) && errno != EEXIST)
			return err_sys(err, "cannot create %s", path);
	}
	return 0;
}

int cache_dir_check_private(int fd, const char *name, struct err *err)
{
	struct stat st;

	if (fstat(fd, &st))
		return err_sys(err, "cannot examine %s", name);
	if (st.st_uid != geteuid())
		return err_set(err, -EPERM, "%s belongs to another user", name);
	if (st.st_mode & (S_IWGRP | S_IWOTH))
		return err_set(err, -EPERM, "other users can write to %s", name);
	if ((st.st_mode & ACCESSPERMS) != S_IRWXU && fchmod(fd, S_IRWXU))
		return err_sys(err, "cannot make %s private", name);
	return 0;
}

struct cache_dir_name cache_dir_name(uid_t owner)
{
	struct cache_dir_name name;

	snprintf(name.text, sizeof(name.text), "s3rdmafs-v%d-%u", CACHE_DIR_FORMAT, owner);
	return name;
}

int cache_dir_open_subdir(int user_dir, const char *name, bool create)
{
	int fd;

	if (create && mkdirat(user_dir, name, 0700) && errno != EEXIST)
		return err_negative(-errno);
	fd = openat(user_dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? err_negative(-errno) : fd;
}

static int open_private(int parent, struct err *err)
{
	struct cache_dir_name name = cache_dir_name(geteuid());
	int fd, ret;

	if (mkdirat(parent, name.text, 0700) && errno != EEXIST)
		return err_sys(err, "cannot create %s", name.text);
	fd = cache_dir_open_subdir(parent, name.text, false);
	if (fd < 0)
		return err_set(err, fd, "cannot open %s: %s", name.text, strerror(-fd));
	ret = cache_dir_check_private(fd, name.text, err);
	if (ret)
		close(fd);
	return ret ?: fd;
}

int cache_dir_open(const char *cache_dir, struct err *err)
{
	int parent, ret = make_path(cache_dir, err);

	if (ret)
		return ret;
	parent = open(cache_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (parent < 0)
		return err_sys(err, "cannot open it");
	ret = open_private(parent, err);
	close(parent);
	return ret;
}

void cache_dir_remove_temp_files(int user_dir)
{
	struct dirent **entries;
	int count = scandirat(user_dir, ".", &entries, NULL, NULL);

	for (int i = 0; i < count; i++) {
		if (cache_name_is_valid(entries[i]->d_name))
			unlinkat(user_dir, entries[i]->d_name, 0);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
}
