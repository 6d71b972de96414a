/*
 * piece.h: reading one range of a version, from the disk cache or by a GET. fetch.h builds the
 * shared, asynchronous fetches out of these steps.
 */
#pragma once

#include "disk/block_cache.h"
#include "memory/object_version.h"

/* Whether the disk cache has blocks for all of @range. Their contents are not verified. */
bool fetch_is_on_disk(struct version *version, struct range range);

/* Load @range into the disk cache, and wait for memory, the store and the disk to do so. */
int fetch_to_disk(struct version *version, struct range range);

/* The last resort, which needs no extent and no alignment: GET @range by HTTP, into @out. */
int fetch_by_http(struct version *version, struct range range, char *out);

/* Return: a GET of this version from @offset on. The caller fills in where the data goes. */
struct store_req fetch_request(const struct version *version, uint64_t offset,
			       enum store_route route);

/*
 * Return: the result of such a GET. If the key no longer holds this version, that is marked as
 * gone. The result is then -EAGAIN if another GET can ask for the version by its ID, and otherwise
 * -ESTALE.
 */
int fetch_result(struct version *version, const struct store_req *req);

struct block_cache_key piece_disk_key(const struct version *version);

/*
 * Read the object's bytes @range from the disk cache into @buf, which must be pinned. Return: the
 * piece that the disk cache lacked, which has to come from the store.
 */
struct disk_piece piece_read_from_disk(struct version *version, struct range range,
				       struct buf *buf);

/*
 * Build the GET for @piece, which the caller must submit. If @piece lies in a pool extent, the
 * extent is lent to the request with buf_lend(), and piece_end_get() takes it back.
 */
struct store_req piece_begin_get(struct version *version, const struct disk_piece *piece,
				 enum store_route route);

/* Finish a GET, and free its reply. Return: the same as fetch_result(). */
int piece_end_get(struct version *version, const struct disk_piece *piece, struct store_req *req,
		  bool awaited);
