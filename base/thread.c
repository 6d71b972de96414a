#include "base/thread.h"

#include <signal.h>

#include "base/clock.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *arg)
{
	sigset_t blocked, saved;
	int ret;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_BLOCK, &blocked, &saved);
	ret = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (ret)
		return -ret;
	pthread_setname_np(*thread, name);
	return 0;
}

int cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline)
{
	struct timespec until = { .tv_sec = deadline / SEC, .tv_nsec = deadline % SEC };

	if (deadline == FOREVER)
		return -pthread_cond_wait(cond, lock);
	return -pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &until);
}
