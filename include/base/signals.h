/* signals.h: the signals that stop a program. One that it inherits as ignored stays ignored. */
#pragma once

#include <signal.h>

/* Call first in main(). UCX takes SIGHUP for its debugging as it loads, and this takes it back. */
void signals_init(void);

/* SIGHUP, SIGINT and SIGTERM, less those that are ignored, as under nohup. */
void signals_that_stop(sigset_t *set);
