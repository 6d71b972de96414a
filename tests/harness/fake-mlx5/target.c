/* target.c: the DC target, the queues that it needs, and the states that it goes through. */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <string.h>
#include <unistd.h>

#include "fake.h"

#define INIT_MASK (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define RTR_MASK (IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU)
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)
#define ACK_TIMEOUT_MS 5000

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct verbs_object *owner, *cq;
	LOCKED();

	if (cqe < 1 || channel || comp_vector)
		return fail_with(violation("a CQ has no entries, or a channel or vector"));
	owner = object_find(context, CONTEXT);
	cq = owner ? object_create(CQ, owner) : NULL;
	if (!cq)
		return NULL;
	cq->cq.context = context;
	cq->cq.cq_context = cq_context;
	cq->cq.cqe = cqe;
	return &cq->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	LOCKED();

	return object_destroy(cq, CQ);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct verbs_object *domain, *srq;
	LOCKED();

	if (!srq_init_attr->attr.max_wr || !srq_init_attr->attr.max_sge)
		return fail_with(violation("an SRQ has no room"));
	domain = object_find(pd, PD);
	srq = domain ? object_create(SRQ, domain->owner) : NULL;
	if (!srq)
		return NULL;
	srq->srq.context = pd->context;
	srq->srq.srq_context = srq_init_attr->srq_context;
	srq->srq.pd = pd;
	srq->uses[0] = domain;
	return &srq->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	LOCKED();

	return object_destroy(srq, SRQ);
}

static int check_creation(const struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
			  const struct mlx5dv_qp_init_attr *dv)
{
	if (!object_find(context, CONTEXT))
		return EINVAL;
	if (!device_of((const struct verbs_object *)context)->mlx5)
		return violation("mlx5dv_create_qp on a device of another driver");
	if (attr->qp_type != IBV_QPT_DRIVER || attr->comp_mask != IBV_QP_INIT_ATTR_PD)
		return violation("a target has qp_type %d and comp_mask %#x", attr->qp_type,
				 attr->comp_mask);
	if (!dv || dv->comp_mask != MLX5DV_QP_INIT_ATTR_MASK_DC ||
	    dv->dc_init_attr.dc_type != MLX5DV_DCTYPE_DCT)
		return violation("the mlx5 attributes do not ask for just a DC target");
	if (!object_find(attr->pd, PD) || !object_find(attr->srq, SRQ) ||
	    !object_find(attr->recv_cq, CQ))
		return EINVAL;
	if (attr->send_cq != attr->recv_cq)
		return violation("a target's send and receive CQ differ");
	if (attr->pd->context != context || attr->recv_cq->context != context ||
	    attr->srq->pd != attr->pd)
		return violation("a target's PD, SRQ and CQ do not belong together");
	return 0;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
				struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
	struct verbs_object *qp;
	LOCKED();

	if (check_creation(context, qp_attr, mlx5_qp_attr))
		return NULL;
	qp = object_create(QP, (struct verbs_object *)context);
	if (!qp)
		return NULL;
	qp->qp = (struct ibv_qp){
		.context = context,
		.qp_context = qp_attr->qp_context,
		.pd = qp_attr->pd,
		.send_cq = qp_attr->send_cq,
		.recv_cq = qp_attr->recv_cq,
		.srq = qp_attr->srq,
		.state = IBV_QPS_RESET,
		.qp_type = IBV_QPT_DRIVER,
	};
	qp->uses[0] = (struct verbs_object *)qp_attr->pd;
	qp->uses[1] = (struct verbs_object *)qp_attr->srq;
	qp->uses[2] = (struct verbs_object *)qp_attr->recv_cq;
	qp->dc_key = mlx5_qp_attr->dc_init_attr.dct_access_key;
	return &qp->qp;
}

static int to_init(struct verbs_object *qp, const struct ibv_qp_attr *attr, int mask)
{
	if (mask != INIT_MASK)
		return violation("to INIT with the mask %#x", mask);
	if (attr->pkey_index || !port_of(qp, attr->port_num))
		return violation("to INIT with pkey index %u on port %u", attr->pkey_index,
				 attr->port_num);
	if ((attr->qp_access_flags & ~IBV_ACCESS_LOCAL_WRITE) != REMOTE_ACCESS)
		return violation("to INIT with the access flags %#x", attr->qp_access_flags);
	qp->port_num = attr->port_num;
	qp->qp.state = IBV_QPS_INIT;
	return 0;
}

