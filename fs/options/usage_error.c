#include "usage_error.h"

#include <string.h>

void usage_error_add_hint(struct err *err, const char *command)
{
	struct err cause = *err;
	size_t len = strlen(cause.msg);
	const char *see = len && cause.msg[len - 1] == '?' ? " See" : "; see";

	err_format(err, "%s%s s3rdmafs %s%s--help", cause.msg, see, command ?: "",
		   command ? " " : "");
}
