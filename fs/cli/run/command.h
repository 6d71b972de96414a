/* command.h: "s3rdmafs run", which runs a program with the direct path preloaded. */
#pragma once

#include "cli/command.h"

extern const struct command run_command;
