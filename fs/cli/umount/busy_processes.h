/* busy_processes.h: finding the processes that keep a mount busy. */
#pragma once

#include <sys/types.h>

#include "base/strbuf.h"

/*
 * Append the first few processes that use @device to @out, as in "cp (4711), bash (17)". Only those
 * that /proc lets us inspect are found.
 */
void busy_processes_describe(dev_t device, struct strbuf *out);
