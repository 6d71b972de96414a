/*
 * hidden_keys.h: the objects that mounts write for their own use, at the top of their prefix. They
 * are short-lived, and are never shown as files.
 */
#pragma once

#include "base/text.h"

#define SCRATCH_PREFIX ".s3rdmafs-probe-" /* see scratch_key.h */
#define LEASE_PREFIX ".s3rdmafs-lease-"	  /* see lease.h */

static inline bool key_is_lease(const char *key)
{
	return skip_prefix(key, LEASE_PREFIX);
}

static inline bool key_is_hidden(const char *key)
{
	return skip_prefix(key, SCRATCH_PREFIX) || key_is_lease(key);
}
