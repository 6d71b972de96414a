/* command.h: "s3rdmafs doctor", which rehearses a mount and says what it finds. */
#pragma once

/*
 * Takes the arguments after "doctor", and reports its own errors.
 * Return: the exit status: 0 if a mount would work, 1 if not, and 2 for bad usage.
 */
int doctor_command(int argc, char *const *argv);
