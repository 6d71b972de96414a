#include "backend/byte_range.h"

#include <inttypes.h>
#include <string.h>

#include "base/parse.h"
#include "base/text.h"
#include "base/util.h"

/* Parse "bytes=FIRST-LAST", "bytes=FIRST-" or "bytes=-COUNT" into the interval [@first, @end). */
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
