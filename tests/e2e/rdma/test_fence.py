"""A transfer that has been given up on may still happen. It must harm nothing, and cost nothing."""

import contextlib
import errno
import http.client
import itertools
import json
import os
from pathlib import Path

import pytest

from harness import KiB, MiB, WireError, dc, faults, personalities, run, wait_until
from harness.token_rules import token_of
from support.direct_client import DirectClient, await_detached
from support.mounts import Gate, fails_with, noise, on_key, read_from_the_pool

POOL, FILE = 32 * MiB, 2 * MiB
GUEST_FAILURES = int(os.environ.get("S3RDMAFS_GUEST_FAILURES", 50))  # emulation is slow
RC = pytest.param("rc", marks=pytest.mark.guest)


@pytest.fixture
def connect(fabric, new_gateway, new_bucket, proxy, mount):
    """connect(**options): a mount with the smallest pool, and the proxy that it goes through."""
    def make(**options):
        rdma, _, transports = fabric.partition("-")
        bucket = new_bucket(new_gateway(arguments=["--ucx-transports", transports or "sysv"]))
        front = proxy(bucket.server)
        return mount(bucket, endpoint=front.endpoint, rdma=rdma, mem=POOL, ttl="inf",
                     ucx_transports=transports or None, **options), front
    return make


class Straggler:
    """A fault that ends a request in some way, and keeps it to deliver later."""

    def __init__(self, ending=faults.reset):
        self.ending = ending

    def __call__(self, exchange):
        self.store = exchange.proxy.store
        self.request = exchange.command, exchange.path, None, dict(exchange.headers)
        self.ending(exchange)

    def deliver(self):
        connection = http.client.HTTPConnection(self.store.host, self.store.port, timeout=60)
        connection.request(*self.request)
        response = connection.getresponse()
        response.read()
        connection.close()
        return response.status


def alone(number):
    """A key with no neighbour, which reading it could fetch ahead."""
    return f"{number}/file"


def await_fences(mounted):
    wait_until(lambda: not mounted.status()["quarantined_bytes"], "the quarantine to end")


@pytest.mark.parametrize("fabric, ending", [
    ("ucx-sm", faults.reset), ("ucx-sm", faults.error(408, "RequestTimeout")),
    ("ucx-tcp", faults.reset), pytest.param("rc", faults.reset, marks=pytest.mark.guest)])
