#include "table.h"

#include "common.h"
#include "copy.h"
#include "delete_many.h"
#include "listing.h"
#include "multipart.h"
#include "object.h"
#include "rename.h"
#include "tags_acls.h"

const struct s3_operation s3_operations[STORE_OPS] = {
	[STORE_GET] = { "GET", .build = s3_build_get, .read = s3_read_get },
	[STORE_HEAD] = { "HEAD", .read = s3_read_head },
	[STORE_LIST] = { "GET", .on_bucket = true, .build = s3_build_list, .read = s3_read_list },
	[STORE_PUT] = { "PUT", .build = s3_build_put, .read = s3_read_put },
	[STORE_DELETE] = { "DELETE", .build = s3_build_delete, .read = s3_read_empty },
	[STORE_UPLOAD_START] = { "POST", .build = s3_build_upload_start,
				 .read = s3_read_upload_start },
	[STORE_UPLOAD_PART] = { "PUT", .build = s3_build_upload_part, .read = s3_read_upload_part },
	[STORE_UPLOAD_COPY] = { "PUT", .build = s3_build_upload_copy, .read = s3_read_upload_copy },
	[STORE_UPLOAD_FINISH] = { "POST", .build = s3_build_upload_finish, .read = s3_read_result },
	[STORE_UPLOAD_ABORT] = { "DELETE", .read = s3_read_empty },
	[STORE_COPY] = { "PUT", .build = s3_build_copy, .read = s3_read_result },
	[STORE_DELETE_MANY] = { "POST", "delete", .on_bucket = true, .build = s3_build_delete_many,
				.read = s3_read_delete_many },
	[STORE_RENAME] = { "PUT", "renameObject", .build = s3_build_rename,
			   .read = s3_read_rename },
	[STORE_GET_TAGS] = { "GET", "tagging", .read = s3_read_tags },
	[STORE_PUT_TAGS] = { "PUT", "tagging", .build = s3_build_put_tags, .read = s3_read_empty },
	[STORE_GET_ACL] = { "GET", "acl", .read = s3_read_acl },
	[STORE_PUT_ACL] = { "PUT", "acl", .build = s3_build_put_acl, .read = s3_read_empty },
	[STORE_GET_OWNERSHIP] = { "GET", "ownershipControls", .on_bucket = true,
				  .read = s3_read_ownership },
};
