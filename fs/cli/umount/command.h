/* command.h: "s3rdmafs umount", given the arguments after those two words. */
#pragma once

#include "base/err.h"

int umount_command(int argc, char *const *argv, struct err *err);
