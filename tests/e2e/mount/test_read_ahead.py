"""Read-ahead fetches what will be read, and a read that waits for the store holds no thread."""

import contextlib
import mmap
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import KiB, MiB, wait_until
from support.mounts import Gate, counting, moved, noise

BLOCK = noise(MiB + 1)  # the odd length makes each mebibyte of an object different


def expected(offset, length):
    start = offset % len(BLOCK)
    return (BLOCK * (length // len(BLOCK) + 2))[start:start + length]


def store(bucket, key, size):
    """Straight into the gateway's directory, which is much cheaper than a PUT."""
    with open(bucket.server.root / bucket.name / key, "wb") as file:
        for _ in range(size // MiB):
            file.write(BLOCK)
        file.truncate(size)


def test_tensors_in_the_order_of_their_layers_are_fetched_once(gateway_bucket, mount):
    """The file is sorted by name, so layer 10 follows layer 1. It is three times the pool. A
    window of 32 MiB is lost where the last layer runs into one that was read long before."""
    sizes = {"attention.q": 3, "attention.k": 1, "attention.o": 3, "feed.up": 4, "feed.down": 4}
    tensors = [(f"{layer}.{name}", size * MiB) for layer in range(13)
               for name, size in sizes.items()]
    places, end = {}, 0
    for name, size in sorted(tensors):
        places[name], end = end, end + size
    store(gateway_bucket, "weights", end)
    mounted = mount(gateway_bucket, mem="64M")
    with open(mounted.path / "weights", "rb") as file, \
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        wrong = [name for name, size in tensors
                 if view[places[name]:places[name] + size] != expected(places[name], size)]
    assert wrong == []
    assert moved(mounted, "get") <= end + 64 * MiB


@pytest.mark.parametrize("jitter", [0, 2 * MiB], ids=["at a stride", "at uneven distances"])
def test_one_column_of_a_table_costs_at_most_twice_its_size(gateway_bucket, mount, jitter):
    groups, length, choice = 24, 3_000_000, random.Random(1)
    store(gateway_bucket, "table", groups * 10 * MiB)
    mounted = mount(gateway_bucket, mem="64M")
    with open(mounted.path / "table", "rb", buffering=0) as file:
        for group in range(groups):
            offset = group * 10 * MiB + choice.randint(0, jitter)
            same = os.pread(file.fileno(), length, offset) == expected(offset, length)
            assert same
    assert moved(mounted, "get") <= 2 * groups * length


def test_random_bytes_of_a_mapping_fetch_only_what_the_kernel_asks_for(gateway_bucket, mount):
    """It asks for 512 KiB around each page fault, and fetches are rounded out to 64 KiB."""
    store(gateway_bucket, "f", 128 * MiB)
    mounted = mount(gateway_bucket)
    offsets = [(4 + 3 * place) * MiB + 12345 * place for place in (31, 2, 20, 38, 9, 27, 5, 16)]
    with open(mounted.path / "f", "rb") as file, \
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        assert [view[offset] for offset in offsets] == [expected(at, 1)[0] for at in offsets]
    assert moved(mounted, "get") <= len(offsets) * (512 + 64) * KiB


def test_idle_handles_do_not_shrink_another_reader_s_requests(gateway_bucket, mount, cleanup):
    store(gateway_bucket, "idle", 8 * MiB)
    mounted, buffer = mount(gateway_bucket, mem="64M"), mmap.mmap(-1, 256 * KiB)

    def requests_to_read(name):
        store(gateway_bucket, name, 24 * MiB)
        with counting(mounted) as made:
            assert len((mounted.path / name).read_bytes()) == 24 * MiB
        return made["get"]

    alone = requests_to_read("a")
    for _ in range(256):
        descriptor = os.open(mounted.path / "idle", os.O_RDONLY | os.O_DIRECT)
        cleanup.callback(os.close, descriptor)
        os.preadv(descriptor, [buffer], 0)
    time.sleep(2)  # a handle counts as idle after this long, and nothing shows when it does
    assert requests_to_read("b") <= 2 * alone


def workers(pid):
    count = 0
    for name in Path(f"/proc/{pid}/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # the thread has just ended
            count += name.read_text() == "fuse\n"
    return count


@pytest.fixture
def held_reads(gateway_bucket, mount, proxy, cleanup):
    """A mount on which one program has 48 reads waiting for the store."""
    store(gateway_bucket, "f", 48 * MiB)
    front, gate = proxy(gateway_bucket.server), Gate()
    mounted = mount(gateway_bucket, endpoint=front.endpoint, timeout=3600, rdma="off")
    cleanup.callback(gate.open)
    front.inject(gate, "get")
    reader = subprocess.Popen(["dd", f"if={mounted.path}/f", f"of={mounted.path.parent}/copy",
                               "iflag=direct", "bs=48M", "count=1", "status=none"])
    cleanup.callback(reader.kill)
    wait_until(lambda: mounted.status()["read_bytes"] == 48 * MiB, "all the reads to begin")
    return mounted, gate, reader


@pytest.mark.threads
def test_reads_that_wait_hold_no_threads(held_reads):
    mounted, gate, reader = held_reads
    assert 0 < workers(mounted.status()["pid"]) < 48
    gate.open()
    assert reader.wait(60) == 0
    same = (mounted.path.parent / "copy").read_bytes() == expected(0, 48 * MiB)
    assert same


@pytest.mark.threads
def test_a_mount_that_is_stopped_first_answers_the_reads_that_wait(held_reads):
    mounted, gate, reader = held_reads
    pid = mounted.status()["pid"]
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: workers(pid) == 0, "the workers to end")
    gate.open()
    assert reader.wait(60) == 0
