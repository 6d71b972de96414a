/*
 * gateway_arguments.h: the part of fuzz_options.c that tests the gateway's command line. It is a
 * separate file because the gateway's headers clash with the mount's.
 */
#pragma once

void try_gateway_arguments(int argc, char **argv); /* argv[0] is the program's name */
