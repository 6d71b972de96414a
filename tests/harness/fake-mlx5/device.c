/* device.c: the verbs that find, open and describe a device. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fake.h"

#undef ibv_query_port

static bool in_main_program(const void *code)
{
	Dl_info caller, program;

	return dladdr(code, &caller) && dladdr((void *)getauxval(AT_ENTRY), &program) &&
	       caller.dli_fbase == program.dli_fbase;
}

/*
 * Only the main program sees the fake devices. UCX and librdmacm get an empty list, because they
 * would pass a device to verbs that are not faked.
 */
struct ibv_device **ibv_get_device_list(int *num_devices)
{
	bool shown = in_main_program(__builtin_return_address(0));
	struct ibv_device **list;
	int count = 0;
	LOCKED();

	while (shown && device_at(count))
		count++;
	list = calloc(count + 1, sizeof(void *));
	for (int i = 0; list && i < count; i++)
		list[i] = &device_at(i)->ibv;
	if (num_devices)
		*num_devices = count;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
	return container_of(device, struct device, ibv)->mlx5;
}

/*
 * This is not an extended context, so the inline functions of verbs.h fall back on the library's
 * entry points, which we define.
 */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	struct verbs_object *object;
	LOCKED();

	if (fd < 0)
		return NULL;
	object = object_create(CONTEXT, NULL);
	if (!object) {
		close(fd);
		return NULL;
	}
	object->context.device = device;
	object->context.cmd_fd = -1;
	object->context.async_fd = fd;
	object->context.num_comp_vectors = 1;
	wire_start();
	return &object->context;
}

int ibv_close_device(struct ibv_context *context)
{
	int fd;
	LOCKED();

	if (!object_find(context, CONTEXT))
		return -1;
	fd = context->async_fd;
	if (object_destroy(context, CONTEXT))
		return -1;
	if (close(fd))
		violation("async_fd was closed by its user");
	return 0;
}

static int check_context(const struct ibv_context *context)
{
	const struct verbs_object *object = object_find(context, CONTEXT);

	if (!object)
		return EINVAL;
	return object->dead ? errno = EIO : 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	LOCKED();

	if (check_context(context))
		return errno;
	*device_attr = (struct ibv_device_attr){
		.fw_ver = "0.0.0",
		.max_mr_size = UINT64_MAX,
		.max_qp = 1 << 17,
		.max_cq = 1 << 24,
		.max_mr = 1 << 24,
		.max_pd = 1 << 23,
		.max_srq = 1 << 23,
		.phys_port_cnt = device_of((struct verbs_object *)context)->port_count,
	};
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	struct ibv_port_attr *attr = (struct ibv_port_attr *)port_attr;
	const struct port *port;
	LOCKED();

	if (check_context(context))
		return errno;
	port = port_of((struct verbs_object *)context, port_num);
	if (!port)
		return errno = EINVAL;
	attr->state = port->state;
	attr->max_mtu = IBV_MTU_4096;
	attr->active_mtu = port->mtu;
	attr->gid_tbl_len = GID_TABLE_LEN;
	attr->pkey_tbl_len = 1;
	attr->lid = port->lid;
	attr->link_layer = port->link_layer;
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	const struct port *port;
	LOCKED();

	if (check_context(context))
		return errno;
	port = port_of((struct verbs_object *)context, port_num);
	if (!port || gid_index >= GID_TABLE_LEN || flags || entry_size < sizeof(*entry))
		return errno = EINVAL;
	if (!port->gids[gid_index].valid)
		return errno = ENODATA;
	*entry = (struct ibv_gid_entry){
		.gid = port->gids[gid_index].value,
		.gid_index = gid_index,
		.port_num = port_num,
		.gid_type = port->gids[gid_index].type,
	};
	return 0;
}
