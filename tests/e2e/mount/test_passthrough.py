"""Cached files that the kernel reads by itself. These tests need root and Linux 6.9."""

import contextlib
import ctypes
import mmap
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import MiB, run, wait_until
from support.mounts import blocks_in, disk_usage, moved, noise

DATA = noise(12 * MiB + 5)
DATA_TAG, INDEX_TAG = b"WHOLE-1D".hex(), b"WHOLE-1I".hex()


@pytest.fixture
def dataset(gateway_bucket, mount, cache_dir):
    """dataset(**options): a mount that may use passthrough, of a bucket that has DATA in "f"."""
    gateway_bucket.put("f", DATA)
    return lambda **options: mount(gateway_bucket, **{
        "ro": True, "ttl": "inf", "cache_dir": cache_dir, "mem": "64M", **options})


def warm(mounted, name="f"):
    run(mounted.program, "warm", mounted.path / name)
    return mounted


def tagged(cache_dir, tag):
    [path] = [path for path in blocks_in(cache_dir) if tag in path.name]
    return path


def same(actual, expected=DATA):
    assert hash(bytes(actual)) == hash(expected)


def by_passthrough(mounted, name="f"):
    """Open the file by passthrough. That can take several tries, since the kernel tells the mount
    of a close only some time after the call has returned."""
    def attempt():
        before = mounted.status()["passthrough_opens"]
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(open(mounted.path / name, "rb", buffering=0))
            if mounted.status()["passthrough_opens"] > before:
                opened.append(file)
                stack.pop_all()
        return opened

    opened = []
    wait_until(attempt, "an open by passthrough")
    return opened[0]


def expect_no_reads_by_the_daemon(mounted):
    before = mounted.status()["read_bytes"]
    with by_passthrough(mounted) as file:
        same(file.read())
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
            same(pages)
    assert mounted.status()["read_bytes"] == before


def flip_a_bit(path, offset=5 * MiB + 1):
    """The file keeps its size and its mtime."""
    info = path.stat()
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)
    os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))


@pytest.mark.threads
@pytest.mark.parametrize("how", ["warm", "read", "warm by a writable mount"])
def test_a_cached_file_is_read_without_the_daemon_and_is_kept_once(dataset, cache_dir, how):
    """The writable mount leaves block files, as every mount of an earlier release does. There is
    then no room for a second copy."""
    mounted = dataset(cache_size="16M" if "writable" in how else "32M")
    if how == "read":
        same((mounted.path / "f").read_bytes())
    else:
        warm(mounted if how == "warm" else dataset(ro=None, cache_size="16M"))
    expect_no_reads_by_the_daemon(mounted)
    assert moved(mounted, "get") == (0 if "writable" in how else len(DATA))
    assert len(blocks_in(cache_dir)) == 2
    assert len(DATA) < disk_usage(cache_dir.rglob("*")) < 13 * MiB
    assert len(DATA) < mounted.status()["disk_used_bytes"] < 13 * MiB
    assert " opens by passthrough\n" in run(mounted.program, "status", mounted.path).stdout


def test_scattered_reads_take_only_their_own_space(dataset):
    mounted = dataset()
    with open(mounted.path / "f", "rb", buffering=0) as file:
        for offset in 0, 11 * MiB:
            assert os.pread(file.fileno(), 9, offset) == DATA[offset:][:9]
    mounted.remount()
    assert 2 * MiB < mounted.status()["disk_used_bytes"] < 6 * MiB


def test_a_file_is_verified_again_only_after_an_unclean_stop(dataset):
    mounted = warm(dataset())
    for stop, verified in (mounted.unmount, 0), (mounted.kill, len(DATA)), (mounted.unmount, 0):
        stop()
        mounted.start()
        expect_no_reads_by_the_daemon(mounted)
        assert (mounted.status()["cache_read_bytes"], moved(mounted, "get")) == (verified, 0)


