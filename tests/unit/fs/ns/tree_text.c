#include "tree_text.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"

#define NO_MARKER "/ 755;"
#define LARGE "large" /* stands for the contents of a file that is too large to be a link */
#define LARGE_SIZE (2 * PATH_MAX)

static char large[LARGE_SIZE];

/* The lookups that the kernel would hold. */
static struct inode *held[64];
static size_t held_count;

void add(struct tree_text *tree, const char *fmt, ...)
{
	size_t len = strlen(tree->text);
	va_list args;

	va_start(args, fmt);
	len += vsnprintf(tree->text + len, sizeof(tree->text) - len, fmt, args);
	va_end(args);
	assert_true(len < sizeof(tree->text));
}

int hold(int result, const struct ns_entry *entry)
{
	assert_true(held_count < ARRAY_SIZE(held));
	if (!result)
		held[held_count++] = entry->inode;
	return result;
}

void forget_from(struct ns *mount, size_t first)
{
	while (held_count > first)
		ns_forget(mount, held[--held_count], 1);
}

static int describe_contents(struct ns *mount, struct inode *inode, off_t size,
			     struct tree_text *tree)
{
	char bytes[LARGE_SIZE + 1] = "", *end = bytes;
	struct file_view view;
	struct ns_file *open;
	int ret = ns_open(mount, inode, O_RDONLY, &open);

	if (ret)
		return ret;
	ret = file_read(open->handle, 0, LARGE_SIZE, &view);
	for (unsigned i = 0; i < view.count; i++)
		end = mempcpy(end, view.pieces[i].iov_base, view.pieces[i].iov_len);
	file_view_release(&view);
	assert_int_equal(ns_close(mount, open), 0);
	assert_true(ret || end - bytes == size);
	if (*bytes)
		add(tree, " %s", memcmp(bytes, large, LARGE_SIZE) == 0 ? LARGE : bytes);
	return ret;
}

static int describe_xattrs(struct ns *mount, struct inode *inode, struct tree_text *tree)
{
	struct strbuf names = { 0 };
	int ret = ns_listxattr(mount, inode, 0, &names);

	for (size_t at = 0; !ret && at < names.len; at += strlen(names.data + at) + 1) {
		struct strbuf value = { 0 };

		ret = ns_getxattr(mount, inode, names.data + at, 0, &value);
		add(tree, " %s=%s", names.data + at + strlen("user."), strbuf_str(&value));
		strbuf_free(&value);
	}
	strbuf_free(&names);
	return ret;
}

int describe(struct ns *mount, struct inode *dir, const char *dir_path, const char *name,
	     struct tree_text *tree)
{
	char path[2 * NAME_MAX], target[PATH_MAX];
	struct ns_entry entry;
	int ret = hold(ns_lookup(mount, dir, name, 0, &entry), &entry)
			  ?: ns_getattr(mount, entry.inode, &entry);

	if (ret)
		return ret;
	snprintf(path, sizeof(path), "%s%s%s", dir_path, name,
		 S_ISDIR(entry.attr.st_mode) ? "/" : "");
	add(tree, "%s %o", path, entry.attr.st_mode & ALLPERMS);
	if (S_ISREG(entry.attr.st_mode))
		ret = describe_contents(mount, entry.inode, entry.attr.st_size, tree);
	if (S_ISLNK(entry.attr.st_mode) && !(ret = ns_readlink(mount, entry.inode, target)))
		add(tree, " %s", target);
	ret = ret ?: describe_xattrs(mount, entry.inode, tree);
	add(tree, ";");
	return ret || !S_ISDIR(entry.attr.st_mode) ? ret
						   : describe_dir(mount, entry.inode, path, tree);
}

int list(struct ns *mount, struct inode *dir, struct tree_text *names)
{
	struct ns_dirent entry;
	struct ns_dir *handle;
	int ret = ns_opendir(mount, dir, 0, &handle);

	if (ret)
		return ret;
	for (uint64_t position = 0; !ret;) {
		ret = ns_readdir(mount, handle, &position, true, &entry);
		if (ret != -ENOENT && nth_check(ret))
			ret = ns_readdir(mount, handle, &position, true, &entry);
		if (!ret && *entry.name != '.')
			add(names, "%s;", entry.name);
	}
	ns_closedir(mount, handle);
	return ret == -ENOENT ? 0 : ret;
}

int describe_dir(struct ns *mount, struct inode *dir, const char *path, struct tree_text *tree)
{
	struct tree_text names = { "" };
	int ret = list(mount, dir, &names);

	for (char *rest = names.text; *rest && !ret;)
		ret = describe(mount, dir, path, strsep(&rest, ";"), tree);
	return ret;
}

/* Whether @tree has the first entry of the text @entry. */
static bool has_entry(const char *tree, const char *entry)
{
	for (; tree && *tree; tree = strchr(tree, ';') + 1)
		if (strncmp(tree, entry, strcspn(entry, ";") + 1) == 0)
			return true;
	return false;
}

bool lies_within(const char *tree, const char *one, const char *other, const char *third)
{
	for (; *tree; tree = strchr(tree, ';') + 1) {
		bool implied = skip_prefix(strchr(tree, ' ') - 1, NO_MARKER) && nth_injected();

		if (!implied && !has_entry(one, tree) && !has_entry(other, tree) &&
		    !has_entry(third, tree))
			return false;
	}
	return true;
}

bool includes(const char *tree, const char *part)
{
	return lies_within(part, tree, NULL, NULL);
}

void expect_tree(const char *found, const char *expected)
{
	if (!includes(found, expected) || !includes(expected, found))
		fail_msg("the tree is \"%s\", and not \"%s\"", found, expected);
}

struct tree_text tree_on(struct ns *mount)
{
	struct tree_text tree = { "" };
	size_t first = held_count;

	assert_int_equal(describe_dir(mount, ns_root(mount), "", &tree), 0);
	forget_from(mount, first);
	return tree;
}

/* Store one object as another tool would: the target of a link is only in its contents. */
static void store_entry_text(char *entry)
{
	const char *key = strsep(&entry, " "), *mode = strsep(&entry, " ");
	bool is_dir = key[strlen(key) - 1] == '/';
	const char *data = is_dir || !entry ? "" : strsep(&entry, " ");
	struct strbuf xattrs = { 0 };
	struct fields *meta;

	if (is_dir && strcmp(mode, "755") == 0)
		return;
	meta = strcmp(data, LARGE) == 0 ? &memstore_put(&bucket, key, large, LARGE_SIZE)->meta
					: &memstore_put(&bucket, key, data, strlen(data))->meta;
	fields_addf(meta, STORE_USER_META "mode", "0%s%s", strcmp(mode, "777") == 0 ? "120" : "",
		    mode);
	while (entry) {
		const char *name = strsep(&entry, "="), *value = strsep(&entry, " ");
		char text[NAME_MAX];

		base64_encode(value, strlen(value), text);
		strbuf_printf(&xattrs, "%c\"user.%s\":\"%s\"", xattrs.len ? ',' : '{', name, text);
	}
	if (xattrs.len)
		fields_addf(meta, STORE_USER_META "xattr", "%s}", xattrs.data);
	strbuf_free(&xattrs);
}

void store_tree(const char *text)
{
	struct tree_text tree = { "" };

	memset(large, 'L', sizeof(large));
	add(&tree, "%s", text);
	for (char *rest = tree.text; *rest;)
		store_entry_text(strsep(&rest, ";"));
}
