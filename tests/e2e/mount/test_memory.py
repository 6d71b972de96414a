"""What the daemon holds beside the pool. On ucx the pool is shared memory, and so is left out."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import MiB, wait_until
from support.mounts import fails_with, noise, together

THREADS = 24


def private_memory(mounted):
    status = Path(f"/proc/{mounted.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024


def at_once(job):
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(job, range(THREADS)))


def test_one_writer_does_not_fill_a_buffer_for_each_thread(gateway_bucket, proxy, mount):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, release=True, mem="32M")
    front.inject(together(THREADS), "head", times=THREADS)
    mounted.status()  # until INIT is answered, the kernel sends one lookup at a time
    at_once(lambda number: (mounted.path / f"absent{number}").exists())
    before = private_memory(mounted)
    with open(mounted.path / "f", "wb", buffering=0) as file:
        for _ in range(2 * THREADS):
            os.pwrite(file.fileno(), noise(MiB), 0)
        assert private_memory(mounted) - before < 8 * MiB


def test_the_buffers_of_commits_are_given_back(gateway_bucket, proxy, mount):
    def patch(number):
        with open(mounted.path / str(number), "r+b", buffering=0) as file:
            file.write(b"new")

    gateway_bucket.fill({str(number): noise(MiB) for number in range(THREADS + 1)})
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, release=True, mem="128M")
    patch(THREADS)
    before = private_memory(mounted)
    front.inject(together(THREADS), "get", times=THREADS)
    at_once(patch)
    wait_until(lambda: private_memory(mounted) - before < 6 * MiB, "memory to be freed", 10)


def test_a_deleted_object_costs_no_second_block(gateway_bucket, mount):
    """A fence on ucx holds the block's old memory and its new at once."""
    gateway_bucket.put("f", noise(16 * MiB))
    mounted = mount(gateway_bucket, ttl="inf")
    with open(mounted.path / "f", "rb", buffering=0) as file:
        gateway_bucket.s3.delete_object(Bucket=gateway_bucket.name, Key="f")
        with fails_with(errno.ESTALE):
            os.pread(file.fileno(), 1, 12 * MiB)
    wait_until(lambda: not mounted.status()["quarantined_bytes"], "any fence to begin")
    assert mounted.status()["fences"] == 0
