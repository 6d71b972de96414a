/* listener.h: the gateway's port, taken before the rest of the start, which may be long. */
#pragma once

#include "base/err.h"
#include "base/net.h"

/* A port of 0 in @addr becomes the real one. Return: a socket that is yet to listen, or -errno. */
int listener_bind(union net_addr *addr, struct err *err);
int listener_listen(int listener, struct err *err);
