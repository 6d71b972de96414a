/* command.h: mounting a bucket, which is what s3rdmafs does when it is given no command. */
#pragma once

#include "cli/command.h"
#include "options/options.h"

/* This holds only the help text, and has no run function. To mount, call mount_with_arguments(). */
extern const struct command mount_command;

/* Parse the arguments and mount. @mode tells whether they come from a user or from mount(8). */
int mount_with_arguments(int argc, char *const *argv, enum options_mode mode, struct err *err);
