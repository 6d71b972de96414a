/*
 * denial_recheck.h: asks a second server before believing that access is denied or that the bucket
 * is missing.
 *
 * One misconfigured server of several may refuse every request. If another server then accepts the
 * same request, the first is marked down. Servers that fail in other ways are the business of
 * endpoints/failure_detection.h.
 */
#pragma once

#include "call.h"

/* Return: whether to repeat the call on another server. That is done at most once for each call. */
bool s3_ask_another_server(struct s3_call *call);

/*
 * At the end of the call: if a second server was asked and did not refuse, mark the first one down.
 */
void s3_compare_servers(struct s3_call *call);
