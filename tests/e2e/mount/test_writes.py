"""Every way of writing gives what a local file would."""

import ctypes
import errno
import mmap
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import GiB, KiB, MiB, run, wait_until
from support.mounts import (COLLAPSE_RANGE, KEEP_SIZE, PART, PUNCH_HOLE, ZERO_RANGE, fails_with,
                            fallocate, libc, moved, noise)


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
    # Use libc's mmap, because Python's would keep a descriptor of the file open.
    with open(mount(gateway_bucket).path / "f", "r+b") as file:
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


def test_a_stream_that_is_cut_back_by_whole_parts_is_stored(bucket, mount):
    """Ceph wants all the parts of an upload, and the first ones are no longer at hand."""
    mounted, data = mount(bucket, mem="32M"), noise(7 * PART)
    with open(mounted.path / "f", "wb", 0) as file:
        file.write(data)
        wait_until(lambda: moved(mounted, "put") >= 6 * PART, "the parts")
        file.truncate(6 * PART - 9)
    assert bucket.get("f") == data[:6 * PART - 9]
    assert bucket.uploads() == []
