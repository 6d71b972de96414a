#include "merge.h"

#include <string.h>

#include "ancestry.h"
#include "cache/meta.h"
#include "cache/xattrs.h"

static bool same_field(const struct fields *a, const struct fields *b, const char *name)
{
	const char *left = fields_get(a, name), *right = fields_get(b, name);

	return left && right ? strcmp(left, right) == 0 : left == right;
}

static bool same_xattr(json_t *a, json_t *b, const char *name)
{
	json_t *left = json_object_get(a, name), *right = json_object_get(b, name);

	return left == right || json_equal(left, right);
}

static int merge_packed(json_t *ours, json_t *base, json_t *theirs)
{
	const char *name;
	json_t *value;

	json_object_foreach(base, name, value) {
		if (!json_object_get(theirs, name) && same_xattr(ours, base, name))
			json_object_del(ours, name);
	}
	json_object_foreach(theirs, name, value) {
		if (same_xattr(ours, base, name) && json_object_set(ours, name, value))
			return -ENOMEM;
	}
	return 0;
}

static int merge_xattrs(struct fields *ours, const struct fields *base, const struct fields *theirs)
{
	json_t *packed[] = { xattrs_unpack(ours), xattrs_unpack(base), xattrs_unpack(theirs) };
	int ret = packed[0] && packed[1] && packed[2] ? 0 : -ENOMEM;

	if (!ret)
		ret = merge_packed(packed[0], packed[1], packed[2]) ?: xattrs_pack(ours, packed[0]);
	for (size_t i = 0; i < ARRAY_SIZE(packed); i++)
		json_decref(packed[i]);
	return ret;
}

static void merge_field(struct fields *ours, const struct fields *base, const struct fields *theirs,
			const char *name)
{
	const char *value = fields_get(theirs, name);

	if (same_field(theirs, base, name) || !same_field(ours, base, name) ||
	    strcmp(name, META_WRITE_ID) == 0)
		return;
	if (value)
		fields_set(ours, name, value);
	else
		fields_remove(ours, name);
}

int meta_merge(struct fields *ours, const struct fields *base, const struct fields *theirs)
{
	bool both = !same_field(ours, base, META_XATTRS) && !same_field(theirs, base, META_XATTRS);

	for (size_t i = 0; i < base->count; i++)
		merge_field(ours, base, theirs, base->items[i].name);
	for (size_t i = 0; i < theirs->count; i++)
		merge_field(ours, base, theirs, theirs->items[i].name);
	return (both ? merge_xattrs(ours, base, theirs) : 0) ?: fields_error(ours);
}

int meta_merge_remote(struct fields *ours, const struct fields *base, const struct fields *theirs,
		      bool new_bytes)
{
	struct fields old = { 0 }, new = { 0 };
	int ret = fields_copy(&old, base) ?: fields_copy(&new, theirs);

	if (new_bytes) {
		meta_contents_changed(&old);
		meta_contents_changed(&new);
	}
	ret = ret ?: fields_error(&old) ?: fields_error(&new) ?: meta_merge(ours, &old, &new);
	ancestry_make_room(ours);
	fields_free(&old);
	fields_free(&new);
	return ret;
}
