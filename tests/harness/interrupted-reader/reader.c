/*
 * Usage: interrupted-reader HOW FILE
 *
 * Reads FILE in large blocks while it is interrupted in ways that Python cannot arrange, and checks
 * each block against the original, which is standard input. Exits with 0 if all were right.
 */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	BLOCK = 1 << 20,
	INTERRUPTIONS = 12,
	TIMER_US = 700
};

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static int fd;
static const char *original;
static off_t size;
static char block[BLOCK], handler_block[BLOCK];
static sigjmp_buf restart;
static volatile sig_atomic_t interruptions;

static void fail(const char *condition)
{
	dprintf(STDERR_FILENO, "failed: %s\n", condition);
	_exit(EXIT_FAILURE);
}

static void check_block_at(char *data, off_t offset)
{
	CHECK(pread(fd, data, BLOCK, offset) == BLOCK);
	CHECK(memcmp(data, original + offset, BLOCK) == 0);
}

static void check_next_block(void)
{
	off_t offset = lseek(fd, 0, SEEK_CUR);

	CHECK(offset % BLOCK == 0);
	if (offset + BLOCK > size)
		offset = lseek(fd, 0, SEEK_SET);
	CHECK(read(fd, block, BLOCK) == BLOCK);
	CHECK(memcmp(block, original + offset, BLOCK) == 0);
}

static void await_success(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void start_timer(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = TIMER_US }, NULL);
}

static void read_in_handler(int number)
{
	check_block_at(handler_block, (off_t)(interruptions++ % 4) * BLOCK);
}

static void fork_in_handler(int number)
{
	pid_t child = fork();

	if (child == 0) {
		check_block_at(handler_block, 0);
		_exit(EXIT_SUCCESS);
	}
	await_success(child);
	interruptions++;
}

static void jump_from_handler(int number)
{
	interruptions++;
	siglongjmp(restart, 1);
}

static void read_under_signals(void (*handler)(int))
{
	static volatile sig_atomic_t started;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = handler }, NULL);
	sigsetjmp(restart, 1);
	while (interruptions < INTERRUPTIONS) {
		if (started == interruptions) {
			started++;
			start_timer();
		}
		check_next_block();
	}
}

/* pread() is the loop's only cancellation point. */
static void *read_for_ever(void *data)
{
	for (off_t offset = 0;; offset = (offset + BLOCK) % (size - size % BLOCK)) {
		check_block_at(data, offset);
		__atomic_store_n(&interruptions, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void cancel_readers(void)
{
	for (int i = 0; i < 4; i++) {
		pthread_t thread;
		void *result;

		interruptions = 0;
		CHECK(pthread_create(&thread, NULL, read_for_ever, handler_block) == 0);
		while (!__atomic_load_n(&interruptions, __ATOMIC_RELAXED))
			check_next_block();
		pthread_cancel(thread);
		CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
	}
}

/* Neither kind of child runs the fork handlers. */
static void read_in_bare_children(void)
{
	pid_t child;

	check_next_block();
	check_next_block();
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	child = vfork();
	if (child == 0) {
		check_next_block();
		_exit(EXIT_SUCCESS);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	await_success(child);
	child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (child == 0) {
		check_next_block();
		_exit(EXIT_SUCCESS);
	}
	await_success(child);
	CHECK(lseek(fd, 0, SEEK_CUR) == (off_t)4 * BLOCK);
}

static bool handler_reads;

static void *read_once(void *data)
{
	sigset_t blocked;

	CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGTERM));
	check_block_at(data, 0);
	return NULL;
}

static void await_reader_before_fork(void)
{
	pthread_t thread;

	if (!handler_reads)
		return;
	CHECK(pthread_create(&thread, NULL, read_once, block) == 0);
	CHECK(pthread_join(thread, NULL) == 0);
}

/* Register before the preload does, as a library would. Our handler then runs after any of its. */
static void register_fork_handler(void)
{
	CHECK(pthread_atfork(await_reader_before_fork, NULL, NULL) == 0);
}

__attribute__((section(".preinit_array"), used)) static void (*early)(void) = register_fork_handler;

static void fork_among_readers(void)
{
	pthread_t thread;

	handler_reads = true;
	CHECK(pthread_create(&thread, NULL, read_for_ever, handler_block) == 0);
	for (int i = 0; i < 4; i++) {
		pid_t child = fork();

		if (child == 0) {
			check_next_block();
			_exit(EXIT_SUCCESS);
		}
		await_success(child);
	}
	pthread_cancel(thread);
	CHECK(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	size = lseek(STDIN_FILENO, 0, SEEK_END);
	original = mmap(NULL, size, PROT_READ, MAP_SHARED, STDIN_FILENO, 0);
	fd = open(argv[2], O_RDONLY);
	CHECK(original != MAP_FAILED && fd >= 0);
	if (strcmp(argv[1], "read") == 0)
		read_under_signals(read_in_handler);
	else if (strcmp(argv[1], "fork") == 0)
		read_under_signals(fork_in_handler);
	else if (strcmp(argv[1], "jump") == 0)
		read_under_signals(jump_from_handler);
	else if (strcmp(argv[1], "cancel") == 0)
		cancel_readers();
	else if (strcmp(argv[1], "vfork") == 0)
		read_in_bare_children();
	else if (strcmp(argv[1], "atfork") == 0)
		fork_among_readers();
	else
		fail(argv[1]);
	lseek(fd, 0, SEEK_SET);
	for (off_t offset = 0; offset + BLOCK <= size; offset += BLOCK)
		check_next_block();
	return EXIT_SUCCESS;
}
