/*
 * backend.h: where the objects are. The handlers speak S3 and know no more of storage than this.
 *
 * A back end that *relays* is itself a client of S3, and what it is asked and answered must not be
 * lost in translation. So it goes by the original request, and writes the reply. Every operation
 * that is no get() is to it a put(), perhaps of no bytes, and it lacks the entries from copy() on
 * and those for buckets.
 *
 * Ownership: arguments are borrowed for the call, unless a comment says otherwise.
 * Threading: any thread, many at once; a reader or writer belongs to one.
 * Blocking:  every operation may sleep. One that changes something returns 0 only once the
 *            change is durable.
 * Errors:    a negative errno, with @error set.
 */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/fields.h"
#include "base/strbuf.h"
#include "common/checksum_value.h"
#include "common/s3_error.h"

#define KEY_MAX 1024
#define PAGE_MAX 1000 /* entries in one page of any listing */
#define PART_NUMBER_MAX 10000
#define PART_SIZE_MIN (5 * MIB)
#define PUT_SIZE_MAX (5 * GIB)
#define OBJECT_SIZE_MAX (PART_NUMBER_MAX * PUT_SIZE_MAX)
#define ETAG_SIZE 80
#define UPLOAD_ID_SIZE 256
#define SIZE_UNKNOWN UINT64_MAX

/* Among an object's headers, unless it has the default class. */
#define STORAGE_CLASS_HEADER "x-amz-storage-class"
#define STORAGE_CLASS_DEFAULT "STANDARD"
#define STORAGE_CLASS_SIZE 32

struct object_name {
	const char *bucket; /* passes bucket_name_valid() */
	const char *key;    /* UTF-8, of 1 to KEY_MAX bytes */
};

struct object_info {
	uint64_t size;
	time_t mtime;
	char etag[ETAG_SIZE];			/* without quotes */
	char storage_class[STORAGE_CLASS_SIZE]; /* empty for the default */
	struct checksum_value checksum;
};

/* The values of the headers, or NULL. */
struct conditional_headers {
	const char *match, *none_match;
	const char *modified_since, *unmodified_since;
};

struct client_reply {
	unsigned status;
	struct fields headers;
	struct strbuf document;
	struct reader *content; /* if set, the body is its range; the request owns it */
};

/* A request as it came, and the place for its reply. It outlasts any reader and writer. */
struct original {
	const char *method;
	const struct fields *query;   /* decoded */
	const struct fields *headers; /* with names in lower case */
	int socket;
	struct client_reply *reply;
};

struct get_request {
	const struct original *original;
	struct object_name name;
	struct conditional_headers conditions;
	const char *range; /* the header's value, or NULL */
	bool head;	   /* no byte will be read */
};

struct byte_range {
	uint64_t first, len;
	bool partial; /* the reply is a 206 */
};

/* One version of an object. */
struct reader {
	struct object_info info;
	struct fields headers; /* as they were stored */
	struct byte_range range;
	int fd; /* the whole object, for sendfile(2); or -1, and the length may be SIZE_UNKNOWN */
};

struct put_request {
	const struct original *original;
	struct object_name name;
	uint64_t size;
	enum checksum_kind checksum_kind; /* of the sum that commit() will be given */

	const char *upload_id; /* NULL for a whole object */
	unsigned part;
	struct byte_range
		offset_hint; /* in the object, by the client's guess; empty if it made none */

	/* For a whole object only. */
	const struct fields *headers;
	struct conditional_headers conditions;
};

struct writer {
	struct put_request put;
};

/* An object or a part that is made of bytes already stored. */
struct copy_request {
	/* Its size is not given. An object's checksum_kind may be none, for whatever the source
	 * has. */
	struct put_request put;
	bool keep_headers; /* the source's, with only the storage class from put.headers */

	struct object_name source;
	struct conditional_headers conditions; /* on the source */
	struct byte_range range;	       /* all of the source, unless it is partial */
};

struct completed_part {
	unsigned number;
	char etag[ETAG_SIZE];
	struct checksum_value checksum; /* optional */
};

struct complete_request {
	struct object_name name;
	const char *upload_id;
	const struct completed_part *parts; /* at least one, in rising order */
	size_t count;
	struct conditional_headers conditions;
	uint64_t size;			/* expected, or SIZE_UNKNOWN */
	struct checksum_value checksum; /* expected; optional */
};

struct list_entry {
	const char *name;      /* of the bucket, key or common prefix */
	bool is_prefix;	       /* then there is nothing more to it */
	const char *upload_id; /* in a listing of uploads */
	unsigned part;	       /* in a listing of parts */
	struct object_info info;
};

/* One page. No string is NULL. Entries come in rising order of bytes, or of part numbers. */
struct list_page {
	const char *prefix, *delimiter;
	const char *after;    /* only entries beyond this name... */
	const char *after_id; /* ...or, if this is not empty, uploads of that name beyond this id */
	unsigned after_part;
	unsigned remaining; /* entries still wanted */
	bool truncated;
	void (*add)(struct list_page *listing, const struct list_entry *entry);
};

