/*
 * critical.h: critical sections, which make the preload's work look like one system call.
 *
 * Inside a section, the thread runs no signal handler and cannot be cancelled. Both happen
 * afterwards, as they do when the kernel reads a file. So a handler that reads, forks or jumps away
 * never finds one of our locks held by its own thread.
 *
 * Threading: each thread has its own section. Sections do not nest.
 */
#pragma once

#include <stdbool.h>

void critical_enter(void);
void critical_leave(void);

/*
 * Return: whether the thread is in a section. That is so if we are called from another preloaded
 * library's wrapper of a function that we use.
 */
bool critical_is_active(void);

/*
 * Let through the signals that have no handler, so that they can kill or stop the program. Call
 * this before anything that may take long. It costs a system call for each signal, once a section.
 */
void critical_allow_fatal_signals(void);

/* Return: whether a signal will be delivered when the section ends. */
bool critical_has_pending_signal(void);
