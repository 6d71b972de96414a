/*
 * conditional_commit.h: the last request of an upload, which makes the new object visible.
 *
 * The request has a precondition, so that it does not overwrite what another client has written.
 * It succeeds if the key still has the version that the target replaces, or has no object.
 * If it fails, commit_verdict.h decides whether the data has been stored all the same.
 *
 * Return:   0, and @upload->new_version is then the stored version; -ESTALE if another client
 *           wrote the object first; or another error.
 * Blocking: all wait for the store.
 */
#pragma once

#include "upload.h"

/* Store the whole file by one PUT. @part holds all of it, and is NULL for an empty file. */
int upload_commit_put(struct object_upload *upload, struct dirty_part *part, uint64_t size);

/* Complete the multipart upload, whose @count parts must all have been sent. */
int upload_commit_parts(struct object_upload *upload, struct dirty_part *const *parts,
			unsigned count, uint64_t size);

/* Have the store copy all of @source. Return: also -EOPNOTSUPP, if the store will not. */
int upload_commit_copy(struct object_upload *upload, struct version *source);
