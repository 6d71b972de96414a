#include "backend/backend.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"

/* Wider than the rule for new buckets on AWS, so that more existing directories can be served. */
bool bucket_name_valid(const char *name)
{
	size_t len = strlen(name);

	if (len > 63 || !isalnum((unsigned char)name[0]))
		return false;
	for (size_t i = 1; i < len; i++)
		if (!isalnum((unsigned char)name[i]) && !strchr(".-_", name[i]))
			return false;
	return true;
}

/* It is only a label here, so any name of the usual form will do. */
bool storage_class_valid(const char *name)
{
	return *name && strlen(name) < STORAGE_CLASS_SIZE &&
	       !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}

bool header_is_safe_to_send(const struct field *header)
{
	for (const char *p = header->name; *p; p++)
		if (!isgraph((unsigned char)*p))
			return false;
	return *header->name && !strpbrk(header->value, "\r\n");
}

bool list_page_add(struct list_page *listing, const struct list_entry *entry)
{
	if (!listing->remaining) {
		listing->truncated = true;
		return false;
	}
	listing->remaining--;
	listing->add(listing, entry);
	return true;
}

/* @list is "*", or ETags between commas, with or without quotes. */
static bool etag_listed(const char *list, const char *etag)
{
	static const char separators[] = "\", \t";

	if (strcmp(list, "*") == 0)
		return true;
	while (*list) {
		size_t len = strcspn(list, separators);

		if (len == strlen(etag) && memcmp(list, etag, len) == 0)
			return true;
		list += len + strspn(list + len, separators);
	}
	return false;
}

static bool has_date(const char *header, time_t *date)
{
	return header && date_parse(DATE_HTTP, header, date) == 0;
}

static int check_match(const struct conditional_headers *conditions, const struct object_info *info,
		       struct s3_error *error)
{
	time_t date;

	if (conditions->match && !etag_listed(conditions->match, info->etag))
		return s3_error_set(error, S3_ERR_PRECONDITION,
				    "If-Match: the object has another ETag");
	if (!conditions->match && has_date(conditions->unmodified_since, &date) &&
	    info->mtime > date)
		return s3_error_set(error, S3_ERR_PRECONDITION,
				    "If-Unmodified-Since: the object is newer");
	return 0;
}

int preconditions_check_read(const struct conditional_headers *conditions,
			     const struct object_info *info, struct s3_error *error)
{
	int ret = check_match(conditions, info, error);
	bool unchanged;
	time_t date;

	if (ret)
		return ret;
	if (conditions->none_match)
		unchanged = etag_listed(conditions->none_match, info->etag);
	else
		unchanged = has_date(conditions->modified_since, &date) && info->mtime <= date;
	return unchanged ? s3_error_set(error, S3_ERR_NOT_MODIFIED, "the object has not changed")
			 : 0;
}

int preconditions_check_write(const struct conditional_headers *conditions,
			      const struct object_info *current, struct s3_error *error)
{
	if (!current && conditions->match)
		return s3_error_set(error, S3_ERR_NO_SUCH_KEY, "If-Match: there is no such key");
	if (!current)
		return 0;
	if (conditions->none_match && etag_listed(conditions->none_match, current->etag))
		return s3_error_set(error, S3_ERR_PRECONDITION, "If-None-Match: the object exists");
	return check_match(conditions, current, error);
}

int copy_resolve(const struct copy_request *copy, const struct object_info *source,
		 struct byte_range *out, struct s3_error *error)
{
	/* What is a 304 to a read is a 412 here. */
	if (preconditions_check_read(&copy->conditions, source, error))
		return s3_error_set(error, S3_ERR_PRECONDITION,
				    "a condition on the source does not hold");
	*out = copy->range.partial ? copy->range : (struct byte_range){ .len = source->size };
	if (out->first > source->size || out->len > source->size - out->first)
		return s3_error_set(error, S3_ERR_INVALID_ARGUMENT,
				    "the range is not inside the source's %" PRIu64 " bytes",
				    source->size);
	if (out->len > PUT_SIZE_MAX)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST, "one copy takes at most 5 GiB");
	return 0;
}

bool copy_is_onto_itself(const struct copy_request *copy)
{
	return !copy->put.upload_id && strcmp(copy->put.name.bucket, copy->source.bucket) == 0 &&
	       strcmp(copy->put.name.key, copy->source.key) == 0;
}

/* A storage class is never inherited. */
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

/* "bytes=FIRST-LAST", "bytes=FIRST-" or "bytes=-COUNT", as the interval [@first, @end). */
static bool range_parse(const char *header, uint64_t size, uint64_t *first, uint64_t *end)
{
	const char *spec = header ? skip_prefix(header, "bytes=") : NULL;
	const char *dash = spec ? strchr(spec, '-') : NULL;
	uint64_t number;

	*end = size;
	if (!dash)
		return false;
	if (dash == spec) {
		if (parse_u64(dash + 1, &number))
			return false;
		*first = size - MIN(number, size);
		return true;
	}
	if (parse_digits(spec, dash - spec, 10, first))
		return false;
	if (!dash[1])
		return true;
	if (parse_u64(dash + 1, &number) || number < *first)
		return false;
	if (number < size)
		*end = number + 1;
	return true;
}

int range_resolve(const char *header, uint64_t size, struct byte_range *out, struct s3_error *error)
{
	uint64_t first, end;

	*out = (struct byte_range){ .len = size };
	if (!range_parse(header, size, &first, &end))
		return 0;
	if (first >= size)
		return s3_error_set(error, S3_ERR_INVALID_RANGE,
				    "the range is outside the object's %" PRIu64 " bytes", size);
	*out = (struct byte_range){ .first = first, .len = end - first, .partial = true };
	return 0;
}
