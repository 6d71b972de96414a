"""Unsaved data that outgrows the pool, and then the disk."""

import contextlib
import errno
import mmap
import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import KiB, MiB, run, wait_until
from harness.uring import WITHOUT_URING
from support.mounts import PART, blocks_in, expect_refusal, fails_with, noise

NEARLY_A_PART = noise(PART - 4096)


def scatter(file, parts):
    """Leave each part unfinished, so that none can be sent."""
    for part in range(parts):
        assert os.pwrite(file.fileno(), NEARLY_A_PART, part * PART) == len(NEARLY_A_PART)
    return bytes(4096).join([NEARLY_A_PART] * parts)


def scatter_until_full(file, error=errno.ENOSPC):
    """Return what the calls that succeeded have made of the file."""
    expected = bytearray()
    with fails_with(error):
        for offset in range(0, 40 * PART, MiB):
            count = os.pwrite(file.fileno(), NEARLY_A_PART[:MiB - 4096], offset)
            expected += bytes(offset - len(expected)) + NEARLY_A_PART[:count]
    return bytes(expected)


def open_files(mounted, directory):
    return [link for link, target in mounted.descriptors().items()
            if target.startswith(f"{directory}/")]


@pytest.mark.parametrize("how, reason", [({"io_uring": "off"}, "io_uring=off"),
                                         ({"wrapper": WITHOUT_URING}, "Operation not permitted")])
def test_plain_io_takes_over_from_io_uring(gateway_bucket, mount, cache_dir, how, reason):
    mounted = mount(gateway_bucket, mem="32M", cache_dir=cache_dir, **how)
    with open(mounted.path / "f", "w+b", buffering=0) as file:
        expected = scatter(file, 6)
    status = mounted.status()
    assert status["spill_write_bytes"] and status["spill_read_bytes"]
    assert not status["io_uring"] and reason in status["io_uring_reason"]
    lines = run(mounted.program, "status", mounted.path).stdout.splitlines()
    assert f"io_uring   off ({status['io_uring_reason']})" in lines
    for _ in "from the store", "from the disk":
        mounted.remount()
        assert hash((mounted.path / "f").read_bytes()) == hash(expected)
    assert mounted.status()["cache_read_bytes"]


def test_a_stream_needs_no_disk(gateway_bucket, mount):
    mounted = mount(gateway_bucket, mem="32M")
    (mounted.path / "f").write_bytes(NEARLY_A_PART * 10)
    assert mounted.status()["spill_write_bytes"] == 0