def test_damage_below_the_filesystem_is_found_once_it_is_mounted_again(dataset, tmp_path, cleanup):
    """No timestamp shows this, just as after a power cut."""
    image, disk = tmp_path / "image", tmp_path / "disk"
    disk.mkdir()
    run("mkfs.ext4", "-q", "-b", 4096, "-I", 256, image, "48M")
    run("mount", "-o", "loop", image, disk)
    cleanup.callback(run, "umount", "--lazy", disk, check=False)
    mounted = warm(dataset(cache_dir=disk, cache_size="16M"))
    mounted.unmount()
    run("umount", disk)
    flip_a_bit(image, image.read_bytes().index(DATA[5 * MiB:5 * MiB + 4096]))
    run("mount", "-o", "loop", image, disk)
    mounted.start()
    same((mounted.path / "f").read_bytes())
    assert mounted.status()["damaged_blocks"] == 1
    expect_no_reads_by_the_daemon(mounted)


def test_damage_between_opens_gives_no_wrong_byte_and_heals(dataset, cache_dir):
    def append(path):
        with open(path, "ab") as file:
            file.write(b"more")

    mounted = warm(dataset())
    for tag, harm in [
        (DATA_TAG, flip_a_bit), (DATA_TAG, append), (DATA_TAG, Path.unlink),
        (DATA_TAG, lambda path: os.truncate(path, 3 * MiB + 1)),
        (DATA_TAG, lambda path: path.write_bytes(bytes(len(DATA)))),
        (INDEX_TAG, lambda path: path.write_bytes(noise(path.stat().st_size))),
        (INDEX_TAG, Path.unlink),
    ]:
        harm(tagged(cache_dir, tag))
        same((mounted.path / "f").read_bytes())
        mounted.remount()
        expect_no_reads_by_the_daemon(warm(mounted))
        assert len(DATA) < mounted.status()["disk_used_bytes"] < 13 * MiB


def test_a_new_open_does_not_join_one_whose_file_was_damaged(dataset, cache_dir):
    mounted = warm(dataset())
    with by_passthrough(mounted):
        flip_a_bit(tagged(cache_dir, DATA_TAG))
        with open(mounted.path / "f", "rb") as file:
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
                same(pages)


def test_a_deleted_cache_still_serves_its_readers_and_counts(dataset, cache_dir):
    mounted = warm(dataset())
    with by_passthrough(mounted) as file:
        os.kill(mounted.pid, signal.SIGSTOP)  # or it might make the directory again too soon
        os.waitpid(mounted.pid, os.WUNTRACED)
        shutil.rmtree(cache_dir)
        os.kill(mounted.pid, signal.SIGCONT)
        same(file.read())
        same(Path(f"/proc/self/fd/{file.fileno()}").read_bytes())
        wait_until(lambda: mounted.status()["disk_used_bytes"] == len(DATA), "the reservation")
    wait_until(lambda: mounted.status()["disk_used_bytes"] == 0, "the space to be released")
    expect_no_reads_by_the_daemon(warm(mounted))


def test_an_open_file_is_not_evicted_even_after_its_daemon_has_died(dataset, cache_dir):
    reader, other = warm(dataset(cache_size="16M")), dataset(cache_size="16M")
    other.bucket.put("g", DATA[::-1])
    file, in_use = by_passthrough(reader), tagged(cache_dir, DATA_TAG)
    reader.kill()
    with file:
        assert "cannot fit" in run(other.program, "warm", other.path / "g", check=False).stderr
        same(os.pread(file.fileno(), len(DATA) + 1, 0))
        assert in_use.stat().st_size == len(DATA)
        assert disk_usage(cache_dir.rglob("*")) <= 16 * MiB
    with by_passthrough(warm(other, "g"), "g") as file:
        same(file.read(), DATA[::-1])


