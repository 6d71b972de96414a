/* build.h: turns a store request into a signed HTTP request. */
#pragma once

#include "call.h"

/* Fill in and sign @call->http for the current attempt, whose server has been picked. */
int s3_build_request(struct s3_call *call);
