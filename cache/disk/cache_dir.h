/*
 * cache_dir.h: our private directory under cache_dir, the names in it, and files without a name.
 *
 * Threading: any thread.
 */
#pragma once

#include "io_batch.h"

#define CACHE_DIR_FORMAT 1 /* of all that is in the directory, whose name has it too */

/*
 * The name of a file of ours: a digest and its CRC, in hex. No file of somebody else's has such
 * a name by accident, not even one that is named after a hash.
 */
#define CACHE_NAME_DIGEST_SIZE 28
struct cache_name {
	char text[HEX_SIZE(CACHE_NAME_DIGEST_SIZE + sizeof(uint32_t))];
};

struct cache_name cache_name_from_digest(const uint8_t digest[CACHE_NAME_DIGEST_SIZE]);
struct cache_name cache_name_random(void);
bool cache_name_is_valid(const char *text);
uint32_t cache_crc32c(const void *data, size_t len); /* CRC32C */

struct cache_dir_name {
	char text[48];
};

struct cache_dir_name cache_dir_name(uid_t owner); /* the name of a user's directory */

/* Refuse a directory that others own or can write to, and close it to them otherwise. */
int cache_dir_check_private(int fd, const char *name, struct err *err);

/* Make what is missing of @cache_dir and of our directory. Return: a descriptor of the latter. */
int cache_dir_open(const char *cache_dir, struct err *err);

int cache_dir_open_subdir(int home, const char *name, bool create); /* Return: a descriptor */

/* Remove what a crash left of files in the making. Those of a live mount then fail to link. */
void cache_dir_remove_temp_files(int home);

/* A file in the making. It has a name only on a filesystem that lacks O_TMPFILE. */
struct temp_file {
	struct io_file file;
	struct cache_name name; /* or "" */
};

int temp_file_create(int dir, struct temp_file *out);
int temp_file_link(int dir, const struct temp_file *temp, int to_dir, const char *to_name);
void temp_file_unlink(int dir, struct temp_file *temp); /* the caller closes the file */
