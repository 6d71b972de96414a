/* usage_error.h: adding to an error about the arguments a hint to see that command's --help. */
#pragma once

#include "base/err.h"

/* Append "see s3rdmafs COMMAND --help" to @err. @command is NULL for mounting. */
void usage_error_add_hint(struct err *err, const char *command);
