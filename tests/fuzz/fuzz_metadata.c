/*
 * Fuzzes an object's metadata: POSIX attributes, link targets and extended attributes.
 *
 * The input is the headers of a HEAD reply, an empty line, a line with the name of an extended
 * attribute, and its value. Each kind of change is applied to that metadata, and must leave
 * everything else as it was.
 */
#include "fuzz.h"

#include <limits.h>
#include <sys/xattr.h>

#include "meta/ancestry.h"
#include "ns/inode/ns_state.h"
#include "ns/lookup/getattr.h"
#include "ns/ops/setattr.h"
#include "s3/request/ops/metadata.h"

#define ALL_ATTRS                                                                                  \
	(ATTR_MODE | ATTR_UID | ATTR_GID | ATTR_MTIME | ATTR_CTIME | ATTR_ATIME | ATTR_DEVICE)
#define SEED_SIZE 16 /* of the object whose ancestry is among the seeds */

int __wrap_ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out);
int __wrap_attrs_get_meta(struct ns *ns, struct inode *inode, struct fields *out);
int __wrap_attrs_edit(struct ns *ns, struct inode *inode, struct meta_edit edit);

static const struct timespec some_time = { FUZZ_NOW, 123456789 };
static struct ns namespace = { .config.attrs = true };
static struct inode file = { .type = S_IFREG };
static struct fields stored; /* the file's metadata */

int __wrap_ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	return 0;
}

int __wrap_attrs_get_meta(struct ns *ns, struct inode *inode, struct fields *out)
{
	return fields_copy(out, &stored);
}

/* Apply the edit directly, because meta_apply() would set the ctime from the real clock. */
int __wrap_attrs_edit(struct ns *ns, struct inode *inode, struct meta_edit edit)
{
	struct fields edited = { 0 };
	int ret = fields_copy(&edited, &stored) ?: edit.apply(&edited, edit.arg);

	if (!ret)
		fields_move(&stored, &edited);
	fields_free(&edited);
	return ret;
}

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static void require_same(const struct attrs *a, const struct attrs *b, unsigned which)
{
	require((a->known & which) == (b->known & which));
	which &= a->known;
	require(!(which & ATTR_MODE) || (a->mode == b->mode && a->type == b->type));
	require(!(which & ATTR_UID) || a->uid == b->uid);
	require(!(which & ATTR_GID) || a->gid == b->gid);
	require(!(which & ATTR_MTIME) || same_time(a->mtime, b->mtime));
	require(!(which & ATTR_CTIME) || same_time(a->ctime, b->ctime));
	require(!(which & ATTR_ATIME) || same_time(a->atime, b->atime));
	require(!(which & ATTR_DEVICE) || a->device == b->device);
}

static struct attrs read_valid_attrs(const struct fields *meta, bool is_marker)
{
	char target[PATH_MAX];
	struct attrs attrs;

	meta_read(meta, is_marker, &attrs);
	require(attrs.type == S_IFDIR ||
		(!is_marker &&
		 (attrs.type == S_IFREG || attrs.type == S_IFLNK || type_is_special(attrs.type))));
	require(attrs.mode <= ALLPERMS && attrs.uid != (uid_t)-1 && attrs.gid != (gid_t)-1);
	require(attrs.mtime.tv_nsec >= 0 && attrs.mtime.tv_nsec < SEC);
	require(attrs.ctime.tv_nsec >= 0 && attrs.ctime.tv_nsec < SEC);
	require(attrs.atime.tv_nsec >= 0 && attrs.atime.tv_nsec < SEC);
	if (attrs.target_len) {
		require(attrs.type == S_IFLNK && attrs.target_len < sizeof(target));
		require(meta_get_target(meta, target, sizeof(target)) == attrs.target_len);
		require(strlen(target) == attrs.target_len);
	}
	return attrs;
}

static void try_rewrite(const struct fields *meta, bool is_marker)
{
	struct attrs before = read_valid_attrs(meta, is_marker), after;
	struct fields copy = { 0 };

	fields_copy(&copy, meta);
	meta_write(&copy, &before);
	after = read_valid_attrs(&copy, is_marker);
	require_same(&before, &after, ALL_ATTRS);
	fields_free(&copy);
}

