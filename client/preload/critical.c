#include "critical.h"

#include <pthread.h>
#include <signal.h>

#include "base/util.h"

/* With any other model, a thread's first access may call malloc(). */
static __thread __attribute__((tls_model("initial-exec"))) struct {
	bool active, allows_fatal;
	int cancel_state;
	sigset_t program_mask;
} section;

void critical_enter(void)
{
	/* The kernel kills a thread that causes one of these while it is blocked. */
	static const int faults[] = { SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
	sigset_t blocked;

	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, &section.program_mask);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &section.cancel_state);
	section.active = true;
	section.allows_fatal = false;
}

void critical_leave(void)
{
	section.active = false;
	pthread_setcancelstate(section.cancel_state, NULL);
	pthread_sigmask(SIG_SETMASK, &section.program_mask, NULL);
}

bool critical_is_active(void)
{
	return section.active;
}

static bool program_accepts(int number)
{
	return sigismember(&section.program_mask, number) == 0;
}

void critical_allow_fatal_signals(void)
{
	struct sigaction action;
	sigset_t unhandled;

	if (section.allows_fatal)
		return;
	section.allows_fatal = true;
	sigemptyset(&unhandled);
	for (int number = 1; number < NSIG; number++)
		if (program_accepts(number) && sigaction(number, NULL, &action) == 0 &&
		    (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN))
			sigaddset(&unhandled, number);
	pthread_sigmask(SIG_UNBLOCK, &unhandled, NULL);
}

bool critical_has_pending_signal(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&pending, number) == 1 && program_accepts(number))
			return true;
	return false;
}
