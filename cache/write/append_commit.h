/*
 * append_commit.h: committing a dirty file that only appends to its base. If another client has
 * written the key first, the appended bytes are added to the end of that client's version.
 */
#pragma once

#include "commit_doubt.h"

/*
 * Like dirty_file_commit_or_doubt(), for a target whose intent is WRITE_APPEND. On success the
 * stored metadata is in @dirty->upload. *@displaced says whether the stored version has other bytes
 * than @dirty, which means that it has those of other clients too.
 *
 * With @has_lost, the key is known not to hold the base any more, so no attempt is made on that.
 */
int append_commit(struct dirty_file *dirty, struct commit_doubt *doubt, bool has_lost,
		  struct version **out, bool *displaced);
