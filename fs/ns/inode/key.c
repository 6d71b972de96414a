#include "key.h"

#include <stdio.h>
#include <string.h>

#include "ns_state.h"

void inode_key_locked(const struct inode *inode, struct ns_key *out)
{
	size_t end = 0, room = sizeof(out->text) - 1;

	for (const struct inode *each = inode; each->parent; each = each->parent)
		end += strlen(each->name) + !each->file;
	out->text[MIN(end, room)] = '\0';
	for (; inode->parent; inode = inode->parent) {
		size_t len = strlen(inode->name);

		if (!inode->file && --end < room)
			out->text[end] = '/';
		end -= len;
		if (end < room)
			memcpy(out->text + end, inode->name, MIN(len, room - end));
	}
}

char *ns_path(struct ns *ns, struct inode *inode, const char *name)
{
	struct ns_key key;
	char *path;

	LOCK(&ns->lock);
	inode_key_locked(inode, &key);
	UNLOCK(&ns->lock);
	return asprintf(&path, "%s%.*s", key.text, NAME_MAX, name ?: "") < 0 ? NULL : path;
}

int key_join(const struct ns *ns, const struct ns_key *dir, const char *name, const char *suffix,
	     struct ns_key *out)
{
	size_t len = snprintf(out->text, sizeof(out->text), "%s%s%s", dir->text, name, suffix);

	if (strlen(name) > NAME_MAX || len > ns->config.store->key_max)
		return -ENAMETOOLONG;
	return utf8_valid(name) ? 0 : -EILSEQ;
}
