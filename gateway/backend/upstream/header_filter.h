/*
 * header_filter.h: which headers are forwarded between a client and the upstream store.
 *
 * Headers that describe the object or the operation are forwarded. Headers that apply to a single
 * hop are not: those about the connection, the signature or an RDMA transfer.
 */
#pragma once

#include "base/fields.h"

/* Append to @out those of a client's request headers that go to the store. */
void headers_for_upstream(const struct fields *given, struct fields *out);

/* Append to @out those of the store's reply headers that go to the client. */
void headers_for_client(const struct fields *given, struct fields *out);
