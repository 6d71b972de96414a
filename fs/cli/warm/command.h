/* command.h: "s3rdmafs warm", which fetches files into a mount's disk cache. */
#pragma once

#include "cli/command.h"

extern const struct command warm_command;
