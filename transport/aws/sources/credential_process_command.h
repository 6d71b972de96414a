/* credential_process_command.h: parses the command line in a credential_process setting. */
#pragma once

#include "aws/config/lookup.h"

/*
 * Split @command into @source->words, and put the absolute path of its program in @source->path.
 * A failure is recorded in @lookup.
 */
void aws_parse_command(struct aws_lookup *lookup, struct aws_value command,
		       struct aws_source *source);
