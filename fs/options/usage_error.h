/* usage_error.h: pointing from an error in the arguments to the right --help. */
#pragma once

#include "base/err.h"

/* Append "see s3rdmafs COMMAND --help" to @err. @command is NULL for mounting. */
void usage_error_add_hint(struct err *err, const char *command);
