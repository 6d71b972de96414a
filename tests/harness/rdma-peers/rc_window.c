/*
 * rc-window SIZE FILE ADDRESS: a stand-in for a mount, to test the gateway's rc fabric. It
 * registers SIZE bytes of memory (the window), listens on ADDRESS, and prints a token for them.
 *
 * Each byte on stdin is a command, which is echoed when it has been carried out:
 *
 *   l  load the window from FILE
 *   s  save the window to FILE
 *   m  mute the connections: put their queue pairs in the error state, without disconnecting
 *   d  disconnect them
 *   h  disconnect them, and leave new connection requests unanswered until the next command
 */
#include <err.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/parse.h"
#include "transport/token.h"
#include "window_file.h"

/* The window's remote address. It is not a valid virtual address, as a token's need not be one. */
#define IOVA ((uint64_t)1 << 60)
#define CONNECTIONS_MAX 64

struct rc_test_peer {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener, *conns[CONNECTIONS_MAX];
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	char *window;
	uint64_t size;
};

#define MUST(truth) ((truth) ? (void)0 : err(1, "%s", #truth))

static void start(struct rc_test_peer *peer, union net_addr *addr)
{
	const unsigned access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

	peer->channel = rdma_create_event_channel();
	MUST(peer->channel && !rdma_create_id(peer->channel, &peer->listener, NULL, RDMA_PS_TCP));
	MUST(!rdma_bind_addr(peer->listener, &addr->sa) && peer->listener->verbs);
	peer->cq = ibv_create_cq(peer->listener->verbs, 1, NULL, NULL, 0);
	MUST(peer->cq && !posix_memalign((void **)&peer->window, getpagesize(), peer->size));
	memset(peer->window, 0, peer->size);
	peer->mr = ibv_reg_mr_iova2(peer->listener->pd, peer->window, peer->size, IOVA, access);
	MUST(peer->mr && !rdma_listen(peer->listener, CONNECTIONS_MAX));
}

static void print_token(const struct rc_test_peer *peer)
{
	struct rc_token token = { .rkey = peer->mr->rkey, .addr = IOVA, .len = peer->size };
	struct strbuf text = { 0 };

	net_addr_from(rdma_get_local_addr(peer->listener), &token.listener);
	rc_token_format(&text, &token);
	dprintf(STDOUT_FILENO, "%s\n", strbuf_str(&text));
	strbuf_free(&text);
}

static struct rdma_cm_id **slot_of(struct rc_test_peer *peer, const struct rdma_cm_id *id)
{
	for (size_t i = 0; i < CONNECTIONS_MAX; i++)
		if (peer->conns[i] == id)
			return &peer->conns[i];
	errx(1, "too many connections");
}

static void drop(struct rc_test_peer *peer, struct rdma_cm_id *id)
{
	*slot_of(peer, id) = NULL;
	rdma_disconnect(id);
	rdma_destroy_qp(id);
	rdma_destroy_id(id);
}

static void accept_conn(struct rc_test_peer *peer, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = peer->cq,
		.recv_cq = peer->cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	*slot_of(peer, NULL) = id;
	if (rdma_create_qp(id, peer->listener->pd, &attr) || rdma_accept(id, NULL))
		drop(peer, id);
}

static void handle_event(struct rc_test_peer *peer)
{
	struct rdma_cm_event *event, copy;

	MUST(!rdma_get_cm_event(peer->channel, &event));
	copy = *event;
	rdma_ack_cm_event(event);
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		accept_conn(peer, copy.id);
	else if (copy.id == peer->listener)
		errx(1, "%s", rdma_event_str(copy.event));
	else if (copy.event != RDMA_CM_EVENT_ESTABLISHED)
		drop(peer, copy.id);
}

static void run_command(struct rc_test_peer *peer, char command, const char *path)
{
	struct ibv_qp_attr broken = { .qp_state = IBV_QPS_ERR };

	if (command == 'l' || command == 's')
		window_file_copy(peer->window, peer->size, path, command == 's');
	for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
		if (peer->conns[i] && command == 'm')
			MUST(!ibv_modify_qp(peer->conns[i]->qp, &broken, IBV_QP_STATE));
		if (peer->conns[i] && (command == 'd' || command == 'h'))
			drop(peer, peer->conns[i]);
	}
}

static void serve(struct rc_test_peer *peer, const char *path)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 }, { peer->channel->fd, POLLIN, 0 } };
	char command = 0;

	for (;;) {
		poll(fds, command == 'h' ? 1 : 2, -1);
		if (!fds[0].revents) {
			handle_event(peer);
			continue;
		}
		if (read(STDIN_FILENO, &command, 1) != 1)
			return;
		run_command(peer, command, path);
		dprintf(STDOUT_FILENO, "%c", command);
	}
}

int main(int argc, char **argv)
{
	static struct rc_test_peer peer;
	union net_addr addr;

	if (argc != 4 || parse_size(argv[1], &peer.size) || net_addr_parse(argv[3], 0, &addr))
		errx(2, "usage: rc-window SIZE FILE ADDRESS");
	start(&peer, &addr);
	print_token(&peer);
	serve(&peer, argv[2]);
	return 0;
}
