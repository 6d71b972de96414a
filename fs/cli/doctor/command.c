/* The order of the checks, their dependencies, and the summary at the end. */
#include "command.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/signals.h"
#include "bucket.h"
#include "disk.h"
#include "host/daemon.h"
#include "rdma.h"
#include "round_trip.h"
#include "trial_mount.h"
#include "writes.h"

#define NEEDS(step) (1u << (step))

/*
 * The checks, in order. Choosing a fabric may change the kind of checksum that uploads carry, so
 * TRANSPORT comes before the checks that write.
 */
enum check_step {
	FUSE,
	URING,
	DISK,
	PASSTHROUGH,
	CREDENTIALS,
	ENDPOINT,
	LIST,
	CLOCK,
	PORTS,
	TRANSPORT,
	MEMORY,
	SERVERS,
	WRITE,
	CONDITIONS,
	LOCKS,
	ROUND_TRIP,
	FENCE,
	STEPS,
};

static const struct {
	const char *topic;
	bool (*check)(struct doctor *doctor);
	unsigned needs;
} steps[STEPS] = {
	[FUSE] = { "FUSE", check_fuse, 0 },
	[URING] = { "io_uring", check_uring, 0 },
	[DISK] = { "disk", check_disk, 0 },
	[PASSTHROUGH] = { "passthrough", check_passthrough, 0 },
	[CREDENTIALS] = { "credentials", check_credentials, 0 },
	[ENDPOINT] = { "endpoint", check_endpoint, 0 },
	[LIST] = { "list", check_list, NEEDS(CREDENTIALS) | NEEDS(ENDPOINT) },
	[CLOCK] = { "clock", check_clock, NEEDS(ENDPOINT) },
	[PORTS] = { "RDMA ports", check_ports, 0 },
	[TRANSPORT] = { "transport", check_transport, NEEDS(LIST) },
	[MEMORY] = { "memory", check_memory, NEEDS(TRANSPORT) },
	[SERVERS] = { "servers", check_servers, NEEDS(MEMORY) },
	[WRITE] = { "write", check_write, NEEDS(LIST) },
	[CONDITIONS] = { "conditions", check_conditions, NEEDS(WRITE) },
	[LOCKS] = { "locks", check_locks, NEEDS(CONDITIONS) },
	[ROUND_TRIP] = { "round trip", check_round_trip, NEEDS(MEMORY) | NEEDS(WRITE) },
	[FENCE] = { "fence", check_fence, NEEDS(ROUND_TRIP) },
};

static volatile sig_atomic_t interruption;

static void on_signal(int number)
{
	interruption = number;
}

/*
 * On a signal to stop, let the current check finish, so that it deletes its test objects. If the
 * same signal comes again, it ends the process at once.
 */
static void defer_signals(void)
{
	struct sigaction action = { .sa_handler = on_signal,
				    .sa_flags = SA_RESETHAND | SA_RESTART };
	sigset_t stop;

	signals_stop_set(&stop);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&stop, number) == 1)
			sigaction(number, &action, NULL);
}

static void run_steps(struct doctor *doctor)
{
	/* For each step, the topic of the failed check that prevents it from running. */
	const char *blocked_by[STEPS] = { 0 };

	for (enum check_step step = 0; step < STEPS && !interruption; step++) {
		for (enum check_step need = 0; need < step && !blocked_by[step]; need++)
			if (steps[step].needs & NEEDS(need))
				blocked_by[step] = blocked_by[need];
		doctor->report.topic = steps[step].topic;
		if (blocked_by[step])
			report_line(&doctor->report, GRADE_SKIP, "the %s check failed",
				    blocked_by[step]);
		else if (!steps[step].check(doctor))
			blocked_by[step] = steps[step].topic;
	}
}

static void print_count(unsigned count, const char *noun)
{
	if (count)
		printf(" (%u %s%s)", count, noun, count == 1 ? "" : "s");
	puts(".");
}

static int print_summary(const struct doctor *doctor)
{
	const unsigned *counts = doctor->report.counts;
	struct s3_status status;

	if (counts[GRADE_FAIL]) {
		printf("\nA mount with these options would not work");
		print_count(counts[GRADE_FAIL], "failure");
		return EXIT_FAILURE;
	}
	s3_status(doctor->mount.s3, &status);
	printf("\nA mount would work%s, by %s", doctor->writable ? "" : " for reading",
	       status.tokens.transport);
	print_count(counts[GRADE_WARN], "warning");
	return EXIT_SUCCESS;
}

static int run_checks(const struct options *options)
{
	struct options trial_options = *options;
	struct doctor doctor = { .options = options, .mount = { .options = &trial_options } };
	int status;

	/*
	 * The cache that the checks create must not use the cache_dir, where it might evict the
	 * user's data. check_disk() tests that directory separately.
	 */
	trial_options.disk.dir = NULL;
	log_init("s3rdmafs",
		 options->log_level == LOG_LEVEL_INFO ? LOG_LEVEL_WARN : options->log_level);
	daemon_prepare_descriptors();
	signal(SIGPIPE, SIG_IGN);
	defer_signals();
	run_steps(&doctor);
	status = interruption ? EXIT_FAILURE : print_summary(&doctor);
	if (doctor.mount.s3)
		s3_close(doctor.mount.s3);
	return status;
}

static int run_doctor(int argc, char *const *argv)
{
	struct options options;
	int status = EXIT_USAGE;
	struct err err;

	if (options_parse(argc, argv, OPTIONS_DOCTOR, &options, &err))
		log_error("%s", err.msg);
	else
		status = run_checks(&options);
	options_free(&options);
	if (interruption)
		raise(interruption);
	return status;
}

const struct command doctor_command = {
	.name = "doctor",
	.takes_options = true,
	.usage = USAGE_LINES("s3://BUCKET[/PREFIX] [-o OPTION,...]"),
	.summary = "test whether a mount would work, and by what transport",
	.help = "Test everything that a mount with the same options would need, from FUSE and\n"
		"the keys to RDMA, and say what to do about each problem. Unless you give -o ro,\n"
		"this writes a few test objects and deletes them. The exit status is 0 if a mount\n"
		"would work, 1 if it would not, and 2 for bad arguments.\n"
		"\n"
		"  -o OPTION,...          the options of the mount, as listed below\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs doctor s3://data -o endpoint=http://10.1.0.7:9000\n",
	.run = run_doctor,
};
