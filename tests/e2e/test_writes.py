"""Every way of writing gives what a local file would."""

import contextlib
import ctypes
import errno
import mmap
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import GiB, KiB, MiB, digest, run, wait_until
from harness.uring import uring_allowed
from support import (COLLAPSE_RANGE, KEEP_SIZE, PART, PUNCH_HOLE, ZERO_RANGE, fails_with, fallocate,
                     libc, noise)


class Twins:
    """A file on a mount and a local one, to which the same things are done."""

    SPAN = 48 * MiB  # half as much again as the pool, and ten parts
    SCALES = 100, 8 * KiB, 300 * KiB, 6 * MiB

    def __init__(self, mounted, local, seed):
        self.mounted, self.paths = mounted, (mounted.path / "f", local)
        self.random, self.noise = random.Random(seed), noise(2 * max(self.SCALES), seed)
        self.descriptors, self.spilled = [], 0
        self.open(os.O_RDWR | os.O_CREAT)

    def open(self, flags):
        self.flags, self.descriptors = flags, [os.open(path, flags) for path in self.paths]

    def close(self):
        while self.descriptors:
            os.close(self.descriptors.pop())

    @property
    def size(self):
        ours, local = (os.fstat(descriptor).st_size for descriptor in self.descriptors)
        assert ours == local
        return local

    def offset(self):
        """Anywhere, but often at the end of the file or close to that of a part."""
        edge = self.random.randrange(5 * MiB, self.SPAN, 5 * MiB) + self.random.randint(-2, 2)
        return self.random.choice([min(self.size, self.SPAN), edge,
                                   *self.random.sample(range(self.SPAN), 3)])

    def data(self):
        start = self.random.randrange(max(self.SCALES))
        return self.noise[start:start + self.random.randint(1, self.random.choice(self.SCALES))]

    def write(self):
        offset, data = self.offset(), self.data()
        for descriptor in self.descriptors:
            assert os.pwrite(descriptor, data, offset) == len(data)
        return offset, len(data)

    def stream(self):
        """Fill parts, so that they are sent before the commit."""
        offset = self.offset() // 2
        for step in range(self.random.randint(2, 4)):
            for descriptor in self.descriptors:
                os.pwrite(descriptor, self.noise[step:step + 5 * MiB], offset + step * 5 * MiB)
        return offset, step + 1

    def truncate(self):
        size, by_path = self.offset(), self.random.random() < 0.2
        for target in self.paths if by_path else self.descriptors:
            os.truncate(target, size)
        return size, by_path

    def allocate(self):
        mode = self.random.choice([0, PUNCH_HOLE | KEEP_SIZE, ZERO_RANGE, ZERO_RANGE | KEEP_SIZE])
        offset, length, size = self.offset(), len(self.data()), self.size
        ours, local = self.descriptors
        fallocate(ours, mode, offset, length)
        if mode:  # by hand, as not every local filesystem has these
            os.pwrite(local, bytes(max(min(length, size - offset), 0)), offset)
        if not mode & KEEP_SIZE:
            os.ftruncate(local, max(size, offset + length))
        return mode, offset, length

    def store(self):
        if self.flags & os.O_WRONLY or not self.size:
            return None
        offset = self.random.randrange(self.size)
        data = self.data()[:min(self.size - offset, MiB)]
        for descriptor in self.descriptors:
            with mmap.mmap(descriptor, 0) as view:
                view[offset:offset + len(data)] = data
        return offset, len(data)

    def read(self):
        offset, length, seen = self.offset(), len(self.data()), []
        for path in self.paths:
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                seen.append(hash(os.pread(file.fileno(), length, offset)))
        assert seen[0] == seen[1], (offset, length)
        return offset, length

    def expect_stored(self):
        assert self.mounted.bucket.digest("f") == digest(self.paths[1])

    def fsync(self):
        os.fsync(self.descriptors[0])
        self.expect_stored()

    def reopen(self):
        self.close()
        self.open(self.random.choice([os.O_RDWR, os.O_RDWR, os.O_WRONLY, os.O_WRONLY | os.O_TRUNC]))
        return oct(self.flags)

    def remount(self):
        self.close()
        self.spilled += self.mounted.status()["spill_write_bytes"]
        self.mounted.remount()
        self.expect_stored()
        assert digest(self.paths[0]) == digest(self.paths[1])
        self.open(os.O_RDWR)

    def play(self, steps):
        weights = {self.write: 50, self.read: 20, self.stream: 5, self.truncate: 5,
                   self.allocate: 5, self.store: 4, self.fsync: 2, self.reopen: 3, self.remount: 1}
        for action in self.random.choices(list(weights), weights.values(), k=steps):
            print(action.__name__, end=" ")
            print(action())
        self.remount()