@pytest.mark.smoke
def test_spills_are_private_and_leave_nothing_behind(gateway_bucket, mount, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    mounted = mount(gateway_bucket, mem="32M", env={"TMPDIR": str(scratch)})
    with fails_with(errno.ENOTCONN), open(mounted.path / "f", "w+b", buffering=0) as file:
        scatter(file, 6)
        assert {link.stat().st_mode & 0o777 for link in open_files(mounted, scratch)} == {0o600}
        mounted.kill()
    assert os.listdir(scratch) == gateway_bucket.keys() == []


def test_a_tmpdir_under_the_mount_point_is_refused(gateway_bucket, mount, tmp_path, cache_dir):
    (tmp_path / "link").symlink_to("mnt0/tmp")
    expect_refusal(mount(gateway_bucket, start=False, env={"TMPDIR": str(tmp_path / "link")}),
                   "TMPDIR.*under the mount point")
    mount(gateway_bucket, env={"TMPDIR": str(tmp_path / "mnt1")}, cache_dir=cache_dir)


def test_cache_size_bounds_spills_without_a_cache_dir(gateway_bucket, mount):
    etag = gateway_bucket.put("other", b"data")["ETag"]
    mounted = mount(gateway_bucket, mem="32M", cache_size="16M", timeout=2)
    with open(mounted.path / "f", "wb", buffering=0) as file:
        expected = scatter_until_full(file)
        assert 8 * MiB < mounted.status()["disk_used_bytes"] <= 16 * MiB
        with open(mounted.path / "other", "r+b", buffering=0) as other, fails_with(errno.ENOSPC):
            os.pwrite(other.fileno(), NEARLY_A_PART[:MiB], 6 * MiB)
    assert hash(gateway_bucket.get("f")) == hash(expected)
    assert gateway_bucket.head("other")["ETag"] == etag
    assert mounted.status()["disk_used_bytes"] == 0
    assert "raise cache_size=" in mounted.log()


def test_a_full_disk_evicts_and_only_then_refuses(gateway_bucket, mount, small_disk, tmp_path):
    clean, unread = noise(12 * MiB, seed=1), noise(30 * MiB, seed=2)
    gateway_bucket.put("clean", clean)
    gateway_bucket.put("unread", unread)
    disk = small_disk(tmp_path / "disk", "24M")
    mounted = mount(gateway_bucket, mem="32M", cache_dir=disk, cache_size="1G", timeout=2)
    run(mounted.program, "warm", mounted.path / "clean")
    with open(mounted.path / "f", "w+b", buffering=0) as file:
        expected = scatter_until_full(file)
        assert blocks_in(disk) == []
        assert mounted.status()["spill_write_bytes"] > 20 * MiB
        assert hash((mounted.path / "clean").read_bytes()) == hash(clean)
        assert hash((mounted.path / "unread").read_bytes()) == hash(unread)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert hash(file.read()) == hash(expected)
    assert hash(gateway_bucket.get("f")) == hash(expected)
    run(mounted.program, "warm", mounted.path / "clean")


def test_a_mapping_that_finds_no_room_commits_early(gateway_bucket, mount):
    mounted, stored = mount(gateway_bucket, mem="32M", cache_size="16M", timeout=2), noise(2 * MiB)
    with open(mounted.path / "f", "w+b", buffering=0) as file:
        expected = scatter_until_full(file).ljust(10 * PART - len(stored), b"\0") + stored
        file.truncate(len(expected))
        with mmap.mmap(file.fileno(), 0) as view:
            view[-len(stored):] = stored
            view.flush()
    assert hash(gateway_bucket.get("f")) == hash(expected)
    assert "committing early, to make room" in mounted.log()


def test_more_files_spill_than_there_are_descriptors(gateway_bucket, mount):
    mounted = mount(gateway_bucket, mem="32M", wrapper=["prlimit", "--nofile=150"])
    contents = {f"f{number}": noise(5000, seed=number) for number in range(160)}
    with contextlib.ExitStack() as files:
        filler = files.enter_context(open(mounted.path / "filler", "w+b", buffering=0))
        os.unlink(filler.name)
        for part in range(3):  # each takes a whole extent, while there are any
            os.pwrite(filler.fileno(), b"x", (part + 1) * PART - 1)
        before = mounted.status()["spill_write_bytes"]
        for name, data in contents.items():
            files.enter_context(open(mounted.path / name, "wb", buffering=0)).write(data)
        assert mounted.status()["spill_write_bytes"] - before == 5000 * len(contents)
    root = gateway_bucket.server.root / gateway_bucket.name
    assert {name: (root / name).read_bytes() for name in contents} == contents


def test_a_lack_of_descriptors_is_not_blamed_on_the_disk(gateway_bucket, mount):
    mounted = mount(gateway_bucket, mem="32M")
    limits = resource.prlimit(mounted.pid, resource.RLIMIT_NOFILE)
    with open(mounted.path / "f", "wb", buffering=0) as file:
        resource.prlimit(mounted.pid, resource.RLIMIT_NOFILE, (10, limits[1]))
        scatter_until_full(file, errno.ENFILE)
        resource.prlimit(mounted.pid, resource.RLIMIT_NOFILE, limits)
    assert "LimitNOFILE=" in mounted.log() and "cache_size" not in mounted.log()


def test_an_unlinked_file_is_freed_under_no_shared_lock(gateway_bucket, mount):
    """The sanitized daemon aborts if it touches the disk under such a lock."""
    mounted = mount(gateway_bucket, mem="32M")
    with open(mounted.path / "f", "w+b", buffering=0) as file:
        os.unlink(file.name)
        scatter(file, 4)
        assert mounted.status()["disk_used_bytes"]
    wait_until(lambda: not mounted.status()["disk_used_bytes"], "its room to come back")


def test_a_thousand_open_files_stay_within_mem(new_gateway, new_bucket, mount, cleanup):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    bucket, piece = new_bucket(new_gateway(release=True)), 100 * KiB
    mounted = mount(bucket, release=True, mem="64M")
    files = [open(mounted.path / f"f{number}", "wb", buffering=0) for number in range(1000)]
    for start in 0, piece:
        for number, file in enumerate(files):
            file.write(NEARLY_A_PART[number + start:number + start + piece])
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda file: file.close(), files))
    print(f"a peak of {mounted.peak_rss() / MiB:.1f} MiB")
    assert mounted.peak_rss() < 128 * MiB
    for number in range(1000):
        stored = (bucket.server.root / bucket.name / f"f{number}").read_bytes()
        assert stored == NEARLY_A_PART[number:number + 2 * piece], number
