/* mount.h: the options for the filesystem's own behaviour, and the generic options of fstab. */
#pragma once

#include "spec.h"

extern const struct option_spec mount_option_specs[];

/* Call before the command line is parsed. */
void mount_options_default(struct options *options);

/* Options that are meant for mount(8) or systemd, which we accept and ignore. Ends with NULL. */
extern const char *const ignored_options[];

/* Whether @name is in ignored_options, or starts with "x-". */
bool option_is_ignored(const char *name);
