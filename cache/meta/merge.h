/* meta_merge.h: joining two sets of changes to one object's metadata. Pure. */
#pragma once

#include "base/fields.h"

/*
 * @ours and @theirs have both come from @base. Add their changes to @ours, but for those to a field
 * or an extended attribute that we have changed too.
 */
int meta_merge(struct fields *ours, const struct fields *base, const struct fields *theirs);
