/* command.h: "s3rdmafs umount", which unmounts once everything is stored. */
#pragma once

#include "cli/command.h"

extern const struct command umount_command;
