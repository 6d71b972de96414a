/*
 * storage.h: the interface of a back end that stores objects. The handlers in s3/ parse S3 requests
 * into these operations, and know nothing else about where the objects are.
 *
 * Ownership: arguments are borrowed for the call, unless a comment says otherwise.
 * Threading: any thread, many at once.
 * Blocking:  every operation may sleep. One that changes something returns 0 only once the
 *            change is durable.
 * Errors:    a negative errno, with @error set.
 */
#pragma once

#include "backend/backend.h"
#include "backend/body.h"
#include "backend/list_page.h"
#include "backend/preconditions.h"

/* GetObject or HeadObject. */
struct get_request {
	struct object_name name;
	struct conditional_headers conditions;
	const char *range; /* the value of the Range header, or NULL */
};

/* One version of an object, open for reading. Closing @body frees all of it. */
struct object_reader {
	struct body_reader body;
	struct object_info info;
	struct fields headers; /* those that were stored with the object */
};

/* PutObject or UploadPart. */
struct put_request {
	struct object_name name;
	uint64_t size;
	enum checksum_kind checksum_kind; /* of the checksum that commit_put() will be given */

	/* For UploadPart only; PutObject has a NULL @upload_id. */
	const char *upload_id;
	unsigned part;

	/*
	 * Where the client expects the part to lie in the finished object, according to its
	 * PART_OFFSET_HEADER. The length is 0 if there is no such hint.
	 */
	struct byte_range offset_hint;

	/* For PutObject only. */
	const struct fields *headers;
	struct conditional_headers conditions;
};

/* CopyObject or UploadPartCopy. */
struct copy_request {
	/*
	 * The destination; @put.size is not used. For CopyObject, a checksum_kind of CHECKSUM_NONE
	 * means that the copy keeps the checksum of the source.
	 */
	struct put_request put;

	/* Keep the headers of the source, and take only the storage class from @put.headers. */
	bool keep_headers;

	struct object_name source;
	struct conditional_headers conditions; /* on the source */
	struct byte_range range;	       /* ignored unless its @partial is set */
};

/* RenameObject. If both keys end in a slash, all the keys below the source move with it. */
struct rename_request {
	struct object_name name; /* the target */
	struct conditional_headers conditions;

	const char *source_key; /* in the same bucket */
	struct conditional_headers source_conditions;

	const char *content_type;  /* the object's new one, or NULL */
	const char *storage_class; /* likewise */
	const char *client_token;  /* the same in a request that is repeated; or NULL */

	/*
	 * If this is set, a file that replaces the same bytes takes their ETag. It is an empty
	 * string with room for the ETag that the file has after the move, and stays empty if that
	 * is unknown.
	 */
	char *new_etag;
};

/* DeleteObject, or one key of a DeleteObjects. */
struct delete_request {
	struct object_name name;
	struct conditional_headers conditions;

	int result; /* 0, or a negative errno with @error set */
	struct s3_error error;
};

/* A part, as the client lists it in CompleteMultipartUpload. */
struct completed_part {
	unsigned number;
	char etag[ETAG_SIZE];
	struct checksum_value checksum; /* optional */
};

/* CompleteMultipartUpload. */
struct complete_request {
	struct object_name name;
	const char *upload_id;
	const struct completed_part *parts; /* at least one, in ascending order */
	size_t count;
	struct conditional_headers conditions;

	/* What the client expects of the whole object. */
	uint64_t size;			/* or SIZE_UNKNOWN */
	struct checksum_value checksum; /* optional */

	/*
	 * If this is set and a precondition fails, it receives the ETag of the key's object,
	 * provided that this has just the bytes of the upload.
	 */
	char *same_as;
};

struct storage {
	struct backend backend;
	const struct storage_ops *ops;
};

struct storage_ops {
	int (*list_buckets)(struct storage *storage, struct list_page *listing,
			    struct s3_error *error);
	int (*head_bucket)(struct storage *storage, const char *bucket, struct s3_error *error);
	int (*create_bucket)(struct storage *storage, const char *bucket, struct s3_error *error);
	int (*delete_bucket)(struct storage *storage, const char *bucket, struct s3_error *error);
	int (*list_objects)(struct storage *storage, const char *bucket, struct list_page *listing,
			    struct s3_error *error);

	int (*get_object)(struct storage *storage, const struct get_request *get,
			  struct object_reader **out, struct s3_error *error);

	/*
	 * Start writing an object or a part. Everything that @put points to must stay valid until
	 * the writer *@out is closed.
	 */
	int (*begin_put)(struct storage *storage, const struct put_request *put,
			 struct body_writer **out, struct s3_error *error);

	/*
	 * Make the object or part visible, and describe it in @out. The caller has written all of
	 * the announced size, and verified @checksum against those bytes.
	 */
	int (*commit_put)(struct body_writer *writer, const struct checksum_value *checksum,
			  struct object_info *out, struct s3_error *error);

	/*
	 * Copy from a single version of the source, even if the source is replaced meanwhile. A
	 * copied object keeps the source's ETag. A copied part gets a checksum of the kind that its
	 * multipart upload was created with.
	 */
	int (*copy)(struct storage *storage, const struct copy_request *copy,
		    struct object_info *out, struct s3_error *error);

	/*
	 * Move an object atomically. It keeps its time, its headers and, but for @new_etag, its
	 * ETag. A repeated request succeeds for as long as the target is what it has put there. An
	 * object that cannot be moved, but may be copied, gets NotImplemented.
	 */
	int (*rename)(struct storage *storage, const struct rename_request *rename,
		      struct s3_error *error);

	/*
	 * Each deletion is a change of its own, with its own result. Deleting a key that does not
	 * exist succeeds, unless there is an If-Match.
	 */
	void (*delete_objects)(struct storage *storage, struct delete_request *deletions,
			       size_t count);

	int (*create_upload)(struct storage *storage, const struct object_name *name,
			     const struct fields *headers, const struct checksum_scheme *scheme,
			     char id[UPLOAD_ID_SIZE], struct s3_error *error);

	/* A failure leaves the upload and its parts in place, so the client can try again. */
	int (*complete_upload)(struct storage *storage, const struct complete_request *complete,
			       struct object_info *out, struct s3_error *error);
	int (*abort_upload)(struct storage *storage, const struct object_name *name, const char *id,
			    struct s3_error *error);
	int (*list_uploads)(struct storage *storage, const char *bucket, struct list_page *listing,
			    struct s3_error *error);
	int (*list_parts)(struct storage *storage, const struct object_name *name, const char *id,
			  struct list_page *listing, struct s3_error *error);
};
