#include "rdma/ucx/token_check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	ADDRESS_VERSION_MASK = 0x0f, /* the version is in the first byte of an address */
	ADDRESS_VERSION_MAX = 1,
	NO_SEGMENT = -1,
};

/*
 * A packed remote key (rkey) has one part for each UCX memory domain. This is the System V domain's
 * part. We recognise it by its size, since no other domain's part has the same size.
 */
struct __attribute__((packed)) sysv_key {
	int32_t id;
	uint64_t owner_addr;
};

/*
 * A packed key is a 64-bit bitmap of memory domains, a byte for the type of memory, and then for
 * each domain a length byte followed by that many bytes. The System V part is copied to @sysv.
 * Return: whether the key is long enough to hold all of that.
 */
static bool parse_key(const struct ucx_token *token, struct sysv_key *sysv)
{
	size_t at = sizeof(uint64_t) + 1;
	uint64_t domains;

	*sysv = (struct sysv_key){ .id = NO_SEGMENT };
	if (token->rkey_len < at)
		return false;
	memcpy(&domains, token->rkey, sizeof(domains));
	for (; domains; domains &= domains - 1) {
		if (at == token->rkey_len || token->rkey[at] >= token->rkey_len - at)
			return false;
		if (token->rkey[at] == sizeof(*sysv))
			memcpy(sysv, token->rkey + at + 1, sizeof(*sysv));
		at += 1 + token->rkey[at];
	}
	return true;
}

int ucx_check_token(const struct ucx_token *token, struct err *err)
{
	struct sysv_key sysv;

	if ((token->worker[0] & ADDRESS_VERSION_MASK) > ADDRESS_VERSION_MAX)
		return err_set(err, -EINVAL, "the worker's address is of an unknown version");
	return parse_key(token, &sysv) ? 0 : err_set(err, -EINVAL, "the key is cut short");
}

#if UCP_API_VERSION >= UCP_VERSION(1, 14)

#define LANES_MAX 64

static bool has_shared_memory_lane(ucp_ep_h ep)
{
	ucp_transport_entry_t lanes[LANES_MAX];
	ucp_ep_attr_t attr = {
		.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
		.transports = { .entries = lanes,
				.num_entries = LANES_MAX,
				.entry_size = sizeof(lanes[0]) },
	};

	/*
	 * If the count is still LANES_MAX, the list may have been cut short, or a UCX library older
	 * than our headers may have ignored the query. When in doubt, assume shared memory.
	 */
	if (ucp_ep_query(ep, &attr) != UCS_OK || attr.transports.num_entries == LANES_MAX)
		return true;
	for (unsigned i = 0; i < attr.transports.num_entries; i++)
		if (strcmp(lanes[i].transport_name, "sysv") == 0 ||
		    strcmp(lanes[i].transport_name, "posix") == 0)
			return true;
	return false;
}

#else

/*
 * UCX 1.12 and 1.13 (Debian 12 has 1.13) name an endpoint's transports only in their debug text, so
 * we search that. Delete this once the build requires 1.14. There is no good alternative:
 *
 * - ucp_ep_query() has UCP_EP_ATTR_FIELD_TRANSPORTS only from 1.14.
 * - ucp_rkey_ptr() needs an unpacked rkey, and unpacking is the step that can crash.
 * - Failing to attach the segment proves nothing: it may be gone, or be on another host.
 * - A trial connection from a second context, restricted to sysv, would give the answer. But it
 *   would open a shared memory transport that the operator may have left out, and it would cost a
 *   second worker and an error message from UCX for every peer on the network.
 */
static bool has_shared_memory_lane(ucp_ep_h ep)
{
	char *text = NULL;
	size_t len;
	FILE *stream = open_memstream(&text, &len);
	bool shares;

	if (!stream)
		return true;
	ucp_ep_print_info(ep, stream);
	shares = fclose(stream) || strstr(text, "sysv/") || strstr(text, "posix/");
	free(text);
	return shares;
}

#endif

/*
 * Whether the peer at the other end of @ep is reached through shared memory, in which case UCX
 * attaches the System V segment named in any rkey that it unpacks. For a peer on the network UCX
 * ignores that part of the rkey, since the segment's id means nothing on this host.
 *
 * In case of doubt the answer is true, which at worst declines a good token.
 */
static bool shares_memory(ucp_ep_h ep, const struct ucx_transports *transports)
{
	/* By default sysv is the only transport, so every endpoint uses it. */
	return !*transports->names || has_shared_memory_lane(ep);
}

static int map_segment(const struct sysv_key *sysv, struct shm_segment *out, struct err *err)
{
	int ret = shm_segment_attach(sysv->id, sysv->owner_addr, out);

	if (ret == -ENOMEM)
		return err_nomem(err);
	if (ret)
		return err_set(err, -EKEYREJECTED, "its shared memory is %s",
			       ret == -EACCES ? "another user's" : "gone");
	return 0;
}

int ucx_unpack_key(ucp_ep_h ep, const struct ucx_transports *transports,
		   const struct ucx_token *token, ucp_rkey_h *out, struct shm_segment *segment,
		   struct err *err)
{
	struct shm_segment found = { 0 };
	struct sysv_key sysv;
	ucs_status_t status;
	ucp_rkey_h rkey;
	void *local;

	/*
	 * Attach the segment before UCX does. If the segment is gone, we fail cleanly, whereas UCX
	 * could crash. Otherwise our attachment keeps the segment in existence until UCX has
	 * attached it too.
	 */
	parse_key(token, &sysv);
	if (sysv.id != NO_SEGMENT && shares_memory(ep, transports) &&
	    map_segment(&sysv, &found, err))
		return -EKEYREJECTED;
	status = ucp_ep_rkey_unpack(ep, token->rkey, &rkey);
	if (found.map.base && status == UCS_OK && ucp_rkey_ptr(rkey, found.addr, &local) == UCS_OK)
		*segment = found;
	else
		shm_segment_detach(&found);
	if (status != UCS_OK)
		return err_set(err, -EKEYREJECTED, "cannot unpack the key: %s",
			       ucs_status_string(status));
	*out = rkey;
	return 0;
}
