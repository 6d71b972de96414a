"""Whatever a program does on the direct path, it leaks nothing and harms no other."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import shutil
import struct
from pathlib import Path

import pytest

from harness import KiB, MiB, faults, program, wait_until
from support.direct_client import DirectClient, await_detached, segments_of
from support.mounts import Gate, fails_with, libc, moved, noise, on_key

SIZE = 12 * MiB
PAGE = mmap.PAGESIZE
OTHER = 4242

# As in include/direct/protocol.h and base/shared_segment.c.
FILE_INFO, READ_ARGS = struct.Struct("5Q"), struct.Struct("9Q2IQ")
FILE_IOCTL = 2 << 30 | FILE_INFO.size << 16 | 0xD3 << 8 | 16
READ_IOCTL = 3 << 30 | READ_ARGS.size << 16 | 0xD3 << 8 | 17
QUEUE_SIZE, SLOTS, DONE = 16 * KiB, 4000, 2
LABEL_MAGIC, SECRET = 0x3167657361726473, 1234567


@pytest.fixture(scope="module")
def data():
    return noise(SIZE)


@pytest.fixture
def connect(new_gateway, new_bucket, proxy, mount, data):
    """connect(**options): a mount of "file" and "other" on a gateway of its own, and its proxy."""
    def make(**options):
        bucket = new_bucket(new_gateway())
        bucket.put("file", data)
        bucket.put("other", data)
        front = proxy(bucket.server)
        return mount(bucket, endpoint=front.endpoint, mem="64M", **options), front
    return make


def segment_ids():
    return {int(line.split()[1]) for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]}


@pytest.mark.threads
def test_a_killed_program_leaves_nothing_behind(connect, cleanup, data):
    (mounted, front), gate = connect(), Gate()
    victim, other = DirectClient(cleanup, 2 * SIZE), DirectClient(cleanup, SIZE)
    assert victim.load(mounted.path / "file", MiB) == data[:MiB]
    front.inject(gate, "get", when=on_key("file"))
    file = victim.open(mounted.path / "file")
    for tag in range(64):
        victim.call("add", file, tag * 256 * KiB, 256 * KiB, MiB, tag)
    gate.await_requests()
    its_segments = {number for _, _, number in segments_of(victim.process.pid)}
    assert len(its_segments) == 2  # a buffer and a queue

    victim.kill()
    assert other.load(mounted.path / "other", SIZE) == data
    gate.open()
    await_detached(mounted)
    wait_until(lambda: not its_segments & segment_ids(), "the program's memory to be freed")
    assert mounted.status()["token_failures"] == 0
    assert len(gate.held) <= max(32, os.cpu_count())  # those that had not begun were dropped


def test_a_program_that_has_stopped_reading_costs_the_daemon_nothing(connect, cleanup, data):
    (mounted, _), client = connect(), DirectClient(cleanup, SIZE)
    assert client.load(mounted.path / "file", SIZE) == data
    await_detached(mounted)
    mounted.wait_until_asleep()
    assert client.bytes(0, SIZE) == data


@pytest.mark.threads
def test_a_program_that_scribbles_on_its_queue_harms_no_other(connect, cleanup, data):
    (mounted, front), gate = connect(), Gate()
    vandal, other = DirectClient(cleanup, SIZE), DirectClient(cleanup, SIZE)
    front.inject(gate, "get", when=on_key("file"))
    file = vandal.open(mounted.path / "file")
    for tag in range(48):
        vandal.call("add", file, tag * 256 * KiB, 256 * KiB, tag * 256 * KiB, tag)
    gate.await_requests()
    [queue] = [start for start, size, _ in segments_of(vandal.process.pid) if size == QUEUE_SIZE]

    with open(f"/proc/{vandal.process.pid}/mem", "r+b", 0) as memory:
        for seed in range(20):
            os.pwrite(memory.fileno(), noise(QUEUE_SIZE, seed), queue)
            if seed == 10:
                gate.open()
            if seed % 10 == 0:
                assert other.load(mounted.path / "other", SIZE) == data
        await_detached(mounted)
        os.pwrite(memory.fileno(), b"\x7f" * QUEUE_SIZE, queue)
    # The outcomes are lost, so the library reads the ranges again.
    assert vandal.wait_for_all() == dict.fromkeys(range(48), 256 * KiB)
    assert vandal.bytes(0, SIZE) == data
    assert mounted.status()["errors"] == 0


class Segment:
    """A segment as the library would make it, but open to every kind of mistake."""

    def __init__(self, cleanup, size, magic=LABEL_MAGIC):
        libc.shmat.restype = ctypes.c_void_p
        self.id = libc.shmget(0, ctypes.c_size_t(size + PAGE), 0o600)
        self.address = libc.shmat(self.id, None, 0)
        libc.shmctl(self.id, 0, None)  # IPC_RMID
        cleanup.callback(libc.shmdt, ctypes.c_void_p(self.address))
        ctypes.memmove(self.address + size, struct.pack("2Q", magic, SECRET), 16)

    def bytes(self, at, size):
        return ctypes.string_at(self.address + at, size)


@contextlib.contextmanager
def acting_as(uid):
    """The mount sees this thread's requests as that user's."""
    libc.setfsuid(uid)
    try:
        yield
    finally:
        libc.setfsuid(0)


def test_the_daemon_checks_every_field_of_a_read(connect, cleanup, data):
    mounted, _ = connect(allow_other=True)
    buffer, queue = Segment(cleanup, MiB), Segment(cleanup, QUEUE_SIZE)
    file = cleanup.enter_context(open(mounted.path / "file", "rb"))
    _, mount_id, stamp, _, _ = FILE_INFO.unpack(fcntl.ioctl(file, FILE_IOCTL, bytes(40)))
    good = dict(mount=mount_id, stamp=stamp, offset=0, len=MiB, secret=SECRET, buffer=buffer.id,
                at=0, queue_secret=SECRET, queue=queue.id, slot=0, wake_bits=0, by_token=1)

    def ask(target=file, **changes):
        fcntl.ioctl(target, READ_IOCTL, READ_ARGS.pack(*{**good, **changes}.values()))

    pool = max(segments_of(mounted.pid), key=lambda segment: segment[1])[2]
    for error, changes in [
            (errno.EBUSY, {"mount": 1}), (errno.EBUSY, {"stamp": stamp + 1}),
            (errno.EINVAL, {"offset": SIZE}), (errno.EINVAL, {"offset": 2**64 - 1}),
            (errno.EINVAL, {"len": 0}), (errno.EINVAL, {"len": MiB + 1}), (errno.EINVAL, {"at": 1}),
            (errno.EINVAL, {"at": 2**64 - 1, "len": 2}), (errno.EINVAL, {"slot": SLOTS}),
            (errno.EINVAL, {"queue": Segment(cleanup, PAGE).id}), (errno.ENOENT, {"secret": 1}),
            (errno.ENOENT, {"queue_secret": 1}), (errno.ENOENT, {"buffer": buffer.id + 2**32}),
            (errno.ENOENT, {"buffer": Segment(cleanup, MiB, magic=0).id}),
            (errno.ENOENT, {"buffer": Segment(cleanup, MiB + 1).id}),
            (errno.ENOENT, {"buffer": Segment(cleanup, 257 * MiB).id}),
            (errno.ENOENT, {"buffer": pool, "secret": 0})]:
        with fails_with(error):
            ask(**changes)
    # Knowing the name of another user's buffer is not enough, even while it is attached.
    with acting_as(OTHER), fails_with(errno.ENOENT):
        ask()
    with open(mounted.path / "file", "ab") as writer, fails_with(errno.EBADF):
        ask(writer)
    cleanup.callback(os.close, directory := os.open(mounted.path, os.O_RDONLY))
    with fails_with(errno.EISDIR):
        ask(directory)
    assert buffer.bytes(0, MiB) == bytes(MiB) and moved(mounted, "get") == 0

    wait_until(lambda: not mounted.status()["writers"], "the writer to be released")
    ask()
    wait_until(lambda: queue.bytes(4, 4) == struct.pack("i", DONE), "the read")
    assert buffer.bytes(0, MiB) == data[:MiB]


def test_another_user_gets_only_what_it_can_open(connect, cleanup, data):
    mounted, _ = connect(allow_other=True)
    (mounted.path / "other").chmod(0o600)
    owner = DirectClient(cleanup, SIZE)
    assert owner.load(mounted.path / "other", SIZE) == data

    shutil.copy(program("direct-client", release=True), mounted.path)
    stranger = DirectClient(cleanup, SIZE, path="./direct-client", wrapper=[
        "env", "-C", mounted.path, "setpriv", f"--reuid={OTHER}", f"--regid={OTHER}",
        "--clear-groups"])
    assert stranger.call("open", os.O_RDONLY, "other") == -errno.EACCES
    assert stranger.call("read", stranger.open("other", os.O_PATH), 0, SIZE, 0) == -errno.EBADF
    assert stranger.bytes(0, SIZE) == bytes(SIZE)

    assert stranger.load("file", SIZE) == data
    assert mounted.status()["direct_read_bytes"] == 2 * SIZE
    # It has mapped nothing of the pool or of the owner's.
    theirs, ours = ({number for _, _, number in segments_of(pid)}
                    for pid in (stranger.process.pid, owner.process.pid))
    assert sorted(size for _, size, _ in segments_of(stranger.process.pid)) == [QUEUE_SIZE, SIZE]
    assert not theirs & ours


def names_a_segment(request):
    return request.headers.get("x-amz-ucx-rdma-token", "").startswith("2:")


def misname(exchange):
    """The gateway declines the token, as it does if it may not attach the segment."""
    version, number, _, *rest = exchange.headers["x-amz-ucx-rdma-token"].split(":")
    exchange.rewrite(x_amz_ucx_rdma_token=":".join([version, number, "0" * 16, *rest]))
    exchange.relay()


@pytest.mark.parametrize("fault, fences", [
    pytest.param(misname, range(1), id="declined"),
    pytest.param(faults.error(400, "InvalidToken"), range(3, SIZE // MiB), id="unknown")])
def test_a_buffer_that_the_gateway_cannot_reach_costs_others_no_token(connect, cleanup, data, fault,
                                                                      fences):
    (mounted, front), client = connect(), DirectClient(cleanup, SIZE)
    front.inject(fault, "get", when=names_a_segment)
    file = client.open(mounted.path / "file")
    for at in range(0, SIZE, MiB):
        assert client.call("read", file, at, MiB, at) == MiB
    assert client.bytes(0, SIZE) == data
    assert mounted.status()["direct_fences"] in fences
    assert mounted.status()["http_get_bytes"] == SIZE
    assert (mounted.path / "other").read_bytes() == data
    assert mounted.status()["rdma_get_bytes"] == SIZE and not mounted.status()["transport_reason"]


def test_a_user_has_no_more_attached_than_direct_mem(connect, cleanup, data):
    (mounted, front), gate = connect(direct_mem="20M"), Gate()
    first, second = DirectClient(cleanup, SIZE), DirectClient(cleanup, SIZE)
    front.inject(gate, "get", when=on_key("file"))
    first.send("read", first.open(mounted.path / "file"), 0, SIZE, 0)
    gate.await_requests()
    assert second.load(mounted.path / "other", SIZE) == data
    status = mounted.status()
    assert status["direct_read_bytes"] == 0 and status["direct_buffer_bytes"] <= 20 * MiB
    assert "has reached direct_mem=" in mounted.log()

    gate.open()
    assert first.answer() == SIZE
    wait_until(lambda: second.load(mounted.path / "file", MiB) == data[:MiB] and
               mounted.status()["direct_read_bytes"] > SIZE, "the idle buffer to give way")


def test_direct_mem_of_0_turns_the_direct_path_off(connect, cleanup, data):
    mounted, _ = connect(direct_mem=0)
    assert DirectClient(cleanup, SIZE).load(mounted.path / "file", SIZE) == data
    assert mounted.status()["direct_read_bytes"] == 0