static void try_commit(const struct fields *meta)
{
	struct attrs before = read_valid_attrs(meta, false), after;
	struct fields copy = { 0 };

	fields_copy(&copy, meta);
	meta_contents_changed(&copy);
	meta_default_mtime(&copy, some_time);
	after = read_valid_attrs(&copy, false);
	require_same(&before, &after, ATTR_UID | ATTR_GID | ATTR_ATIME);
	require(after.type == (type_is_special(before.type) ? S_IFREG : before.type));
	require(!(after.mode & S_ISUID));
	require((after.mode & ACCESSPERMS) == (before.mode & ACCESSPERMS));
	require(same_time(after.mtime, some_time) && !(after.known & ATTR_CTIME));
	meta_new_write_id(&copy);
	require(store_meta_hash(&copy) != 0);
	for (size_t i = 0; i < meta->count; i++) {
		const struct field *field = &meta->items[i];
		const char *kept = fields_get(&copy, field->name);

		/* A commit rewrites the times, the mode and our bookkeeping. All else must stay. */
		if (!meta_is_bookkeeping(field) && !strstr(field->name, "time") &&
		    !strstr(field->name, "mode"))
			require(kept && same_text(kept, field->value));
	}
	fields_free(&copy);
}

/* Whatever the record says, an append to this version must descend from it, if there is room. */
static void try_append(const struct fields *meta)
{
	struct ancestry base, written, read;
	struct fields copy = { 0 };
	size_t bare_size;

	ancestry_read(meta, SEED_SIZE, "base", &base);
	require(base.count >= 1 && base.count <= ANCESTRY_MAX);
	written = base;
	ancestry_add(&written, (struct ancestor){ base.items[0].writer == 1 ? 2 : 1, 1, 0 });
	fields_copy(&copy, meta);
	meta_new_write_id(&copy);
	bare_size = meta_user_size(&copy);
	ancestry_write(&copy, SEED_SIZE + 1, &written);
	require(meta_user_size(&copy) <= MAX(bare_size, STORE_USER_META_MAX));
	ancestry_read(&copy, SEED_SIZE + 1, "appended", &read);
	require(ancestry_includes(&read, base.items[0]) == (read.count > 1));
	require(read.count > 1 || bare_size > STORE_USER_META_MAX - 128);
	ancestry_read(&copy, SEED_SIZE + 2, "foreign", &read);
	require(read.count == 1 && !ancestry_includes(&read, base.items[0]));
	fields_free(&copy);
}

static void try_target(const char *target)
{
	struct fields meta = { 0 };
	char read[PATH_MAX];

	meta_set_target(&meta, target);
	if (meta_get_target(&meta, read, sizeof(read)))
		require(same_text(read, target));
	else
		require(!*target || !meta.count);
	fields_free(&meta);
}

/* Append the name and value of each extended attribute but @except. */
static void show_xattrs(const char *except, struct fields *out)
{
	struct strbuf names = { 0 };

	require(ns_listxattr(&namespace, &file, 0, &names) == 0);
	for (size_t at = 0; at < names.len; at += strlen(names.data + at) + 1) {
		const char *name = names.data + at;
		struct strbuf value = { 0 };
		int ret = ns_getxattr(&namespace, &file, name, 0, &value);
		char *text = malloc(HEX_SIZE(value.len)), key[HEX_SIZE(XATTR_NAME_MAX)];

		require(text && strlen(name) <= XATTR_NAME_MAX);
		require(ret == 0 || ret == -EIO); /* a listed name is valid and present */
		hex_encode(name, strlen(name), key);
		hex_encode(value.data, value.len, text);
		require(!fields_get(out, key));
		if (!same_text(name, except))
			fields_add(out, key, ret ? "damaged" : text);
		free(text);
		strbuf_free(&value);
	}
	strbuf_free(&names);
}

static void require_others_kept(const struct fields *before, const char *name)
{
	struct fields after = { 0 };

	show_xattrs(name, &after);
	require(fields_equal(before, &after));
	fields_free(&after);
}

static void try_xattr(const char *name, struct input value)
{
	struct fields others = { 0 };
	struct strbuf read = { 0 };

	show_xattrs(name, &others);
	if (!ns_setxattr(&namespace, &file, name, value.data, value.len, 0)) {
		require(meta_leaves_room(&stored));
		require(ns_getxattr(&namespace, &file, name, 0, &read) == 0 &&
			read.len == value.len);
		require(!memcmp(strbuf_str(&read), value.data, value.len));
		require(ns_setxattr(&namespace, &file, name, "", 0, XATTR_CREATE) == -EEXIST);
		require_others_kept(&others, name);
		require(ns_setxattr(&namespace, &file, name, NULL, 0, 0) == 0);
		require(ns_getxattr(&namespace, &file, name, 0, &read) == -ENODATA);
	}
	require_others_kept(&others, name);
	strbuf_free(&read);
	fields_free(&others);
}

void fuzz_one(struct input input)
{
	struct fields headers = { 0 };
	char *name;

	take_fields(&input, &headers);
	name = take_line(&input);
	require(s3_read_meta(&headers, &stored) == 0);
	try_rewrite(&stored, false);
	try_rewrite(&stored, true);
	try_commit(&stored);
	try_append(&stored);
	try_target(name);
	try_xattr(name, input);
	fields_free(&stored);
	fields_free(&headers);
	free(name);
}
