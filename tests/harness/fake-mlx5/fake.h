/*
 * fake.h: a ConnectX NIC with DC targets, and the wire to it, for LD_PRELOAD.
 *
 * It shares no code with the product, so that it is an independent check. docs/testing.md
 * describes its variables.
 *
 * Threading: one lock covers all state, and a transfer holds it. So, as on a real device, no byte
 *            moves once ibv_dereg_mr() or ibv_destroy_qp() has returned. Every function declared
 *            here needs the lock.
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

struct verbs_object {
	union { /* first, so that the caller's pointer is ours */
		struct ibv_context context;
		struct ibv_pd pd;
		struct ibv_cq cq;
		struct ibv_srq srq;
		struct ibv_qp qp;
		struct ibv_mr mr;
	};
	enum kind kind;
	struct verbs_object *owner; /* its context; a context owns itself */
	struct verbs_object *uses[3];
	struct verbs_object *next;

	bool dead;	  /* CONTEXT: its device has failed */
	unsigned unacked; /* QP: events about it that were read */
	unsigned access;  /* QP, MR */
	uint64_t iova;	  /* MR */
	uint64_t dc_key;  /* QP, as are the rest */
	uint8_t port_num, gid_index;
	union ibv_gid gid;
};

/* What an initiator must know to reach memory. */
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

/* Report a misuse, which fails the test. Return: EINVAL, which errno is set to as well. */
int violation(const char *format, ...) PRINTF_LIKE(1, 2);
void *fail_with(int code);
/* NULL, after a violation, unless @handle is a live object of this kind. */
struct verbs_object *object_find(const void *handle, enum kind kind);
/* NULL, with errno, if the device has failed. @owner is NULL for a context. */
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
void events_drop(const struct verbs_object *object); /* those not yet read */

/* target.c and memory.c. Return: NULL, or why the access is refused. */
const char *target_check_access(const struct remote_access *remote, const struct ibv_pd **pd);
const char *memory_check_access(const struct remote_access *remote, const struct ibv_pd *pd,
				unsigned access, void **out);
uint64_t memory_locked(void);

/* wire.c */
void wire_start(void);

#pragma GCC visibility pop
