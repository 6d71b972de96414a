/* command.h: "s3rdmafs warm". */
#pragma once

/* Takes the arguments after those two words, and reports its own errors. Return: an exit status. */
int warm_command(int argc, char *const *argv);
