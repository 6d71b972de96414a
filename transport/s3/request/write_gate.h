/* write_gate.h: holding back writes while the client's gate (s3_set_write_gate()) is shut. */
#pragma once

#include "call.h"

/*
 * If @call changes a user's object, have the gate asked at the last moment before each attempt. An
 * attempt may have spent a long time in a queue or a back-off, or in a process that was stopped.
 */
void s3_guard_write(struct s3_call *call);
