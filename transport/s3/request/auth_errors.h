/*
 * auth_errors.h: recognises replies that may mean that our credentials have expired or been
 * replaced.
 */
#pragma once

#include "call.h"

/*
 * Call this after each attempt, before its reply is read. If the reply shows that the credentials
 * work, they are marked as accepted. Return: whether to ask the provider for new credentials. If
 * so, @call->waiter has been filled in for aws_provider_renew().
 */
bool s3_should_renew_keys(struct s3_call *call);

/*
 * Whether the store rejected the access key ID or the session token, and so would have refused any
 * request.
 */
bool s3_keys_are_invalid(const struct s3_call *call);