static int check_path(const struct verbs_object *qp, const struct ibv_ah_attr *path)
{
	static const union ibv_gid zero;
	const struct gid *gids = port_of(qp, qp->port_num)->gids;
	unsigned index = path->grh.sgid_index;

	if (path->is_global != 1 || path->port_num != qp->port_num)
		return violation("to RTR with is_global %u on port %u", path->is_global,
				 path->port_num);
	if (path->grh.hop_limit < 4 || path->grh.traffic_class)
		return violation("to RTR with hop limit %u and traffic class %u",
				 path->grh.hop_limit, path->grh.traffic_class);
	if (memcmp(path->grh.dgid.raw, zero.raw, sizeof(zero.raw)) != 0)
		return violation("to RTR with a destination GID");
	if (index >= GID_TABLE_LEN || !gids[index].valid)
		return errno = ENODATA; /* not a violation: a GID can vanish at any time */
	if (gids[index].type == IBV_GID_TYPE_ROCE_V1)
		return violation("to RTR with GID %u, which is RoCE v1", index);
	return 0;
}

/* A target's number includes the process id, so that the mounts of one test get different ones. */
static uint32_t next_number(void)
{
	static uint32_t count;

	return 0x800000 | (getpid() & 0x1fff) << 10 | (count++ & 0x3ff);
}

static int to_rtr(struct verbs_object *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct port *port = port_of(qp, qp->port_num);

	if (mask != RTR_MASK)
		return violation("to RTR with the mask %#x", mask);
	if (attr->path_mtu != port->mtu || attr->min_rnr_timer != 12)
		return violation("to RTR with MTU code %d for the port's %d, and RNR timer %u",
				 attr->path_mtu, port->mtu, attr->min_rnr_timer);
	if (check_path(qp, &attr->ah_attr))
		return errno;
	qp->gid_index = attr->ah_attr.grh.sgid_index;
	qp->gid = port->gids[qp->gid_index].value;
	qp->qp.qp_num = next_number();
	qp->qp.state = IBV_QPS_RTR;
	return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct verbs_object *target;
	LOCKED();

	target = object_find(qp, QP);
	if (!target)
		return EINVAL;
	if (target->owner->dead)
		return errno = EIO;
	if (qp->state == IBV_QPS_RESET && attr->qp_state == IBV_QPS_INIT)
		return to_init(target, attr, attr_mask);
	if (qp->state == IBV_QPS_INIT && attr->qp_state == IBV_QPS_RTR)
		return to_rtr(target, attr, attr_mask);
	/*
	 * This is valid for other queue pairs, so it is no violation. Linux refuses it for a DCT.
	 */
	if (attr->qp_state == IBV_QPS_ERR && attr_mask == IBV_QP_STATE)
		return errno = EINVAL;
	return violation("a target goes from state %d to %d", qp->state, attr->qp_state);
}

static int try_destroy(const struct ibv_qp *qp, bool last_try)
{
	const struct verbs_object *target;
	LOCKED();

	target = object_find(qp, QP);
	if (!target)
		return EINVAL;
	if (!target->unacked)
		return object_destroy(qp, QP);
	return last_try ? violation("ibv_destroy_qp waits for an event's acknowledgement") : EAGAIN;
}

/*
 * The real function blocks until every event that was read about @qp has been acknowledged. This
 * one reports a violation after a time-out.
 */
int ibv_destroy_qp(struct ibv_qp *qp)
{
	int ret;

	for (int ms = 0; (ret = try_destroy(qp, ms == ACK_TIMEOUT_MS)) == EAGAIN; ms++)
		usleep(1000);
	return ret;
}

static const char *check_address(const struct verbs_object *qp, const struct remote_access *remote)
{
	const struct port *port = port_of(qp, qp->port_num);
	const struct gid *now = &port->gids[qp->gid_index];

	if (port->state != IBV_PORT_ACTIVE)
		return "the port is down";
	if (remote->lid != port->lid)
		return "wrong LID";
	if (memcmp(remote->gid.raw, qp->gid.raw, sizeof(qp->gid.raw)) != 0)
		return "wrong GID";
	if (now->type == IBV_GID_TYPE_ROCE_V1 ||
	    memcmp(now->value.raw, qp->gid.raw, sizeof(qp->gid.raw)) != 0)
		return "the target's GID entry has changed";
	return remote->dc_key == qp->dc_key ? NULL : "wrong DC key";
}

const char *target_check_access(const struct remote_access *remote, const struct ibv_pd **pd)
{
	LIVE_FOREACH(qp, QP) {
		if (!qp->qp.qp_num || qp->qp.qp_num != remote->dct)
			continue;
		if (qp->qp.state != IBV_QPS_RTR || qp->owner->dead)
			return "the target has failed";
		*pd = qp->qp.pd;
		return check_address(qp, remote);
	}
	return "no such target";
}
