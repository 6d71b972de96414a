/* service.h: what both daemons do to be good services. */
#pragma once

/*
 * Tell the service manager, if there is one, a @state of sd_notify(3), such as "READY=1".
 * The protocol is one datagram and is promised to be stable, so libsystemd is not needed.
 */
void service_notify(const char *state);

/* Take all that the hard limit on this RLIMIT_* allows. */
void service_raise_limit(int resource);
