#include "new_attrs.h"

#include "base/log.h"
#include "mime.h"
#include "ns/lookup/revalidate.h"

#define WARNING_INTERVAL (60 * SEC)

int new_attrs_check_type(struct ns *ns, mode_t type)
{
	const char *cause = NULL;

	if (type != S_IFREG && !ns->config.attrs)
		cause = "symbolic links, FIFOs, sockets or device nodes with attrs=off";
	else if (type_is_device(type) && ns->config.hide_devices)
		cause = "device nodes on a mount that was passed as /dev/fd/N";
	if (cause && clock_rate_limit(&ns->next_type_warning, WARNING_INTERVAL))
		log_warn("cannot make %s", cause);
	return cause ? -EPERM : 0;
}

/* A set-group-id directory passes its group to new entries, and the bit too to subdirectories. */
static int inherit(const struct path_pin *dir, struct attrs *attrs)
{
	struct ns_entry parent;
	int ret = ns_peek(dir->ns, dir->inode, &parent);

	if (!ret && parent.guessed)
		ret = revalidate_attrs(dir) ?: ns_peek(dir->ns, dir->inode, &parent);
	if (!ret && (parent.attr.st_mode & S_ISGID)) {
		attrs->gid = parent.attr.st_gid;
		attrs->mode |= attrs->type == S_IFDIR ? S_ISGID : 0;
	}
	return ret;
}

int new_attrs_make(const struct path_pin *dir, const char *name, mode_t type,
		   const struct ns_creator *maker, struct fields *out)
{
	struct attrs attrs = { .known = ATTR_MODE | ATTR_UID | ATTR_GID | ATTR_MTIME,
			       .type = type,
			       .mode = maker->mode & ALLPERMS,
			       .uid = maker->uid,
			       .gid = maker->gid,
			       .device = maker->device };
	int ret = 0;

	if (type_is_device(type))
		attrs.known |= ATTR_DEVICE;
	if (type == S_IFREG)
		fields_add(out, META_TYPE, mime_type_of(dir->ns->mime, name));
	if (dir->ns->config.attrs) {
		ret = inherit(dir, &attrs);
		clock_gettime(CLOCK_REALTIME, &attrs.mtime);
		meta_write(out, &attrs);
	}
	return ret ?: fields_error(out);
}
