/* busy_processes.h: which programs keep a mount busy. */
#pragma once

#include <sys/types.h>

#include "base/strbuf.h"

/* List the first few that we may see, as "cp (4711), bash (17)". */
void busy_processes_describe(dev_t device, struct strbuf *out);

/* Return: whether there is such a process, whose name is then in @out. */
bool process_name(pid_t pid, char out[16]);
