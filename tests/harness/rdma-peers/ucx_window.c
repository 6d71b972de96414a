/*
 * ucx-window SIZE FILE: a stand-in for a mount, to test the gateway's ucx fabric. It has UCX
 * allocate SIZE bytes of memory (the window), and prints a token for them.
 *
 * Each byte on stdin is a command, which is echoed when it has been carried out:
 *
 *   l  load the window from FILE
 *   s  save the window to FILE
 *   c  keep changing the window's bytes until the next command
 *   f  free the window
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "base/parse.h"
#include "transport/token.h"
#include "transport/ucx_identity.h"
#include "window_file.h"

struct ucx_test_peer {
	ucp_context_h context;
	ucp_worker_h worker;
	struct ucx_identity identity;
	ucp_mem_h memory;
	int wakeup_fd;
	char *window;
	uint64_t size;
};

#define MUST(call) must(call, #call)

static void must(ucs_status_t status, const char *call)
{
	if (status != UCS_OK)
		errx(1, "%s: %s", call, ucs_status_string(status));
}

static void start(struct ucx_test_peer *peer)
{
	const ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				      .features = UCP_FEATURE_RMA | UCP_FEATURE_AM |
						  UCP_FEATURE_WAKEUP };
	const ucp_mem_map_params_t map = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
		.length = peer->size,
		.flags = UCP_MEM_MAP_ALLOCATE,
	};
	ucp_mem_attr_t attr = { .field_mask = UCP_MEM_ATTR_FIELD_ADDRESS };

	MUST(ucp_init(&params, NULL, &peer->context));
	MUST(ucp_worker_create(peer->context, &(ucp_worker_params_t){ 0 }, &peer->worker));
	MUST(ucp_worker_get_efd(peer->worker, &peer->wakeup_fd));
	MUST(ucp_mem_map(peer->context, &map, &peer->memory));
	MUST(ucp_mem_query(peer->memory, &attr));
	peer->window = memset(attr.address, 0, peer->size);
}

static void print_token(struct ucx_test_peer *peer)
{
	struct ucx_token token = { .region = 1,
				   .addr = (uintptr_t)peer->window,
				   .len = peer->size };
	struct strbuf text = { 0 };
	ucp_address_t *address;
	void *rkey;

	MUST(ucp_rkey_pack(peer->context, peer->memory, &rkey, &token.rkey_len));
	MUST(ucp_worker_get_address(peer->worker, &address, &token.worker_len));
	MUST(ucx_identity_serve(&peer->identity, peer->worker, address, token.worker_len));
	memcpy(token.rkey, rkey, token.rkey_len);
	memcpy(token.worker, address, token.worker_len);
	ucx_token_format(&text, &token);
	dprintf(STDOUT_FILENO, "%s\n", strbuf_str(&text));
	strbuf_free(&text);
	ucp_worker_release_address(peer->worker, address);
	ucp_rkey_buffer_release(rkey);
}

static void free_window(struct ucx_test_peer *peer)
{
	if (peer->memory)
		MUST(ucp_mem_unmap(peer->context, peer->memory));
	peer->memory = NULL;
}

static void serve(struct ucx_test_peer *peer, const char *path)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 }, { peer->wakeup_fd, POLLIN, 0 } };
	char command = 0;

	for (unsigned round = 0;; round++) {
		bool busy = ucp_worker_progress(peer->worker) || ucp_worker_arm(peer->worker);

		if (command == 'c')
			memset(peer->window, round & 1, peer->size);
		poll(fds, ARRAY_SIZE(fds), busy || command == 'c' ? 0 : -1);
		if (!fds[0].revents)
			continue;
		if (read(STDIN_FILENO, &command, 1) != 1)
			return;
		if (command == 'f')
			free_window(peer);
		else if (command != 'c')
			window_file_copy(peer->window, peer->size, path, command == 's');
		dprintf(STDOUT_FILENO, "%c", command);
	}
}

int main(int argc, char **argv)
{
	struct ucx_test_peer peer;

	if (argc != 3 || parse_size(argv[1], &peer.size))
		errx(2, "usage: ucx-window SIZE FILE");
	start(&peer);
	print_token(&peer);
	serve(&peer, argv[2]);
	free_window(&peer);
	ucp_worker_destroy(peer.worker);
	ucp_cleanup(peer.context);
	return 0;
}
