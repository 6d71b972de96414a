/* command.h: "s3rdmafs sync". */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/* Takes the arguments after those two words, and reports its own errors. Return: an exit status. */
int sync_command(int argc, char *const *argv);

/* What it does for one path. @in_haste: give up within seconds on a store that is down. */
int sync_path(const char *path, bool in_haste, struct err *err);