def test_a_mapping_that_pins_the_cache_does_not_fail_a_writer(dataset, cache_dir, cleanup):
    """Python's own mmap would keep a descriptor open."""
    libc, length = ctypes.CDLL(None), ctypes.c_size_t(len(DATA))
    libc.mmap.restype = ctypes.c_void_p
    reader, writer = warm(dataset(cache_size="16M")), dataset(ro=None, cache_size="16M")
    with by_passthrough(reader) as file:
        address = libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(),
                            ctypes.c_long(0))
    cleanup.callback(libc.munmap, ctypes.c_void_p(address), length)
    pinned = tagged(cache_dir, DATA_TAG)
    wait_until(lambda: pinned not in map(Path.resolve, Path(f"/proc/{reader.pid}/fd").iterdir()),
               "the daemon to close the file")
    with open(writer.path / "g", "wb", buffering=0) as file:
        offset = 2048 * MiB
        while writer.status()["spill_write_bytes"] < 6 * MiB:
            offset -= 8 * MiB  # backwards and filling no part, so that nothing is uploaded
            os.pwrite(file.fileno(), DATA[:MiB], offset)
        assert 16 * MiB < writer.status()["disk_used_bytes"] <= 16 * MiB + len(DATA)
        file.truncate(0)
    same(ctypes.string_at(address, len(DATA)))


@pytest.mark.threads
def test_opens_of_every_kind_agree(dataset):
    """The kernel would fail an open with EIO if it differed from those that are in progress."""
    def read(flags):
        descriptor = os.open(mounted.path / "f", flags)
        try:
            assert os.pread(descriptor, 1001, 3 * MiB + 7) == DATA[3 * MiB + 7:][:1001]
        finally:
            os.close(descriptor)

    mounted = dataset()
    with open(mounted.path / "f", "rb"):
        warm(mounted)
        read(os.O_RDONLY)
        assert mounted.status()["passthrough_opens"] == 0
    with by_passthrough(mounted):
        read(os.O_DIRECT)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(read, [os.O_RDONLY, os.O_RDONLY, os.O_DIRECT] * 100))


def test_a_program_runs_from_an_overlay_on_the_mount(dataset, gateway_bucket, mount, tmp_path,
                                                     cleanup):
    program = mount(gateway_bucket, mem="64M").path / "echo"
    program.write_bytes(Path("/bin/echo").read_bytes() + DATA)
    program.chmod(0o755)
    mounted, top, empty = warm(dataset(), "echo"), tmp_path / "top", tmp_path / "empty"
    top.mkdir()
    empty.mkdir()
    run("mount", "-t", "overlay", "test", "-o", f"lowerdir={mounted.path}:{empty}", top)
    cleanup.callback(run, "umount", "--lazy", top)
    with by_passthrough(mounted, "echo"):
        assert run(top / "echo", "hello").stdout == "hello\n"
    assert mounted.status()["read_bytes"] == 0


@pytest.mark.parametrize("options, reason", [
    ({"passthrough": "off"}, "passthrough=off"),
    ({"ttl": 5}, "it needs ro, ttl=inf and cache_dir"),
])
def test_a_mount_without_passthrough_shares_the_cache(dataset, options, reason):
    warm(dataset())
    mounted = dataset(**options)
    same((mounted.path / "f").read_bytes())
    status = mounted.status()
    assert (status["passthrough"], status["passthrough_opens"]) == (False, 0)
    assert reason in status["passthrough_reason"]
    assert moved(mounted, "get") == 0


def test_a_cache_dir_on_overlayfs_is_read_by_the_daemon(dataset, small_disk, tmp_path, cleanup):
    disk = small_disk(tmp_path / "disk", "32M")
    for name in "lower", "upper", "work", "top":
        (disk / name).mkdir()
    run("mount", "-t", "overlay", "test", disk / "top", "-o",
        f"lowerdir={disk}/lower,upperdir={disk}/upper,workdir={disk}/work")
    cleanup.callback(run, "umount", "--lazy", disk / "top")
    mounted = warm(dataset(cache_dir=disk / "top"))
    same((mounted.path / "f").read_bytes())
    assert mounted.status()["passthrough_reason"] == "cache_dir is on overlayfs"
