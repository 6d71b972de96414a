#include "piece.h"

#include "base/thread.h"
#include "memory/budget.h"

struct block_cache_key piece_disk_key(const struct version *version)
{
	return (struct block_cache_key){ version->key, &version->object };
}

bool fetch_is_on_disk(struct version *version, struct range range)
{
	return block_cache_has(version->cache->disk, piece_disk_key(version), range);
}

/*
 * Look for the blocks of @piece under the name of the earlier version that @version has inherited
 * them from. Return: as block_cache_read().
 */
static struct range read_inherited(const struct version *version, struct disk_piece piece)
{
	uint64_t size = version->cached_as->size;
	uint64_t shared = size == version->object.size ? size : align_down(size, CACHE_BLOCK_SIZE);
	struct range missing = { MAX(piece.range.start, MIN(piece.range.end, shared)),
				 piece.range.end };

	piece.range.end = missing.start;
	if (range_len(piece.range))
		range_widen(&missing, block_cache_read(version->cache->disk,
						       (struct block_cache_key){
							       version->key, version->cached_as },
						       &piece));
	return missing;
}

struct disk_piece piece_read_from_disk(struct version *version, struct range range, struct buf *buf)
{
	struct disk *disk = version->cache->disk;
	struct disk_piece piece = { range, buf->data, buf };

	if (block_cache_enabled(disk))
		piece.range = block_cache_read(disk, piece_disk_key(version), &piece);
	if (block_cache_enabled(disk) && version->cached_as && range_len(piece.range))
		piece.range = read_inherited(
			version,
			(struct disk_piece){ piece.range,
					     buf->data + (piece.range.start - range.start), buf });
	if (range_len(piece.range))
		piece.data += piece.range.start - range.start;
	return piece;
}

/*
 * The version's ID is used only once the key holds something else. So keys that may not read by ID
 * still read current objects, and a replacement does not go unnoticed. If-Match stays, since the ID
 * "null" passes from one object to the next.
 */
struct store_req fetch_request(const struct version *version, uint64_t offset,
			       enum store_route route)
{
	return (struct store_req){
		.op = STORE_GET,
		.key = version->key,
		.route = route,
		.offset = offset,
		.size = version->object.size,
		.if_match = version->object.etag,
		.version = version->gone ? version->id : NULL,
	};
}

int fetch_result(struct version *version, const struct store_req *req)
{
	int ret = req->reply.result;

	if (!ret)
		version_learn_id(version, req->reply.version);
	if (!ret || ret == -EAGAIN || req->reply.expired)
		return ret;
	/* Stores refuse an ID in many ways. Each leaves the file as stale as it is without one. */
	if (req->version)
		return -ESTALE;
	if (ret != -ESTALE && ret != -ENOENT)
		return ret;
	version->gone = true;
	return version->id ? -EAGAIN : -ESTALE;
}

struct store_req piece_begin_get(struct version *version, const struct disk_piece *piece,
				 enum store_route route)
{
	struct store_req req = fetch_request(version, piece->range.start, route);

	memory_transfer_begin(version->cache);
	if (piece->buf)
		req.data = buf_lend(piece->buf, 0);
	req.data.addr = piece->data;
	req.data.len = range_len(piece->range);
	return req;
}

int piece_end_get(struct version *version, const struct disk_piece *piece, struct store_req *req,
		  bool awaited)
{
	int ret = fetch_result(version, req);

	memory_transfer_end(version->cache);
	if (piece->buf)
		buf_return(piece->buf, &req->data, req->reply.exposed);
	/*
	 * A failed read-ahead that nobody is waiting for is not worth a line in the log. Nor is a
	 * replaced object, which the file may yet follow, or a refusal that an open does not pass
	 * on.
	 */
	if (awaited && ret != -EAGAIN && ret != -ESTALE &&
	    !(version->open_waited && ret == -EACCES))
		store_report(req);
	if (!ret && req->data.len == req->size) {
		LOCK_GUARD(&version->lock);
		fields_move(&version->meta, &req->reply.meta);
		version->has_meta = true;
		version->meta_time = req->reply.object.mtime;
	}
	store_req_fini(req);
	return ret;
}

static int get_and_wait(struct version *version, const struct disk_piece *piece,
			enum store_route route)
{
	struct store_req req = piece_begin_get(version, piece, route);

	store_call(version->cache->store, &req);
	return piece_end_get(version, piece, &req, true);
}

int fetch_by_http(struct version *version, struct range range, char *out)
{
	struct disk_piece piece = { range, out, NULL };
	int ret = get_and_wait(version, &piece, STORE_ROUTE_HTTP);

	return ret == -EAGAIN ? get_and_wait(version, &piece, STORE_ROUTE_HTTP) : ret;
}

static int copy_to_disk(struct version *version, struct range range, struct buf *buf,
			enum store_route route)
{
	struct disk_piece piece = piece_read_from_disk(version, range, buf);

	if (!range_len(piece.range))
		return 0;
	return get_and_wait(version, &piece, route)
		       ?: block_cache_write_in_order(version->cache->disk, piece_disk_key(version),
						     &piece);
}

int fetch_to_disk(struct version *version, struct range range)
{
	int ret = -EAGAIN;

	for (enum store_route route = STORE_ROUTE_BEST; ret == -EAGAIN; route = STORE_ROUTE_HTTP) {
		struct buf *buf;

		ret = memory_take_pinned(version->cache, range_len(range), &buf);
		if (ret)
			return ret;
		ret = copy_to_disk(version, range, buf, route);
		buf_unpin(buf);
	}
	return ret;
}
