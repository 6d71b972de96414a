/* command.h: "s3rdmafs recover". */
#pragma once

/* Takes the arguments after those two words, and reports its own errors. Return: an exit status. */
int recover_command(int argc, char *const *argv);
