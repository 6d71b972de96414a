#include "backend/preconditions.h"

#include <string.h>

#include "base/clock.h"

/* Whether @etag matches @list, which is "*" or comma-separated ETags, with or without quotes. */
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

/* Check If-Match or, only if that is absent, If-Unmodified-Since. */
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
