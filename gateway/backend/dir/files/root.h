/* root.h: the served directory, its private area, and the operations that root.c gathers. */
#pragma once

#include <pthread.h>

#include "backend/backend.h"
#include "backend/dir/files/file_ops.h"

struct served_root {
	struct backend backend;
	int fd;
	int private_area; /* locked for as long as we run */
	int temps, uploads;

	/*
	 * Held to test a condition and change a name, and to make or prune directories. A new one
	 * is synced before the lock is let go. Readers do without it, and no object's data is
	 * written, synced or freed under it.
	 */
	pthread_mutex_t names;
};

static inline struct served_root *root_of(struct backend *be)
{
	return container_of(be, struct served_root, backend);
}

/*
 * Sync @dir after a change that others can already see. A failure is then no refusal, whatever its
 * errno, so the fault is one that leaves the outcome open.
 */
int root_sync_change(int dir, struct s3_error *error);

/* A file or directory that is being made, and that no key can reach yet. */
struct temp_file {
	int dir; /* that it is in; borrowed */
	int fd;
	bool live; /* from its creation until it is discarded */
	bool is_dir;
	char name[HEX_SIZE(16)]; /* empty once it has been moved */
};

/* These three return 0 or a negative errno. @flags are those of renameat2(2). */
int temp_create_file(struct served_root *root, struct temp_file *temp);
int temp_create_dir(struct served_root *root, struct temp_file *temp);
int temp_move(struct temp_file *temp, int dir, const char *name, unsigned flags);

static inline bool temp_is_moved(const struct temp_file *temp)
{
	return !temp->name[0];
}

/* Close it, and remove it unless it was moved. */
void temp_discard(struct temp_file *temp);

/* bucket.c */
int bucket_open(struct served_root *root, const char *bucket,
		struct s3_error *error); /* a descriptor */
int dir_list_buckets(struct backend *be, struct list_page *listing, struct s3_error *error);
int dir_head_bucket(struct backend *be, const char *bucket, struct s3_error *error);
int dir_create_bucket(struct backend *be, const char *bucket, struct s3_error *error);
int dir_delete_bucket(struct backend *be, const char *bucket, struct s3_error *error);

/* list.c */
int dir_list_objects(struct backend *be, const char *bucket, struct list_page *listing,
		     struct s3_error *error);

/* read.c */
int dir_get_object(struct backend *be, const struct get_request *get, struct reader **out,
		   struct s3_error *error);
void dir_reader_set_range(struct reader *reader,
			  const struct byte_range *range); /* before any read */
int dir_read(struct reader *reader, void *buf, size_t len, struct s3_error *error);
int dir_verify(struct reader *reader, struct s3_error *error);
void dir_end_read(struct reader *reader);

/* write.c */
int put_precheck(struct served_root *root, const struct put_request *put, struct s3_error *error);
int dir_put_object(struct backend *be, const struct put_request *put, struct writer **out,
		   struct s3_error *error);
int dir_write(struct writer *writer, const void *data, size_t len, struct s3_error *error);
int dir_commit_put(struct writer *writer, const struct checksum_value *checksum,
		   struct object_info *out, struct s3_error *error);
void dir_end_write(struct writer *writer);

/* object.c */
int dir_delete_object(struct backend *be, const struct object_name *name,
		      const struct conditional_headers *conditions, struct s3_error *error);

/* upload.c */
int dir_create_upload(struct backend *be, const struct object_name *name,
		      const struct fields *headers, const struct checksum_scheme *scheme,
		      char id[UPLOAD_ID_SIZE], struct s3_error *error);
int dir_abort_upload(struct backend *be, const struct object_name *name, const char *id,
		     struct s3_error *error);
int dir_list_uploads(struct backend *be, const char *bucket, struct list_page *listing,
		     struct s3_error *error);

/* copy.c */
int dir_copy(struct backend *be, const struct copy_request *request, struct object_info *out,
	     struct s3_error *error);

/* complete.c */
int dir_complete_upload(struct backend *be, const struct complete_request *complete,
			struct object_info *out, struct s3_error *error);

/* parts.c */
int dir_list_parts(struct backend *be, const struct object_name *name, const char *id,
		   struct list_page *listing, struct s3_error *error);
