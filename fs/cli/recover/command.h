/* command.h: "s3rdmafs recover", which deals with changes that could not be stored. */
#pragma once

#include "cli/command.h"

extern const struct command recover_command;
