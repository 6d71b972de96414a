/* command.h: "s3rdmafs top", which shows the busiest processes and paths of a mount. */
#pragma once

#include "cli/command.h"

extern const struct command top_command;
