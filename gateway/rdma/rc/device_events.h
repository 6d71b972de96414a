/*
 * device_events.h: handles a device's asynchronous events, such as a port that goes down, by
 * failing the connections that they affect.
 *
 * Threading: the event thread only.
 */
#pragma once

#include "rdma/rc/device.h"

/* The callback of an rc_device's @events. It handles one event. */
void rc_on_device_events(struct fd_watch *watch);

/* Mark @device as lost, and fail all of its connections. It is safe to call this again. */
void rc_on_device_lost(struct rc_device *device, const char *why);
