#include "http/listener.h"

#include <string.h>
#include <unistd.h>

static const char *advice_for(int errnum)
{
	switch (errnum) {
	case EADDRINUSE:
		return "; stop the program that has the port, or choose another";
	case EADDRNOTAVAIL:
		return "; give an address of this host, or 0.0.0.0 for all";
	case EACCES:
		return "; choose a port from 1024 up, or grant CAP_NET_BIND_SERVICE";
	default:
		return "";
	}
}

static int refuse(int errnum, struct err *err)
{
	return err_set(err, err_negative(-errnum), "cannot listen: %s%s", strerror(errnum),
		       advice_for(errnum));
}

int listener_bind(union net_addr *addr, struct err *err)
{
	socklen_t len = addr->sa.sa_family == AF_INET ? sizeof(addr->in) : sizeof(addr->in6);
	int fd = socket(addr->sa.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	const int on = 1;
	int ret;

	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
	    !bind(fd, &addr->sa, len) && !getsockname(fd, &addr->sa, &len))
		return fd;
	ret = refuse(errno, err);
	if (fd >= 0)
		close(fd);
	return ret;
}

int listener_listen(int listener, struct err *err)
{
	return listen(listener, SOMAXCONN) ? refuse(errno, err) : 0;
}
