/*
 * signals.h: the signals that stop a program. If the parent process left one of them ignored, it
 * stays ignored.
 */
#pragma once

#include <signal.h>

/*
 * Call this first in main(). UCX installs a debugging handler for SIGHUP when its library loads,
 * and this restores the action that the process inherited.
 */
void signals_init(void);

/* Fill @set with SIGHUP, SIGINT and SIGTERM, except any that is ignored, as under nohup. */
void signals_stop_set(sigset_t *set);
