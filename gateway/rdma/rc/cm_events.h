/* cm_events.h: passes each RDMA CM event to the connection or the device that it is about. */
#pragma once

#include "rdma/common/event_thread.h"

/* The callback of an rc_initiator's @channel_watch. It handles one event, on the event thread. */
void rc_on_cm_events(struct fd_watch *watch);
