/* command.h: "s3rdmafs status", which shows what a running mount is doing. */
#pragma once

#include "cli/command.h"

extern const struct command status_command;
