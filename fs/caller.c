#include "caller.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/text.h"

#define BIT_OF(number) ((uint64_t)1 << ((number)-1))

/* By default, these are ignored or only stop a program. */
#define HARMLESS                                                                                   \
	(BIT_OF(SIGCHLD) | BIT_OF(SIGCONT) | BIT_OF(SIGURG) | BIT_OF(SIGWINCH) | BIT_OF(SIGSTOP) | \
	 BIT_OF(SIGTSTP) | BIT_OF(SIGTTIN) | BIT_OF(SIGTTOU))

enum {
	EXIT_CODE_FIELD = 52, /* of stat, as proc(5) counts */
	NAME_FIELD = 2
};

struct status {
	uint64_t own, shared; /* the pending signals */
	uint64_t blocked, ignored, caught;
	uint64_t tracer;
	uint64_t descriptors; /* the size of its table, which is 0 once it is exiting */
};

static FILE *open_proc(pid_t thread, const char *name)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", thread, name);
	return fopen(path, "re");
}

static bool read_status(pid_t thread, struct status *out)
{
	const struct {
		const char *label;
		uint64_t *value;
	} fields[] = {
		{ "SigPnd:", &out->own },	{ "ShdPnd:", &out->shared },
		{ "SigBlk:", &out->blocked },	{ "SigIgn:", &out->ignored },
		{ "SigCgt:", &out->caught },	{ "FDSize:", &out->descriptors },
		{ "TracerPid:", &out->tracer },
	};
	FILE *file = open_proc(thread, "status");
	size_t found = 0, room = 0;
	char *line = NULL;

	if (!file)
		return false;
	while (getline(&line, &room, file) > 0) {
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
			const char *value = skip_prefix(line, fields[i].label);

			if (value)
				*fields[i].value = strtoull(value, NULL, 16);
			found += value != NULL;
		}
	}
	free(line);
	fclose(file);
	return found == ARRAY_SIZE(fields);
}

/* Only for a thread that is exiting: this file blocks while one closes its files for an exec. */
static bool exits_by_signal(pid_t thread)
{
	FILE *file = open_proc(thread, "stat");
	char text[2048];
	const char *field;

	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	field = strrchr(text, ')'); /* the name may hold anything */
	for (int i = NAME_FIELD; field && i < EXIT_CODE_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field && WIFSIGNALED(strtol(field, NULL, 10));
}

enum caller_fate caller_fate(pid_t thread)
{
	struct status status;
	uint64_t fatal;

	if (!thread || !read_status(thread, &status))
		return CALLER_HIDDEN;
	fatal = ~(HARMLESS | status.blocked | status.ignored | status.caught);
	if (status.tracer) /* a debugger may swallow any other */
		fatal = BIT_OF(SIGKILL);
	if (status.shared & fatal)
		return CALLER_KILLED;
	/* An ordinary exit sends SIGKILL to the other threads, one of which may close the files. */
	if (status.descriptors ? status.own & fatal : exits_by_signal(thread))
		return CALLER_KILLED;
	return CALLER_LIVES;
}
