/*
 * forward.h: the handlers that are used with a proxy back end. They pass requests on as they came,
 * and only convert between RDMA transfers and HTTP bodies.
 */
#pragma once

#include "s3/request/request.h"

/* For the three operations that can carry an RDMA token. */
extern const struct request_handler forward_get_object, forward_put_object, forward_upload_part;

/* For all other operations, including those that the gateway does not know. */
extern const struct request_handler forward_other;
