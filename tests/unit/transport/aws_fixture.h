/* aws_fixture.h: a scratch home directory for each test, which is also its working directory. */
#pragma once

#include "transport/aws.h"

extern char fixture_home[];

/* Setting up clears the environment, except for HOME. */
int fixture_set_up(void **state);
int fixture_tear_down(void **state);

#define fixture_test(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Replace the file at @path atomically. The new file is executable. */
void fixture_write(const char *path, const char *text);

/* Replace the environment with HOME and @variables, a space-separated list of NAME=VALUE. */
void fixture_export(const char *variables);

/*
 * Find the settings, which last until the next call. Return: NULL on success, or the message that
 * says why there are no settings or no source of keys.
 */
const char *fixture_find(struct aws_options options, const struct aws_settings **out);
