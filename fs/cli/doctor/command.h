/* command.h: "s3rdmafs doctor", which tests everything that a mount would need. */
#pragma once

#include "cli/command.h"

extern const struct command doctor_command;
