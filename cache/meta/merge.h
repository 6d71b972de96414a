/* merge.h: a three-way merge of two clients' changes to one object's metadata. Pure. */
#pragma once

#include "base/fields.h"

/*
 * @ours and @theirs are both derived from @base. Apply to @ours whatever changed from @base to
 * @theirs. Where both have changed the same field or the same extended attribute, @ours wins.
 */
int meta_merge(struct fields *ours, const struct fields *base, const struct fields *theirs);

/*
 * The same, for the commit of a new version. With @new_bytes, ignore the changes to fields that
 * describe the old contents, such as times and digests.
 */
int meta_merge_remote(struct fields *ours, const struct fields *base, const struct fields *theirs,
		      bool new_bytes);
