/*
 * probe.h: proving that a fabric works with an endpoint, one operation at a time.
 *
 * A token PUT has no body, so a server that ignores the token stores an empty object and says
 * 200. Each operation therefore has to move known bytes, on a scratch key, before a user's key
 * gets a token.
 *
 * Threading: one thread, with no other request under way. Everything waits for the store.
 */
#pragma once

#include "client.h"
#include "transport/scratch.h"

/* The bucket gave no means of trying, whatever the fabric. */
#define PROBE_UNTRIED (-ENODATA)

/* What the probes of all fabrics share. */
struct probe {
	struct s3 *s3;
	bool read_only;
	struct scratch scratch;
	struct fabric_block *block; /* of the fabric at hand */
	unsigned windows;	    /* used of it */
};

void probe_init(struct probe *probe, struct s3 *s3, bool read_only);
void probe_fini(struct probe *probe);

/* Bracket the probes of the fabric that the client has adopted. */
int probe_begin(struct probe *probe, struct err *err);
void probe_end(struct probe *probe);

/* Return: 0 if proved; PROBE_UNTRIED; -EOPNOTSUPP if the server declined; or another failure. */
int probe_get(struct probe *probe, struct err *err);
int probe_put(struct probe *probe, struct err *err);
int probe_part(struct probe *probe, struct err *err);

/* Whether both kinds of upload are seen to work, by HTTP, with the checksum that the client has
 * adopted. */
bool probe_takes_checksum(struct probe *probe);
