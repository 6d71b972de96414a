/*
 * Extended attributes in the "user." namespace.
 *
 * They are stored as s3fs stores them: packed into one metadata field, as a percent-encoded JSON
 * object of base64 values. Each other field of user metadata is shown as an attribute too, since
 * that is how rclone and GeeseFS store theirs.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/parse.h"
#include "cache/xattrs.h"
#include "ns/inode/ns_state.h"
#include "ns/lookup/getattr.h"
#include "setattr.h"

#define USER_NAMESPACE "user."

struct xattr_change {
	const char *name;
	const void *value;
	size_t len;
	int flags;
};

/* Return: the name of @field as an attribute, without "user."; or NULL if it is not shown. */
static const char *shown_name(const struct field *field)
{
	if (strcmp(field->name, META_XATTRS) == 0 || meta_is_bookkeeping(field))
		return NULL;
	return skip_prefix(field->name, STORE_USER_META);
}

static const struct field *find_field(const struct fields *meta, const char *name)
{
	for (size_t i = 0; i < meta->count; i++) {
		const char *shown = shown_name(&meta->items[i]);

		if (shown && strcmp(shown, name + strlen(USER_NAMESPACE)) == 0)
			return &meta->items[i];
	}
	return NULL;
}

/*
 * Decode the value of a plain metadata field. GeeseFS percent-encodes "%" and unprintable bytes,
 * while rclone encodes nothing. So a "%" is decoded only where GeeseFS would have written it.
 */
static void add_plain_value(const char *text, struct strbuf *out)
{
	for (; *text; text++) {
		uint64_t code;
		bool escaped = *text == '%' && !parse_digits(text + 1, 2, 16, &code) &&
			       (code == '%' || code < ' ' || code > '~');
		char byte = escaped ? (char)code : *text;

		strbuf_add(out, &byte, 1);
		text += escaped ? 2 : 0;
	}
}

static int add_packed_value(const json_t *value, struct strbuf *out)
{
	size_t len = json_string_length(value);
	ssize_t size;
	char *bytes;

	if (!json_is_string(value))
		return -EIO;
	bytes = malloc(len + 1);
	size = bytes ? base64_decode(json_string_value(value), len, bytes, len) : -ENOMEM;
	if (size > 0)
		strbuf_add(out, bytes, size);
	free(bytes);
	return size == -EINVAL ? -EIO : MIN(size, 0);
}

static bool is_valid_name(const char *name)
{
	const char *rest = skip_prefix(name, USER_NAMESPACE);

	return rest && *rest && strlen(name) <= XATTR_NAME_MAX && utf8_valid(rest);
}

static int check_name(const struct ns *ns, const char *name)
{
	if (!skip_prefix(name, USER_NAMESPACE) || !ns->config.attrs)
		return -EOPNOTSUPP;
	return is_valid_name(name) ? 0 : -EINVAL;
}

static int add_value(const struct fields *meta, const json_t *packed, const char *name,
		     struct strbuf *out)
{
	const struct field *field = find_field(meta, name);
	const json_t *value = json_object_get(packed, name);

	if (value)
		return add_packed_value(value, out);
	if (field)
		add_plain_value(field->value, out);
	return field ? 0 : -ENODATA;
}

static void add_names(const struct fields *meta, json_t *packed, struct strbuf *out)
{
	const char *name;
	json_t *value;

	json_object_foreach(packed, name, value)
		if (is_valid_name(name))
			strbuf_add(out, name, strlen(name) + 1);
	for (size_t i = 0; i < meta->count; i++) {
		/* One byte to spare, so that a truncated name is still rejected as too long. */
		char full[XATTR_NAME_MAX + 2];

		snprintf(full, sizeof(full), USER_NAMESPACE "%s",
			 shown_name(&meta->items[i]) ?: "");
		if (is_valid_name(full) && !json_object_get(packed, full))
			strbuf_add(out, full, strlen(full) + 1);
	}
}

/* Add the value of @name to @out; or the list of all names, if @name is NULL. */
static int read_xattrs(struct ns *ns, struct inode *inode, const char *name, pid_t thread,
		       struct strbuf *out)
{
	struct fields meta = { 0 };
	struct ns_entry entry;
	int ret = ns_finish_query(ns, inode, thread, ns_getattr(ns, inode, &entry), &entry)
			  ?: attrs_get_meta(ns, inode, &meta);
	json_t *packed = ret ? NULL : xattrs_unpack(&meta);

	if (packed && name)
		ret = add_value(&meta, packed, name, out);
	else if (packed)
		add_names(&meta, packed, out);
	else
		ret = ret ?: -ENOMEM;
	json_decref(packed);
	fields_free(&meta);
	return ret ?: strbuf_error(out);
}

int ns_getxattr(struct ns *ns, struct inode *inode, const char *name, pid_t thread,
		struct strbuf *out)
{
	return check_name(ns, name) ?: read_xattrs(ns, inode, name, thread, out);
}

int ns_listxattr(struct ns *ns, struct inode *inode, pid_t thread, struct strbuf *out)
{
	/* The kernel refuses to read "user." attributes of any other type, so list none. */
	bool readable = inode->type == S_IFREG || inode->type == S_IFDIR;

	return ns->config.attrs && readable ? read_xattrs(ns, inode, NULL, thread, out) : 0;
}

static int change_packed(struct fields *meta, json_t *packed, const struct xattr_change *change)
{
	char text[BASE64_SIZE(STORE_USER_META_MAX)];
	const struct field *field = find_field(meta, change->name);
	bool exists = field || json_object_get(packed, change->name);

	if (!exists && (!change->value || (change->flags & XATTR_REPLACE)))
		return -ENODATA;
	if (exists && (change->flags & XATTR_CREATE))
		return -EEXIST;
	if (field) {
		snprintf(text, sizeof(text), "%s", field->name);
		fields_remove(meta, text);
	}
	if (!change->value) {
		json_object_del(packed, change->name);
		return xattrs_pack(meta, packed);
	}
	if (change->len > STORE_USER_META_MAX)
		return -ENOSPC;
	base64_encode(change->value, change->len, text);
	if (json_object_set_new(packed, change->name, json_string(text)) ||
	    xattrs_pack(meta, packed))
		return -ENOMEM;
	return meta_leaves_room(meta) ? 0 : -ENOSPC;
}

static int change_xattr(struct fields *meta, const void *change)
{
	json_t *packed = xattrs_unpack(meta);
	int ret = packed ? change_packed(meta, packed, change) : -ENOMEM;

	json_decref(packed);
	return ret;
}

int ns_setxattr(struct ns *ns, struct inode *inode, const char *name, const void *value, size_t len,
		int flags)
{
	struct xattr_change change = { name, value, len, flags };

	return check_name(ns, name)
		       ?: attrs_edit(ns, inode, (struct meta_edit){ change_xattr, &change });
}
