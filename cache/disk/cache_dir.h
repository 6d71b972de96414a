/*
 * cache_dir.h: our private directory under cache_dir, the names in it, and files without a name.
 *
 * Threading: any thread.
 */
#pragma once

#include "io_batch.h"

#define HOME_FORMAT 1 /* of all that is in the directory, whose name has it too */

/*
 * The name of a file of ours: a digest and its CRC, in hex. No file of somebody else's has such
 * a name by accident, not even one that is named after a hash.
 */
#define HOME_DIGEST_SIZE 28
struct home_name {
	char text[HEX_SIZE(HOME_DIGEST_SIZE + sizeof(uint32_t))];
};

struct home_name home_name_of(const uint8_t digest[HOME_DIGEST_SIZE]);
struct home_name home_name_at_random(void);
bool home_name_is_ours(const char *text);
uint32_t home_crc(const void *data, size_t len); /* CRC32C */

struct home_title {
	char text[48];
};

struct home_title home_title(uid_t owner); /* the name of a user's directory */

/* Refuse a directory that others own or can write to, and close it to them otherwise. */
int home_check_private(int fd, const char *name, struct err *err);

/* Make what is missing of @cache_dir and of our directory. Return: a descriptor of the latter. */
int home_open(const char *cache_dir, struct err *err);

int home_subdir(int home, const char *name, bool create); /* Return: a descriptor */

/* Remove what a crash left of files in the making. Those of a live mount then fail to link. */
void home_sweep(int home);

/* A file in the making. It has a name only on a filesystem that lacks O_TMPFILE. */
struct temp {
	struct io_file file;
	struct home_name name; /* or "" */
};

int temp_create(int dir, struct temp *out);
int temp_link(int dir, const struct temp *temp, int to_dir, const char *to_name);
void temp_unname(int dir, struct temp *temp); /* the caller closes the file */
