/*
 * bucket.h: the checks of access to the bucket: the credentials, the endpoint, listing, the clock
 * and each server.
 */
#pragma once

#include "doctor.h"

/* Check that the AWS credentials can be fetched from their source. */
bool check_credentials(struct doctor *doctor);

/* Check that the endpoint answers an unsigned request. */
bool check_endpoint(struct doctor *doctor);

/* List the bucket, using the credentials. On success, @doctor->mount.s3 is open. */
bool check_list(struct doctor *doctor);

/* Compare our clock with the date in the endpoint's reply. */
bool check_clock(struct doctor *doctor);

/* Check each of the store's servers. Run this after the fabric has been chosen. */
bool check_servers(struct doctor *doctor);
