/*
 * cache_dir.h: the private directory that each user gets under cache_dir, and the names of the
 * files in it.
 *
 * Threading: any thread.
 */
#pragma once

#include "disk.h"

/* The format version of the files in the user's directory. It is part of that directory's name. */
#define CACHE_DIR_FORMAT 1

/*
 * The name of a block, an upload record or a temporary file: a digest followed by its CRC, in hex.
 * Thanks to the CRC, no other program's file has such a name by accident, even if it is named after
 * a hash. So these are the only files that we ever count or delete.
 */
#define CACHE_NAME_DIGEST_SIZE 28
struct cache_name {
	char text[HEX_SIZE(CACHE_NAME_DIGEST_SIZE + sizeof(uint32_t))];
};

struct cache_name cache_name_from_digest(const uint8_t digest[CACHE_NAME_DIGEST_SIZE]);
struct cache_name cache_name_random(void);
bool cache_name_is_valid(const char *text);
uint32_t cache_crc32c(const void *data, size_t len);

/* The digest of the block of @key at @offset, which has CACHE_NAME_DIGEST_SIZE bytes. */
int cache_block_digest(const struct disk_config *config, struct block_cache_key key,
		       uint64_t offset, uint8_t *out);

/*
 * What a file in a shard holds. The two files of a whole file (whole_file.h) are named after the
 * object's first block, with a tag in place of the end of the digest.
 */
enum cache_name_kind {
	NAME_OF_BLOCK,
	NAME_OF_WHOLE_DATA,
	NAME_OF_WHOLE_INDEX
};

enum cache_name_kind cache_name_kind(const struct cache_name *name);

/* @kind must not be NAME_OF_BLOCK. */
struct cache_name cache_name_with_kind(const struct cache_name *name, enum cache_name_kind kind);

/* The index's shared file (index_file.h) has a tag too, but is of the kind NAME_OF_BLOCK. */
struct cache_name cache_name_of_saved_attrs(const struct cache_name *name);

struct cache_dir_name {
	char text[48];
};

struct cache_dir_name cache_dir_name(uid_t owner); /* as in "s3rdmafs-v1-1000" */

/*
 * Return -EPERM if another user owns the directory @fd or can write to it. Otherwise set its mode
 * to 0700. @name is for the message.
 */
int cache_dir_check_private(int fd, const char *name, struct err *err);

/* Open the user's directory in @cache_dir, creating both if necessary. Return: a descriptor. */
int cache_dir_open(const char *cache_dir, struct err *err);

/* Open a subdirectory, without following a symbolic link. Return: a descriptor. */
int cache_dir_open_subdir(int user_dir, const char *name, bool create);

/*
 * Remove the named temporary files (temp_file.h) that a crash has left. They cannot be told from
 * the temporary files of another running mount, so those go too, and that mount's temp_file_link()
 * then fails.
 */
void cache_dir_remove_temp_files(int user_dir);
