/* command.h: "s3rdmafs refresh", which makes a mount forget what it knows about a tree. */
#pragma once

#include "cli/command.h"

extern const struct command refresh_command;