@pytest.mark.threads
def test_a_late_get_changes_no_byte(connect, ending):
    (mounted, front), straggler = connect(), Straggler(ending)
    others = {alone(number): noise(FILE, seed=number) for number in range(POOL // FILE)}
    for name, data in {"first": b"1" * FILE, "late": b"2" * FILE, **others}.items():
        path = mounted.bucket.server.root / mounted.bucket.name / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)

    # After this, the gateway has the remote key of the pool's block.
    (mounted.path / "first").read_bytes()
    front.inject(straggler, "get", when=on_key("late"), times=1)
    assert (mounted.path / "late").read_bytes() == b"2" * FILE
    await_fences(mounted)
    for name in others:
        (mounted.path / name).read_bytes()
    # The pool is full, so another file now occupies the memory that the late token names.
    assert mounted.status()["pool_used_bytes"] == POOL

    straggler.deliver()
    gets = len(front.seen("get"))
    assert [name for name, data in others.items()
            if read_from_the_pool(mounted.path / name) != data] == []
    assert len(front.seen("get")) == gets


@pytest.mark.parametrize("fabric", ["ucx-sm", "ucx-tcp", RC])
@pytest.mark.threads
def test_a_late_get_changes_no_byte_of_a_programs_buffer(connect, cleanup):
    (mounted, front), straggler, data = connect(), Straggler(), noise(6 * MiB)
    mounted.bucket.put("late", data)
    mounted.bucket.put("held", data)
    client, gate = DirectClient(cleanup, 4 * MiB), Gate()
    # A read in flight keeps the buffer registered, so that the late token still works.
    front.inject(gate, "get", when=on_key("held"))
    client.call("add", client.open(mounted.path / "held"), 3 * MiB, MiB, 0, 7)
    gate.await_requests()

    client.call("fill", 0, 3 * MiB, ord("x"))
    front.inject(straggler, "get", times=1, when=lambda request: request.key == "late" and (
        request.headers["range"] == f"bytes={4 * KiB}-{FILE - 1}"))
    assert client.load(mounted.path / "late", FILE, at=100, offset=100) == data[100:100 + FILE]
    assert client.bytes(0, 100) + client.bytes(100 + FILE, 8 * KiB) == b"x" * (100 + 8 * KiB)
    client.call("fill", 0, 3 * MiB, ord("y"))

    assert straggler.deliver() == 206
    assert client.bytes(0, 3 * MiB) == b"y" * 3 * MiB
    assert client.call("generation") == mounted.status()["direct_fences"] == 1
    gate.open()
    assert client.wait() == {7: MiB} and client.bytes(3 * MiB, MiB) == data[:MiB]

    # Once the buffer has been detached, the token is dead or harmless, and RDMA goes on working.
    await_detached(mounted)
    straggler.deliver()
    assert client.bytes(0, 3 * MiB) == b"y" * 3 * MiB
    before = mounted.status()["rdma_get_bytes"]
    assert client.load(mounted.path / "late", 4 * MiB, offset=2 * MiB) == data[2 * MiB:]
    assert mounted.status()["rdma_get_bytes"] - before >= 4 * MiB - 8 * KiB


def test_a_late_write_by_dc_changes_no_byte_of_a_programs_buffer(dc_mount, cleanup):
    (mounted, server), data = dc_mount(personalities.Versitygw()), noise(6 * MiB)
    mounted.bucket.put("late", data)
    client = DirectClient(cleanup, FILE)
    server.inject(faults.reset, "get", when=dc.by_token, times=1)
    assert client.load(mounted.path / "late", FILE) == data[:FILE]
    [token] = [token_of(request) for request in server.seen("get") if request.faulted]
    with contextlib.suppress(WireError):  # the buffer may have been detached already
        server.nic.write(token, bytes(FILE))
    assert client.bytes(0, FILE) == data[:FILE]


@pytest.mark.parametrize("fabric", ["ucx-sm"])
def test_a_transfer_that_outlives_the_daemon_changes_no_byte(connect, cleanup):
    (mounted, front), straggler = connect(), Straggler(faults.stall)
    mounted.bucket.put("late", noise(6 * MiB))
    client = DirectClient(cleanup, 2 * FILE)
    front.inject(straggler, "get", when=on_key("late"))
    client.send("read", client.open(mounted.path / "late"), 0, FILE, 0)
    wait_until(lambda: hasattr(straggler, "request"), "the request")
    mounted.kill()
    assert client.answer() == -errno.ENOTCONN

    client.call("fill", 0, FILE, ord("y"))
    assert straggler.deliver() == 206
    assert client.bytes(0, FILE) == b"y" * FILE


@pytest.mark.parametrize("fabric", ["ucx-sm", "ucx-tcp", RC])
@pytest.mark.threads
def test_a_late_put_stores_no_other_files_bytes(connect):
    # Checksums are off, as they would catch the wrong bytes and hide a missing fence.
    (mounted, front), straggler = connect(checksum="off"), Straggler()
    (mounted.path / "first").write_bytes(b"1" * FILE)
    front.inject(straggler, "put", when=on_key("late"), times=1)
    front.inject(faults.error(403, "AccessDenied"), "put", when=on_key("late"))
    with fails_with(errno.EACCES):
        (mounted.path / "late").write_bytes(b"2" * FILE)
    await_fences(mounted)
    for number in range(2):
        (mounted.path / str(number)).write_bytes(b"3" * FILE)

    straggler.deliver()
    assert not mounted.bucket.head("late") or set(mounted.bucket.get("late")) <= set(b"2\0")


@pytest.mark.parametrize("fabric", ["ucx-sm", RC])
@pytest.mark.threads
def test_a_fence_disturbs_neither_cached_nor_unsaved_pages(connect):
    mounted, front = connect()
    cached = {alone(number): noise(20 * KiB, seed=number) for number in range(20)}
    for name, data in {**cached, "spoilt": b"spoilt"}.items():
        mounted.bucket.put(name, data)
    with open(mounted.path / "unsaved", "wb", buffering=0) as unsaved:
        unsaved.write(b"unsaved")
        for name in cached:
            (mounted.path / name).read_bytes()
        gets = len(front.seen("get"))

        front.inject(faults.reset, "get", times=1)
        assert (mounted.path / "spoilt").read_bytes() == b"spoilt"
        wait_until(lambda: mounted.status()["fences"] == 1, "the fence")
        assert {name: read_from_the_pool(mounted.path / name) for name in cached} == cached
        assert [request.has_token for request in front.seen("get")[gets:]] == [True, False]
    assert mounted.bucket.get("unsaved") == b"unsaved"
    assert mounted.status()["http_put_bytes"] == 0


def holdings(mounted, fabric):
    """All that a failure could leak, in the mount and in the gateway."""
    status, pids = mounted.status(), (mounted.pid, mounted.bucket.server.pid)
    held = {name: status[name] for name in ("pool_bytes", "registered_bytes", "quarantined_bytes")}
    held["descriptors"] = [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids]
    held["segments"] = Path(f"/proc/{mounted.pid}/maps").read_text().count("/SYSV")
    if fabric == "rc":
        held["queue pairs"] = json.loads(run("rdma", "--json", "resource").stdout)[0]["qp"]
    return held


@pytest.mark.timeout(400)
@pytest.mark.parametrize("fabric, failures", [
    ("ucx-sm", 200), pytest.param("ucx-sm", 1000, marks=pytest.mark.full),
    pytest.param("rc", GUEST_FAILURES, marks=pytest.mark.guest)])
def test_many_failures_leave_nothing_behind(connect, fabric, failures):
    (mounted, front), straggler = connect(), Straggler()
    step, steps = 64 * KiB, 1500
    with open(mounted.bucket.server.root / mounted.bucket.name / "large", "wb") as file:
        for number in range(steps):
            file.seek(number * step)
            file.write(b"%8d" % number)
        file.truncate(steps * step)

    # Every third token of each operation works, or the mount would stop sending tokens.
    pattern = [straggler, faults.error(502, "RdmaTransferFailed"), faults.none,
               faults.error(500, "InternalError"), faults.lose_reply, faults.none]
    kinds = {"get": itertools.cycle(pattern), "put": itertools.cycle(pattern)}
    large = os.open(mounted.path / "large", os.O_RDONLY | os.O_DIRECT)
    scattered = itertools.cycle(number * 691 % steps for number in range(steps))

    def read_next():
        number = next(scattered)
        assert os.pread(large, 8, number * step) == b"%8d" % number

    read_next()
    before = holdings(mounted, fabric)
    front.inject(lambda exchange: next(kinds[exchange.seen.op])(exchange),
                 when=lambda request: request.has_token)
    while (status := mounted.status())["token_failures"] < failures:
        assert status["requests"]["get"] < 10_000, status["transport_reason"]
        for _ in range(72):
            read_next()
        for number in range(6):
            (mounted.path / "small").write_bytes(b"%d" % number)
            assert mounted.bucket.get("small") == b"%d" % number
        straggler.deliver()  # its key is dead, so on rc this breaks a queue pair
    front.heal()

    def is_as_before():
        read_next()
        return holdings(mounted, fabric) == before

    wait_until(is_as_before, f"{before}")
    os.close(large)
    assert mounted.status()["transport"] == fabric.partition("-")[0]
