/*
 * listener.h: the listening socket. It is bound early in start-up, so that a port that is in use is
 * reported at once. It starts listening only after the rest of start-up, which may take a long
 * time.
 */
#pragma once

#include "base/err.h"
#include "base/net.h"

/*
 * If the port in @addr is 0, it is replaced by the one that the kernel chose.
 * Return: a socket that is bound but not yet listening, or a negative errno.
 */
int listener_bind(union net_addr *addr, struct err *err);
int listener_listen(int listener, struct err *err);