struct backend {
	const struct backend_ops *ops;
};

struct backend_ops {
	bool relays;

	void (*close)(struct backend *be); /* all readers and writers must be gone */

	/* Whether it can serve at all. Anybody may read @err, so it names no path. */
	int (*check)(struct backend *be, struct err *err);

	/* Optional: the requests that it has under way. Never sleeps. */
	unsigned (*load)(struct backend *be);

	int (*list_buckets)(struct backend *be, struct list_page *listing, struct s3_error *error);
	int (*head_bucket)(struct backend *be, const char *bucket, struct s3_error *error);
	int (*create_bucket)(struct backend *be, const char *bucket, struct s3_error *error);
	int (*delete_bucket)(struct backend *be, const char *bucket, struct s3_error *error);
	int (*list_objects)(struct backend *be, const char *bucket, struct list_page *listing,
			    struct s3_error *error);

	int (*get)(struct backend *be, const struct get_request *get, struct reader **out,
		   struct s3_error *error);
	/* Exactly the next @len bytes of the range. @buf may be a peer's memory: never read it. */
	int (*read)(struct reader *reader, void *buf, size_t len, struct s3_error *error);
	/* For a reader without a file: as many as have come. Return: 0 at the end. */
	ssize_t (*read_some)(struct reader *reader, void *buf, size_t room, struct s3_error *error);
	/* Fails if what is read may no longer be the version that was opened. Any thread. */
	int (*verify)(struct reader *reader, struct s3_error *error);
	void (*end_read)(struct reader *reader);

	/* What @put points to is borrowed until end_write(). Nothing shows before commit(). */
	int (*put)(struct backend *be, const struct put_request *put, struct writer **out,
		   struct s3_error *error);
	int (*write)(struct writer *writer, const void *data, size_t len, struct s3_error *error);
	/* The caller has written the promised size, and verified @checksum against those bytes. */
	int (*commit)(struct writer *writer, const struct checksum_value *checksum,
		      struct object_info *out, struct s3_error *error);
	void (*end_write)(struct writer *writer); /* discards what was not committed */

	/*
	 * Of one version of the source. An object keeps the source's ETag. For a part, @out has the
	 * checksum that the upload was created for.
	 */
	int (*copy)(struct backend *be, const struct copy_request *copy, struct object_info *out,
		    struct s3_error *error);

	/* Removing what is not there succeeds, unless there is a condition. */
	int (*remove)(struct backend *be, const struct object_name *name,
		      const struct conditional_headers *conditions, struct s3_error *error);

	int (*create_upload)(struct backend *be, const struct object_name *name,
			     const struct fields *headers, const struct checksum_scheme *scheme,
			     char id[UPLOAD_ID_SIZE], struct s3_error *error);
	/* After a failure the upload is as it was. */
	int (*complete_upload)(struct backend *be, const struct complete_request *complete,
			       struct object_info *out, struct s3_error *error);
	int (*abort_upload)(struct backend *be, const struct object_name *name, const char *id,
			    struct s3_error *error);
	int (*list_uploads)(struct backend *be, const char *bucket, struct list_page *listing,
			    struct s3_error *error);
	int (*list_parts)(struct backend *be, const struct object_name *name, const char *id,
			  struct list_page *listing, struct s3_error *error);
};

/* The rules of S3 that do not depend on where the objects are. None of them sleeps. */

bool bucket_name_valid(const char *name);
bool storage_class_valid(const char *name);

/* Whether the header could be sent back as it came. */
bool header_is_safe_to_send(const struct field *header);

/* Add @entry, or else mark the page as truncated. Return: whether there was room. */
bool list_page_add(struct list_page *listing, const struct list_entry *entry);

int preconditions_check_read(const struct conditional_headers *conditions,
			     const struct object_info *info, struct s3_error *error);

/* @current is NULL if there is no such object. */
int preconditions_check_write(const struct conditional_headers *conditions,
			      const struct object_info *current, struct s3_error *error);

/* Test the conditions of @copy, and find which bytes of its @source it takes. */
int copy_resolve(const struct copy_request *copy, const struct object_info *source,
		 struct byte_range *out, struct s3_error *error);

/* Whether @copy makes an object under its source's own name. */
bool copy_is_onto_itself(const struct copy_request *copy);

/* Append to @out the headers of the object that @copy makes, from a source with @inherited. */
void copy_choose_headers(const struct copy_request *copy, const struct fields *inherited,
			 struct fields *out);

/* As HTTP allows, a @header that is not one well-formed range of bytes means the whole object. */
int range_resolve(const char *header, uint64_t size, struct byte_range *out,
		  struct s3_error *error);
