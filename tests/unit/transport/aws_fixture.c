#include "aws_fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "unit.h"

#define TEMPLATE "/tmp/s3rdmafs-aws-XXXXXX"

char fixture_home[sizeof(TEMPLATE)];
static struct aws_settings settings;

int fixture_set_up(void **state)
{
	memcpy(fixture_home, TEMPLATE, sizeof(TEMPLATE));
	assert_non_null(mkdtemp(fixture_home));
	fixture_export("");
	return chdir(fixture_home) | mkdir(".aws", 0700);
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *where)
{
	return remove(path);
}

int fixture_tear_down(void **state)
{
	aws_settings_free(&settings);
	return chdir("/") | nftw(fixture_home, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

void fixture_write(const char *path, const char *text)
{
	int fd = open("next", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	assert_int_equal(close(fd) | rename("next", path), 0);
}

void fixture_export(const char *variables)
{
	char copy[512], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", variables);
	clearenv();
	setenv("HOME", fixture_home, 1);
	while (rest && *rest) {
		char *value = strsep(&rest, " "), *name = strsep(&value, "=");

		setenv(name, value ?: "", 1);
	}
}

const char *fixture_find(struct aws_options options, const struct aws_settings **out)
{
	static struct err err;

	aws_settings_free(&settings);
	*out = &settings;
	if (aws_settings_find(&options, &settings, &err))
		return err.msg;
	return settings.source ? NULL : settings.no_source.msg;
}
