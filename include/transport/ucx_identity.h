/*
 * ucx_identity.h: the handshake by which a UCX worker shows that it is the one that a token names.
 *
 * Over TCP, a worker's address leads to whichever process has that TCP port now. UCX emulates RDMA
 * over TCP, and checks neither the remote key nor the identity of the worker. So before its first
 * get or put on an endpoint, a server sends a "question" as an active message, and the worker
 * answers with a fingerprint (a hash) of its own address. docs/contributing/formats.md describes
 * both messages.
 *
 * Threading: the same rules as for any call on the worker. The worker's context needs
 * UCP_FEATURE_AM.
 */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <string.h>
#include <ucp/api/ucp.h>

#include "base/hash.h"

/* The ids of the two active messages. */
enum {
	UCX_AM_QUESTION = 1,
	UCX_AM_ANSWER = 2,
};

/* The caller allocates this, and it must outlive the worker. */
struct ucx_identity {
	uint64_t answer; /* the worker's fingerprint, in big-endian order */
};

/*
 * A hash of a worker's address identifies the worker, because the address includes the worker's
 * random 64-bit id.
 */
static inline uint64_t ucx_fingerprint(const void *address, size_t len)
{
	return hash_bytes(address, len);
}

static inline ucs_status_t ucx_am_listen(ucp_worker_h worker, unsigned id,
					 ucp_am_recv_callback_t callback, void *arg)
{
	const ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
			      UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.id = id,
		.cb = callback,
		.arg = arg,
	};

	return ucp_worker_set_am_recv_handler(worker, &handler);
}

/*
 * The handler for UCX_AM_QUESTION: sends back this worker's fingerprint. If the answer cannot be
 * sent, the server will time out.
 */
static inline ucs_status_t ucx_identity_on_question(void *arg, const void *header,
						    size_t header_len, void *data, size_t len,
						    const ucp_am_recv_param_t *from)
{
	const struct ucx_identity *identity = arg;
	const ucp_request_param_t plain = { 0 };
	ucs_status_ptr_t request;

	if (!(from->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP))
		return UCS_OK;
	request = ucp_am_send_nbx(from->reply_ep, UCX_AM_ANSWER, &identity->answer,
				  sizeof(identity->answer), NULL, 0, &plain);
	if (UCS_PTR_IS_PTR(request))
		ucp_request_free(request); /* this does not cancel the send */
	return UCS_OK;
}

/*
 * Make @worker answer identity questions from now on. @address is the worker address that goes into
 * tokens. It is empty for a worker that no token names, such as the gateway's.
 */
static inline ucs_status_t ucx_identity_serve(struct ucx_identity *identity, ucp_worker_h worker,
					      const void *address, size_t len)
{
	identity->answer = htobe64(ucx_fingerprint(address, len));
	return ucx_am_listen(worker, UCX_AM_QUESTION, ucx_identity_on_question, identity);
}

/*
 * Ask the worker at the other end of @ep who it is. The answer arrives at the handler of
 * UCX_AM_ANSWER. Return: the result of ucp_am_send_nbx().
 */
static inline ucs_status_ptr_t ucx_identity_ask(ucp_ep_h ep)
{
	const ucp_request_param_t with_reply = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = UCP_AM_SEND_FLAG_REPLY,
	};

	return ucp_am_send_nbx(ep, UCX_AM_QUESTION, NULL, 0, NULL, 0, &with_reply);
}

/* Whether @header, from a UCX_AM_ANSWER message, holds the expected @fingerprint. */
static inline bool ucx_identity_matches(const void *header, size_t len, uint64_t fingerprint)
{
	uint64_t expected = htobe64(fingerprint);

	return len == sizeof(expected) && memcmp(header, &expected, len) == 0;
}
