/* gateway_arguments.h: the gateway's share of fuzz_options.c. Its headers clash with the mount's.
 */
#pragma once

void try_gateway_arguments(int argc, char **argv); /* the first is the program's name */
