/* The table of the fabrics that use tokens, with stubs for those that this build leaves out. */
#include <string.h>

#include "config.h"
#include "dc.h"
#include "rc.h"
#include "transport/ports.h"
#include "ucx.h"

#if !HAVE_DC || !HAVE_RC || !HAVE_UCX
static int open_missing(const struct fabric_config *config, struct fabric **out, struct err *err)
{
	return err_set(err, -ENODEV, "this build leaves it out");
}
#endif
#if !HAVE_DC && !HAVE_RC
int fabric_list_ports(const struct fabric_config *config, struct fabric_port **out, size_t *count,
		      struct err *err)
{
	return err_set(err, -ENODEV, "this build leaves out libibverbs");
}
#endif
#if !HAVE_DC
const struct fabric_ops dc_fabric_ops = { .name = "dc", .open = open_missing };
#endif
#if !HAVE_RC
const struct fabric_ops rc_fabric_ops = { .name = "rc", .open = open_missing };
#endif
#if !HAVE_UCX
const struct fabric_ops ucx_fabric_ops = { .name = "ucx", .open = open_missing };
#endif

const struct fabric_ops *const fabric_table[] = { &dc_fabric_ops, &rc_fabric_ops, &ucx_fabric_ops,
						  NULL };

const struct fabric_ops *fabric_by_name(const char *name)
{
	const struct fabric_ops *const *ops = fabric_table;

	while (*ops && strcmp((*ops)->name, name) != 0)
		ops++;
	return *ops;
}
