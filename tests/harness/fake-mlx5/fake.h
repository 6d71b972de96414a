/*
 * fake.h: a fake ConnectX NIC with DC targets, loaded by LD_PRELOAD in place of libibverbs and
 * libmlx5. Tests act as the remote side through a Unix socket: see wire.c.
 *
 * It shares no RDMA code with the product, so that it is an independent check.
 * docs/contributing/testing.md describes its environment variables.
 *
 * Threading: one lock covers all state, and is held during a transfer. So, as on a real device, no
 *            byte moves once ibv_dereg_mr() or ibv_destroy_qp() has returned. The caller of any
 *            function declared here must hold the lock.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/util.h"

#pragma GCC visibility push(hidden)

#define MAX_PORTS 2
#define GID_TABLE_LEN 16

struct gid {
	union ibv_gid value;
	enum ibv_gid_type type;
	bool valid;
};

struct port {
	enum ibv_port_state state;
	uint8_t link_layer;
	uint16_t lid;
	enum ibv_mtu mtu;
	struct gid gids[GID_TABLE_LEN];
};

struct device {
	struct ibv_device ibv;
	bool mlx5;
	unsigned port_count;
	struct port ports[MAX_PORTS];
};

enum kind {
	CONTEXT,
	PD,
	CQ,
	SRQ,
	QP,
	MR,
	KIND_COUNT,
};

/* Any object that the verbs create. All that are alive are in the list @objects. */
struct verbs_object {
	union { /* first, so that a verbs handle can be cast to this struct */
		struct ibv_context context;
		struct ibv_pd pd;
		struct ibv_cq cq;
		struct ibv_srq srq;
		struct ibv_qp qp;
		struct ibv_mr mr;
	};
	enum kind kind;
	struct verbs_object *owner; /* the context that it belongs to; for a context, itself */
	/* The objects that must not be destroyed before this one. */
	struct verbs_object *uses[3];
	struct verbs_object *next;

	bool dead;	  /* for a context: its device has failed */
	unsigned unacked; /* for a QP: events that have been read but not acknowledged */
	unsigned access;  /* for a QP or an MR: the access flags */
	uint64_t iova;	  /* for an MR */

	/* The rest is for a QP. */
	uint64_t dc_key;
	uint8_t port_num, gid_index;
	union ibv_gid gid;
};

/* An RDMA read or write as it arrives from the network: the target and the memory it names. */
struct remote_access {
	union ibv_gid gid;
	uint64_t lid, dct, dc_key, rkey, address, length;
};

/* objects.c */
extern struct verbs_object *objects;
extern const char *const kind_names[KIND_COUNT];

#define LIVE_FOREACH(each, wanted)                                                                 \
	for (struct verbs_object * (each) = objects; (each); (each) = (each)->next)                \
		if ((each)->kind == (wanted))

/* Holds the lock to the end of the scope. Unlocking keeps errno. */
#define LOCKED() __attribute__((cleanup(fake_unlock), unused)) const int locked = fake_lock()
int fake_lock(void);
void fake_unlock(const int *unused);

/*
 * Report a misuse of the verbs, which fails the test. Return: EINVAL, which is also put in errno.
 */
int violation(const char *format, ...) PRINTF_LIKE(1, 2);
void *fail_with(int code);
/* Return: the object, if @handle is a live one of this kind. Otherwise NULL, after a violation. */
struct verbs_object *object_find(const void *handle, enum kind kind);
/* @owner is NULL to create a context. Return: NULL, with errno set, if the device has failed. */
struct verbs_object *object_create(enum kind kind, struct verbs_object *owner);
/* Return: 0, or a positive errno after a violation. */
int object_destroy(const void *handle, enum kind kind);

/* ports.c */
struct device *device_at(unsigned index); /* NULL past the last */
struct device *device_named(const char *name);
struct device *device_of(const struct verbs_object *object);
struct port *port_of(const struct verbs_object *object, unsigned number); /* or NULL */
bool port_change(const char *description);

/* events.c */
void event_for_port(const struct device *device, unsigned number, enum ibv_event_type type);
void event_for_targets(const struct device *device, enum ibv_event_type type);
void event_device_fatal(const struct device *device);
void events_drop(const struct verbs_object *object); /* discards the unread events about @object */

/* target.c and memory.c. Return: NULL if the access is allowed, or else why it is refused. */
const char *target_check_access(const struct remote_access *remote, const struct ibv_pd **pd);
const char *memory_check_access(const struct remote_access *remote, const struct ibv_pd *pd,
				unsigned access, void **out);
uint64_t memory_locked(void);

/* wire.c */
void wire_start(void);

#pragma GCC visibility pop
