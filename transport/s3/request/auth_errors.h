/* auth_errors.h: recognises replies that may mean that our keys have expired or been replaced. */
#pragma once

#include "call.h"

/*
 * Call this after each attempt, before its reply is read. Return: whether to ask the provider for
 * new keys, with @call->waiter, which has then been filled in. If the reply shows that the keys
 * work, they are marked as accepted.
 */
bool s3_should_renew_keys(struct s3_call *call);

/*
 * Whether the store rejected the key ID or the session token, and so would have refused any
 * request.
 */
bool s3_keys_are_invalid(const struct s3_call *call);
