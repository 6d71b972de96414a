/* error_advice.h: tells the user what to check when a server cannot be reached. */
#pragma once

#include "http.h"

/*
 * If @reply shows a fault on the way to the server, such as in the DNS, the connection or TLS,
 * append advice to @out and return true. @setting names the option or variable that gave the URL.
 */
bool http_advise(const struct http_reply *reply, const char *setting, struct strbuf *out);
