#include "backend/object.h"

#include <ctype.h>
#include <string.h>

/*
 * These rules are looser than AWS's rules for new buckets, so that more existing directories can be
 * served as buckets.
 */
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
