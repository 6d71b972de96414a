/* list.h: printing the kept changes (files that could not be stored), as text or as JSON. */
#pragma once

#include "source.h"

/* The oldest change comes first. */
int recover_list(const struct kept_source *source, bool as_json, struct err *err);
