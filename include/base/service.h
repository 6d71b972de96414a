/* service.h: notifying systemd and raising resource limits, for the mount and the gateway. */
#pragma once

/*
 * Tell the service manager, if there is one, a @state of sd_notify(3), such as "READY=1".
 * The protocol is one datagram and is promised to be stable, so libsystemd is not needed.
 */
void service_notify(const char *state);

/* Raise the soft limit of @resource, an RLIMIT_* constant, to its hard limit. */
void service_raise_limit(int resource);
