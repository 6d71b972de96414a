#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define WATCHED_FDS 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
time_t __wrap_time(time_t *out);
void __wrap_random_bytes(void *out, size_t len);

static uint64_t random_state;
static char scratch[PATH_MAX];

time_t __wrap_time(time_t *out)
{
	if (out)
		*out = FUZZ_NOW;
	return FUZZ_NOW;
}

void __wrap_random_bytes(void *out, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		random_state = random_state * UINT64_C(6364136223846793005) + 1;
		((uint8_t *)out)[i] = random_state >> 56;
	}
}

/*
 * Report through the sanitizer. stderr is closed, to keep the parsers' own messages out of the log.
 */
void fuzz_fail(const char *file, int line, const char *condition)
{
	char text[512];

	snprintf(text, sizeof(text), "%s:%d: BROKEN: %s", file, line, condition);
	__sanitizer_report_error_summary(text);
	abort();
}

static unsigned count_open_fds(void)
{
	struct pollfd fds[WATCHED_FDS];
	unsigned count = 0;

	for (int fd = 0; fd < WATCHED_FDS; fd++)
		fds[fd] = (struct pollfd){ .fd = fd };
	require(TEMP_FAILURE_RETRY(poll(fds, WATCHED_FDS, 0)) >= 0);
	for (int fd = 0; fd < WATCHED_FDS; fd++)
		count += !(fds[fd].revents & POLLNVAL);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	unsigned fds_before = count_open_fds();

	random_state = 1;
	fuzz_one((struct input){ (const char *)data, len });
	require(count_open_fds() == fds_before);
	return 0;
}

struct input take_bytes(struct input *input, size_t most)
{
	struct input taken = { input->data, MIN(most, input->len) };

	input->data += taken.len;
	input->len -= taken.len;
	return taken;
}

struct input take_until(struct input *input, const char *separator)
{
	const char *found = memmem(input->data, input->len, separator, strlen(separator));
	struct input taken = take_bytes(input, found ? (size_t)(found - input->data) : input->len);

	take_bytes(input, strlen(separator));
	return taken;
}

char *text_of(struct input input)
{
	char *text = strndup(input.data, input.len);

	require(text);
	return text;
}

char *take_line(struct input *input)
{
	return text_of(take_until(input, "\n"));
}

void take_fields(struct input *input, struct fields *out)
{
	for (struct input taken; (taken = take_until(input, "\n")).len;) {
		char *line = text_of(taken), *value = line;
		const char *name;
		size_t len;

		name = strsep(&value, ":");
		if (value && *name) {
			value += strspn(value, " \t\r");
			for (len = strlen(value); len && strchr(" \t\r", value[len - 1]);)
				len--;
			fields_addn(out, name, strlen(name), value, len);
		}
		free(line);
	}
}

static const char *take_variable(struct input *input, const struct fields *variables)
{
	for (size_t i = 0; i < variables->count; i++) {
		struct input name = input_of(variables->items[i].name), rest = *input;

		if (same_bytes(take_bytes(&rest, name.len), name)) {
			*input = rest;
			return variables->items[i].value;
		}
	}
	return NULL;
}

void expand(struct input input, const struct fields *variables, struct strbuf *out)
{
	while (input.len) {
		size_t before = input.len;
		struct input plain = take_until(&input, "$");

		strbuf_add(out, plain.data, plain.len);
		if (plain.len < before)
			strbuf_puts(out, take_variable(&input, variables) ?: "$");
	}
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	return remove(path);
}

void remove_tree(const char *path)
{
	require(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT);
}

static void remove_scratch(void)
{
	remove_tree(scratch);
}

const char *scratch_dir(void)
{
	if (!*scratch) {
		snprintf(scratch, sizeof(scratch), "%s/s3rdmafs-fuzz.XXXXXX",
			 getenv("TMPDIR") ?: "/tmp");
		require(mkdtemp(scratch));
		atexit(remove_scratch);
	}
	return scratch;
}

void write_file(const char *path, struct input content)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	/* Truncating first would make ext4 flush the file when it is closed. */
	require(fd >= 0 && write(fd, content.data, content.len) == (ssize_t)content.len);
	require(ftruncate(fd, content.len) == 0);
	close(fd);
}
