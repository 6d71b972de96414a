/* client_reply.h: the HTTP reply to a client, as a handler or a proxy back end fills it in. */
#pragma once

#include "backend/body.h"
#include "base/fields.h"
#include "base/strbuf.h"

struct client_reply {
	unsigned status;
	struct fields headers;

	/* The body is streamed from @content if that is set, and is @document otherwise. */
	struct strbuf document;
	struct body_reader *content; /* closed when the client's request ends */
};