@pytest.mark.parametrize("io_uring", ["on", "off"])
@pytest.mark.threads
def test_random_changes_match_a_local_file(bucket, mount, tmp_path, cache_dir, io_uring):
    seed = int(os.environ.get("S3RDMAFS_TEST_SEED", random.randrange(1 << 32)))
    print(f"S3RDMAFS_TEST_SEED={seed}")
    mounted = mount(bucket, mem="32M", part_size="5M", io_uring=io_uring,
                    cache_dir=cache_dir if seed % 2 else None)
    assert mounted.status()["io_uring"] == (io_uring == "on" and uring_allowed())
    with contextlib.closing(Twins(mounted, tmp_path / "local", seed)) as twins:
        for offset in range(Twins.SPAN - 1, 0, -5 * MiB):  # whatever the seed, some must spill
            for descriptor in twins.descriptors:
                os.pwrite(descriptor, b"x", offset)
        twins.play(int(os.environ.get("S3RDMAFS_TEST_STEPS", 120)))
    assert twins.spilled
    (tmp_path / "local").unlink()


@pytest.mark.parametrize("mode, offset, length, expected", [
    (0, 2, 3, b"0123456789"),
    (0, 8, 4, b"0123456789\0\0"),
    (KEEP_SIZE, 0, MiB, b"0123456789"),
    (PUNCH_HOLE | KEEP_SIZE, 2, 3, b"01\0\0\x0056789"),
    (PUNCH_HOLE | KEEP_SIZE, 8, GiB, b"01234567\0\0"),
    (ZERO_RANGE, 8, 4, b"01234567\0\0\0\0"),
    (ZERO_RANGE, 11, 1, b"0123456789\0\0"),
    (ZERO_RANGE | KEEP_SIZE, 8, 4, b"01234567\0\0"),
], ids=range(8))
def test_fallocate(gateway_bucket, mount, mode, offset, length, expected):
    gateway_bucket.put("f", b"0123456789")
    with open(mount(gateway_bucket, mem="32M").path / "f", "r+b", buffering=0) as file:
        assert file.read() == b"0123456789"
        fallocate(file.fileno(), mode, offset, length)
        assert os.pread(file.fileno(), 100, 0) == expected
    assert gateway_bucket.get("f") == expected


def test_what_the_grid_cannot_hold_is_refused_at_once(gateway_bucket, mount):
    etag = gateway_bucket.put("f", b"data")["ETag"]
    mounted, beyond = mount(gateway_bucket, mem="32M"), 2048 * GiB
    with open(mounted.path / "f", "r+b", buffering=0) as file:
        for code, call, *arguments in [
            (errno.EFBIG, os.pwrite, b"x", beyond),
            (errno.EFBIG, os.ftruncate, beyond),
            (errno.EFBIG, fallocate, 0, 0, beyond),
            (errno.EFBIG, fallocate, ZERO_RANGE, 0, beyond),
            (errno.EOPNOTSUPP, fallocate, COLLAPSE_RANGE, 0, 4096),
        ]:
            with fails_with(code):
                call(file.fileno(), *arguments)
        assert file.read() == b"data"
    assert gateway_bucket.head("f")["ETag"] == etag
    assert "raise part_size=" in mounted.log()


def test_holes_cost_nothing_and_read_as_zeros(gateway_bucket, mount):
    mounted, far = mount(gateway_bucket, mem="32M", cache_size="16M"), 1024 * GiB - 3
    with open(mounted.path / "f", "w+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"far", far)
        os.pwrite(file.fileno(), b"near", 5 * PART)
        assert os.pread(file.fileno(), 100, far - 2) == b"\0\0far"
        assert os.pread(file.fileno(), MiB, 500 * GiB) == bytes(MiB)
        assert mounted.status()["disk_used_bytes"] < MiB
        file.truncate(5 * PART + 2)
        file.truncate(7 * PART)
    assert gateway_bucket.get("f") == bytes(5 * PART) + b"ne" + bytes(2 * PART - 2)


@pytest.mark.threads
def test_many_writers_share_a_file(bucket, mount):
    path, data, stripe = mount(bucket, mem="32M").path / "f", noise(48 * MiB), 192 * KiB + 1
    offsets = range(0, len(data), stripe)

    def write(number):
        with open(path, "r+b", buffering=0) as file:
            for offset in offsets[number::8][::-1 if number % 2 else 1]:
                os.pwrite(file.fileno(), data[offset:offset + stripe], offset)

    path.touch()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(8)))
    assert hash(bucket.get("f")) == hash(data)


