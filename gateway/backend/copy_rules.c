#include "backend/copy_rules.h"

#include <inttypes.h>
#include <string.h>

int copy_check_source(const struct conditional_headers *conditions,
		      const struct object_info *source, struct s3_error *error)
{
	/* Where a GET would get 304 Not Modified, a copy gets 412 Precondition Failed. */
	if (preconditions_check_read(conditions, source, error))
		return s3_error_set(error, S3_ERR_PRECONDITION,
				    "a condition on the source does not hold");
	return 0;
}

int copy_check_size(uint64_t len, struct s3_error *error)
{
	if (len > PUT_SIZE_MAX)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST, "one copy takes at most 5 GiB");
	return 0;
}

int copy_resolve(const struct copy_request *copy, const struct object_info *source,
		 struct byte_range *out, struct s3_error *error)
{
	int ret = copy_check_source(&copy->conditions, source, error);

	if (ret)
		return ret;
	*out = copy->range.partial ? copy->range : (struct byte_range){ .len = source->size };
	if (out->first > source->size || out->len > source->size - out->first)
		return s3_error_set(error, S3_ERR_INVALID_ARGUMENT,
				    "the range is not inside the source's %" PRIu64 " bytes",
				    source->size);
	return copy_is_onto_itself(copy) ? 0 : copy_check_size(out->len, error);
}

bool copy_is_onto_itself(const struct copy_request *copy)
{
	return !copy->put.upload_id && strcmp(copy->put.name.bucket, copy->source.bucket) == 0 &&
	       strcmp(copy->put.name.key, copy->source.key) == 0;
}

/* The storage class always comes from the request, even if the other headers are inherited. */
void copy_choose_headers(const struct copy_request *copy, const struct fields *inherited,
			 struct fields *out)
{
	const struct fields *from = copy->keep_headers ? inherited : copy->put.headers;
	const char *storage_class = fields_get(copy->put.headers, STORAGE_CLASS_HEADER);

	for (size_t i = 0; i < from->count; i++)
		if (strcmp(from->items[i].name, STORAGE_CLASS_HEADER) != 0)
			fields_add(out, from->items[i].name, from->items[i].value);
	if (storage_class)
		fields_add(out, STORAGE_CLASS_HEADER, storage_class);
}
