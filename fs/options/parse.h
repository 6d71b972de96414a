/* parse.h: parsing the comma-separated list of options that follows -o. */
#pragma once

#include "options.h"

/* Apply each option in @list, in order. @list is NULL if -o was the last argument. */
int option_apply_list(struct options *options, const char *list, struct err *err);
