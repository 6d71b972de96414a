#include "base/signals.h"

#include <stddef.h>

#include "base/util.h"

static struct sigaction inherited_hangup;

static void note_hangup(void)
{
	sigaction(SIGHUP, NULL, &inherited_hangup);
}

/* Save the action before UCX changes it. Only .preinit_array runs before library constructors. */
static void (*preinit)(void) __attribute__((section(".preinit_array"), used)) = note_hangup;

void signals_init(void)
{
	sigaction(SIGHUP, &inherited_hangup, NULL);
}

void signals_stop_set(sigset_t *set)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
	struct sigaction action;

	sigemptyset(set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!sigaction(numbers[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(set, numbers[i]);
}