APPENDER = """
import os, sys
for batch in range(3):
    descriptor = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for line in range(50 * batch, 50 * batch + 50):
        os.write(descriptor, f"{sys.argv[2]} {line} {'x' * 37 * line}\\n".encode())
    os.close(descriptor)
"""


@pytest.mark.threads
def test_appends_of_many_processes_all_arrive_whole(bucket, mount):
    path, names = mount(bucket).path / "log", "abcdef"
    children = [subprocess.Popen([sys.executable, "-Sc", APPENDER, path, name]) for name in names]
    assert [child.wait(60) for child in children] == [0] * len(names)
    lines = bucket.get("log").decode().splitlines()
    assert sorted(lines, key=lambda line: line[0]) == [
        f"{name} {line} {'x' * 37 * line}" for name in names for line in range(150)]


def test_direct_io_in_place_agrees_with_the_page_cache(gateway_bucket, mount):
    data = bytearray(noise(3 * PART))
    gateway_bucket.put("f", bytes(data))
    path = mount(gateway_bucket, mem="32M").path / "f"
    direct = os.open(path, os.O_RDWR | os.O_DIRECT)
    with open(path, "rb") as cached, open(direct), mmap.mmap(-1, 3 * MiB) as aligned:
        assert cached.read() == data
        for offset in 2 * PART - MiB, 4096, 3 * PART - MiB:
            aligned[:] = data[offset:offset + 3 * MiB] = noise(3 * MiB, seed=offset)
            assert os.pwrite(direct, aligned, offset) == 3 * MiB
        assert os.preadv(direct, [aligned], 0) == 3 * MiB
        assert aligned[:] == data[:3 * MiB]
        assert os.pread(cached.fileno(), 4 * PART, 0) == data
    assert gateway_bucket.get("f") == data


def test_a_mapping_and_a_writer_that_bypasses_the_page_cache_agree(gateway_bucket, mount):
    path = mount(gateway_bucket).path / "f"
    with open(path, "wb", buffering=0) as writer:
        writer.write(b"." * 8192)
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
            view[0:6] = b"mapped"
            os.pwrite(writer.fileno(), b"written", 6)
            assert view[:14] == b"mappedwritten."
            view[13:18] = b"again"
    assert gateway_bucket.get("f") == b"mappedwrittenagain".ljust(8192, b".")


def test_stores_after_close_are_committed_at_the_unmapping(gateway_bucket, mount):
    gateway_bucket.put("f", bytes(8192))
    libc.mmap.restype, size = ctypes.c_void_p, ctypes.c_size_t(8192)
    with open(mount(gateway_bucket).path / "f", "r+b") as file:  # Python's would keep it open
        address = libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED,
                            file.fileno(), ctypes.c_long(0))
    ctypes.memmove(address + 4094, b"late", 4)
    assert libc.munmap(ctypes.c_void_p(address), size) == 0
    wait_until(lambda: gateway_bucket.get("f") == bytes(4094) + b"late" + bytes(4094), "the commit")


def test_truncating_by_path_does_not_wait_for_a_release(gateway_bucket, mount):
    """The kernel sends a release in its own time, so to the daemon the file may still be open."""
    gateway_bucket.put("f", b"0123456789")
    path = mount(gateway_bucket).path / "f"
    with open(path, "r+b"):
        for size in 4, 0:
            os.truncate(path, size)
            assert gateway_bucket.get("f") == b"0123"[:size]


def test_a_synchronous_write_is_stored_when_it_returns(gateway_bucket, mount):
    descriptor = os.open(mount(gateway_bucket).path / "f", os.O_WRONLY | os.O_CREAT | os.O_DSYNC)
    with open(descriptor, "wb", buffering=0) as file:
        for expected in b"ab", b"abab":
            file.write(b"ab")
            assert gateway_bucket.get("f") == expected


def test_fio_verifies_random_writes_far_beyond_mem(new_gateway, new_bucket, mount):
    mounted = mount(new_bucket(new_gateway(release=True)), release=True, mem="64M")
    job = ["fio", "--name=random", f"--filename={mounted.path}/f", "--size=512M", "--rw=randwrite",
           "--bsrange=4k-256k", "--ioengine=psync", "--verify=crc32c", "--verify_fatal=1",
           "--verify_state_save=0", "--randseed=1"]
    run(*job, timeout=150)
    print(f"a peak of {mounted.peak_rss() / MiB:.1f} MiB")
    assert mounted.peak_rss() < 128 * MiB
    assert mounted.status()["spill_write_bytes"] > 256 * MiB
    mounted.remount()
    run(*job, "--verify_only", timeout=150)
    assert mounted.peak_rss() < 128 * MiB
