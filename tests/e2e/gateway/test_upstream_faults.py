"""A gateway with --upstream, when either leg fails, stalls or is full."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from types import SimpleNamespace

import pytest

from harness import KiB, MiB, faults, free_port, wait_until
from harness.daemon import PATIENCE
from support.mounts import Gate, Hold, noise, on_key, token_share
from support.raw_s3 import b64, call, connect, crc32, sign
from support.rdma_peers import FAILED, REPLY, SIZE, TCP, WITH_TCP, Window, on_each_path

DATA = noise(SIZE)
RELEASED = "x-s3rdma-window-released"
STORED = b'HTTP/1.1 200 OK\r\nETag: "e"\r\nContent-Length: 0\r\n\r\n'


class Wire:
    """An upstream that the test plays by hand, for one request, and a gateway before it."""

    def __init__(self, stack, relay, *arguments):
        port = free_port()
        self.gateway = relay(SimpleNamespace(endpoint=f"http://127.0.0.1:{port}"),
                             arguments=[*WITH_TCP, *arguments])
        self.bucket = self.gateway.view(SimpleNamespace(name="bucket"))
        self._stack, self._client = stack, stack.enter_context(ThreadPoolExecutor(1))
        self._listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KiB)
        self._listener.settimeout(PATIENCE)

    def accept(self):
        self.socket = self._stack.enter_context(self._listener.accept()[0])
        self.socket.settimeout(PATIENCE)
        self.body = self._stack.enter_context(self.socket.makefile("rb"))
        while self.body.readline().strip():
            pass

    def ask(self, *arguments):
        """Returns the future reply, once the head of the request has come upstream."""
        reply = self._client.submit(call, self.bucket, *arguments)
        self.accept()
        return reply

    def hang_up(self):
        self.socket.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def wire(cleanup, relay):
    return lambda *arguments: Wire(cleanup, relay, *arguments)


@pytest.fixture
def new_window(tmp_path, cleanup):
    def make(transport=TCP, content=DATA):
        window = cleanup.enter_context(Window(tmp_path / "window", transport, {}))
        window.load(content)
        return window
    return make


@on_each_path
def test_a_get_reaches_the_window_while_it_is_still_coming(wire, new_window, transport):
    store, window = wire(), new_window(transport, bytes(SIZE))
    reply = store.ask("GET", "k", window.token())
    store.socket.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % SIZE + DATA[:3 * MiB])
    wait_until(lambda: window.content()[:2 * MiB] == DATA[:2 * MiB], "the first bytes to land")
    store.hang_up()
    assert reply.result().error == (502, "UpstreamFailed")
    assert REPLY not in reply.result().headers and RELEASED in reply.result().headers


def test_a_failed_rdma_read_leaves_the_store_with_a_short_body(wire, new_window):
    store, window = wire(), new_window()
    reply = store.ask("PUT", "k", window.token())
    assert store.body.read(KiB) == DATA[:KiB]  # the socket cannot have taken all the rest
    window.kill()
    assert len(store.body.read()) < SIZE - KiB
    assert reply.result().error == FAILED and RELEASED not in reply.result().headers


def test_the_last_byte_waits_for_the_checksum(wire, new_window):
    store, window = wire(), new_window()
    reply = store.ask("PUT", "k", {**window.token(), "x-amz-checksum-crc32": b64(crc32(b"other"))})
    assert store.body.read() == DATA[:-1]
    assert reply.result().error == (400, "BadDigest")


@pytest.mark.ceph
def test_a_store_that_checks_nothing_keeps_no_wrong_object_or_part(ceph_bucket, relay, new_window):
    through, window = relay(ceph_bucket.server, arguments=WITH_TCP).view(ceph_bucket), new_window()
    upload = {"Bucket": through.name, "Key": "k"}
    upload["UploadId"] = through.s3.create_multipart_upload(**upload)["UploadId"]
    wrong = {**window.token(), "x-amz-checksum-crc32": b64(crc32(b"other"))}
    for rest in "k", f"k?partNumber=1&uploadId={upload['UploadId']}":
        assert call(through, "PUT", rest, wrong).error == (400, "BadDigest")
    assert ceph_bucket.keys() == [] and "Parts" not in ceph_bucket.s3.list_parts(**upload)


def test_a_success_before_the_whole_body_is_not_believed(wire, new_window):
    store = wire()
    reply = store.ask("PUT", "k", new_window().token())
    store.socket.sendall(STORED)
    assert reply.result().error == (502, "UpstreamFailed")


@pytest.mark.parametrize("by_token", [False, True])
def test_a_refusal_before_the_whole_body_is_passed_on(wire, new_window, by_token):
    store, document = wire(), b"<Error><Code>QuotaExceeded</Code><Odd>1</Odd></Error>"
    reply = store.ask("PUT", "k", *((new_window().token(),) if by_token else ({}, DATA)))
    store.socket.sendall(b"HTTP/1.1 403 No\r\nX-Odd: 1\r\nContent-Length: %d\r\n\r\n%s"
                         % (len(document), document))
    reply = reply.result()
    assert (reply.status, reply.headers["X-Odd"], reply.body) == (403, "1", document)


def test_no_answer_is_no_success(wire):
    store = wire("--upstream-timeout", 1)
    reply = store.ask("PUT", "k", {}, b"data")
    assert store.body.read(4) == b"data"
    assert reply.result().error == (504, "UpstreamTimeout")


def test_a_slow_answer_trickles_through_and_one_that_breaks_off_does_so_here(wire):
    store, target = wire(), "/bucket/k?uploadId=u"
    with connect(store.gateway) as client:
        client.request("POST", target, b"<x/>", sign(store.gateway, "POST", target))
        store.accept()
        assert store.body.read(4) == b"<x/>"
        store.socket.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n \r\n")
        reply = client.getresponse()
        assert reply.read(1) == b" "
        store.hang_up()
        with pytest.raises(IncompleteRead):
            reply.read()


def test_a_head_without_a_length_has_no_body(wire):
    store = wire()
    with connect(store.gateway) as client:
        client.request("HEAD", "/bucket/k", None, sign(store.gateway, "HEAD", "/bucket/k"))
        store.accept()
        store.socket.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        head, _, rest = client.sock.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and b"Content-Length" not in head and rest == b""


def test_a_client_that_hangs_up_frees_its_place(wire):
    store = wire()
    with connect(store.gateway) as client:
        client.request("GET", "/bucket/k", None, sign(store.gateway, "GET", "/bucket/k"))
        store.accept()
        assert store.gateway.metric("upstream_requests") == 1
    assert store.body.read() == b""
    wait_until(lambda: not store.gateway.metric("upstream_requests"), "the request to end")


def test_stored_is_said_only_after_the_store_has(gateway_bucket, proxy, relay):
    behind = proxy(gateway_bucket.server)
    through = relay(behind).view(gateway_bucket)
    behind.inject(hold := Hold(), "put")
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(call, through, "PUT", "k", {}, b"data")
        assert hold.done.wait(PATIENCE) and through.get("k") == b"data" and not reply.done()
        hold.release()
        assert reply.result().status == 200


@pytest.mark.threads
def test_a_full_gateway_says_503_and_a_mount_waits_with_its_tokens(gateway_bucket, proxy, relay,
                                                                   mount):
    behind = proxy(gateway_bucket.server)
    through = relay(behind, arguments=["--upstream-requests", 1]).view(gateway_bucket)
    gateway_bucket.put("file", DATA[:MiB])
    mounted = mount(through, mem="32M", ttl="inf")
    behind.inject(gate := Gate(), when=on_key("held"))
    (mounted.path / "file").stat()
    with ThreadPoolExecutor(3) as pool:
        with contextlib.ExitStack() as stack:
            stack.callback(gate.open)
            pool.submit(call, through, "GET", "held")
            gate.await_requests()
            read = pool.submit((mounted.path / "file").read_bytes)
            assert call(through, "HEAD", "").status == 503
            wait_until(lambda: mounted.status()["throttled"], "the mount to be throttled")
        assert read.result() == DATA[:MiB]
    status = mounted.status()
    assert (token_share(status, "get"), status["token_failures"], status["fences"]) == (1, 0, 0)
    assert through.server.log().count("answering 503") == 1


@pytest.mark.threads
def test_faults_of_the_store_cost_the_mount_no_tokens(gateway_bucket, proxy, relay, mount):
    behind, data = proxy(gateway_bucket.server), noise(9 * MiB)
    mounted = mount(relay(behind).view(gateway_bucket), mem="64M")
    rules = [behind.inject(fault, op, times=1, when=on_key("file"))
             for op in ("part", "complete", "get")
             for fault in (faults.error(503, "SlowDown"), faults.error(500, "InternalError"),
                           faults.reset, faults.short_body)]
    (mounted.path / "file").write_bytes(data)
    written = mounted.status()
    mounted.remount()
    assert (mounted.path / "file").read_bytes() == data
    assert all(rule.fired for rule in rules)
    for status, direction in (written, "put"), (mounted.status(), "get"):
        assert (token_share(status, direction), status["fences"]) == (1, 0)


@pytest.mark.threads
def test_a_node_that_fails_is_left_out_and_taken_back(gateway_bucket, proxy, relay):
    nodes = [proxy(gateway_bucket.server) for _ in range(2)]
    front = relay(*nodes)
    through = front.view(gateway_bucket)

    def put_goes_to(node):
        before = len(node.seen("put"))
        through.put("k", b"data")
        return len(node.seen("put")) > before

    assert [put_goes_to(nodes[0]) for _ in range(4)].count(True) == 2
    nodes[0].go_down()
    assert all(through.get("k") == b"data" for _ in range(4))
    assert all(put_goes_to(nodes[1]) for _ in range(4))
    assert f"leaving out {nodes[0].endpoint}: " in front.log()
    nodes[0].heal()
    wait_until(lambda: put_goes_to(nodes[0]), "the node to be taken back")


@pytest.mark.parametrize("fault", [faults.short_body, faults.stall])
def test_so_is_one_whose_answers_never_end(gateway_bucket, proxy, relay, fault):
    def get(_):
        with connect(front) as client, contextlib.suppress(OSError, IncompleteRead):
            client.timeout = 1.5
            client.request("GET", target, None, sign(front, "GET", target))
            client.getresponse().read()

    nodes, target = [proxy(gateway_bucket.server) for _ in range(2)], f"/{gateway_bucket.name}/k"
    front = relay(*nodes)
    gateway_bucket.put("k", b"data")
    nodes[0].inject(fault)
    with ThreadPoolExecutor(8) as pool:
        wait_until(lambda: list(pool.map(get, range(8))) and "leaving out" in front.log(),
                   "a node to be left out")
    assert f"leaving out {nodes[0].endpoint}: " in front.log()
