/* command.h: "s3rdmafs status", given the arguments after those two words. */
#pragma once

#include "base/err.h"

int status_command(int argc, char *const *argv, struct err *err);
