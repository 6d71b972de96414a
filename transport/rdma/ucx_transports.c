#include "transport/ucx_transports.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

int ucx_transports_parse(const char *text, struct ucx_transports *out)
{
	struct ucx_transports list = { 0 };
	size_t size = strlen(text) + 1;

	if (size > sizeof(list.names))
		return -EINVAL;
	memcpy(list.names, text, size);
	for (char *name = list.names;; name++) {
		size_t len = strspn(name, NAME_CHARACTERS);

		if (!len || (len == strlen("all") && strncmp(name, "all", len) == 0))
			return -EINVAL;
		name += len;
		if (!*name)
			break;
		if (*name != '+' && *name != ',')
			return -EINVAL;
		*name = ',';
	}
	*out = list;
	return 0;
}

/* UCX has three other names for its shared memory transports as a group. */
bool ucx_transports_have_sysv(const struct ucx_transports *transports)
{
	char list[sizeof(transports->names) + 2];

	snprintf(list, sizeof(list), ",%s,", *transports->names ? transports->names : "sysv");
	return strstr(list, ",sysv,") || strstr(list, ",sm,") || strstr(list, ",shm,") ||
	       strstr(list, ",mm,");
}
