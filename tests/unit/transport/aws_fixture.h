/* aws_fixture.h: a home of its own for each test, which is also its working directory. */
#pragma once

#include "transport/aws.h"

extern char bed_home[];

/* They leave no variable but HOME. */
int bed_set_up(void **state);
int bed_tear_down(void **state);

#define bed_test(test) cmocka_unit_test_setup_teardown(test, bed_set_up, bed_tear_down)

void bed_write(const char *path, const char *text); /* it can be run, too */

/* Set each "NAME=VALUE" of @variables, with blanks between, and no others but HOME. */
void bed_export(const char *variables);

/* The settings last until the next call. Return: NULL, or why there are none, or no source. */
const char *bed_find(struct aws_options options, const struct aws_settings **out);
