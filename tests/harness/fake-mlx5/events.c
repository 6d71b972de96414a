/* events.c: asynchronous events. A context's async_fd is an eventfd that counts its unread ones. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "fake.h"

struct queued_event {
	struct ibv_async_event ibv;
	const struct verbs_object *context;
	struct verbs_object *qp; /* the queue pair that the event is about, or NULL */
	struct queued_event *next;
};

static struct queued_event *queue;
static unsigned unacked;

static void post(const struct verbs_object *context, struct verbs_object *qp,
		 struct ibv_async_event ibv)
{
	struct queued_event *event = malloc(sizeof(*event)), **link = &queue;

	if (!event)
		abort();
	*event = (struct queued_event){ .ibv = ibv, .context = context, .qp = qp };
	while (*link)
		link = &(*link)->next;
	*link = event;
	eventfd_write(context->context.async_fd, 1);
}

static void unlink_event(struct queued_event **link)
{
	struct queued_event *event = *link;
	eventfd_t one;

	eventfd_read(event->context->context.async_fd, &one);
	*link = event->next;
	free(event);
}

static bool gets_events_of(const struct verbs_object *object, const struct device *device)
{
	return device_of(object) == device && !object->owner->dead;
}

void event_for_port(const struct device *device, unsigned number, enum ibv_event_type type)
{
	struct ibv_async_event event = { .element.port_num = number, .event_type = type };

	LIVE_FOREACH(context, CONTEXT)
		if (gets_events_of(context, device))
			post(context, NULL, event);
}

void event_for_targets(const struct device *device, enum ibv_event_type type)
{
	LIVE_FOREACH(qp, QP) {
		struct ibv_async_event event = { .element.qp = &qp->qp, .event_type = type };

		if (!gets_events_of(qp, device) || qp->qp.state != IBV_QPS_RTR)
			continue;
		if (type == IBV_EVENT_QP_FATAL)
			qp->qp.state = IBV_QPS_ERR;
		post(qp->owner, qp, event);
	}
}

/* As in a firmware reset, open contexts become useless, but the device can be opened again. */
void event_device_fatal(const struct device *device)
{
	event_for_port(device, 0, IBV_EVENT_DEVICE_FATAL);
	LIVE_FOREACH(context, CONTEXT)
		context->dead |= device_of(context) == device;
}

void events_drop(const struct verbs_object *object)
{
	struct queued_event **link = &queue;

	while (*link) {
		if ((*link)->context == object || (*link)->qp == object)
			unlink_event(link);
		else
			link = &(*link)->next;
	}
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct queued_event **link = &queue;
	LOCKED();

	if (!object_find(context, CONTEXT))
		return -1;
	if (!(fcntl(context->async_fd, F_GETFL) & O_NONBLOCK))
		violation("ibv_get_async_event could block for ever: async_fd lacks O_NONBLOCK");
	while (*link && &(*link)->context->context != context)
		link = &(*link)->next;
	if (!*link) {
		errno = EAGAIN;
		return -1;
	}
	*event = (*link)->ibv;
	unacked++;
	if ((*link)->qp)
		(*link)->qp->unacked++;
	unlink_event(link);
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct verbs_object *qp;
	LOCKED();

	if (!unacked) {
		violation("an event is acknowledged twice");
		return;
	}
	unacked--;
	if (event->event_type != IBV_EVENT_QP_FATAL && event->event_type != IBV_EVENT_QP_ACCESS_ERR)
		return;
	qp = object_find(event->element.qp, QP);
	if (qp)
		qp->unacked--;
}

__attribute__((destructor)) static void report_unacked(void)
{
	LOCKED();

	if (unacked)
		violation("%u events were never acknowledged", unacked);
}
