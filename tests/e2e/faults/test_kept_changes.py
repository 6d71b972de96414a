"""What becomes of changes that could not be stored, and of uploads that were never finished."""

import errno
import os
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from harness import MiB, faults, personalities, run, wait_until
from support.mounts import PART, blocks_in, disk_usage, fails_with, moved, noise, on_key, python

KEY = "a b%\n.bin"

CLOSE_WHILE_MAPPED = """import ctypes
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.write(file, bytes(4))
ctypes.CDLL(None).mmap(None, 4, mmap.PROT_READ, mmap.MAP_PRIVATE, file, 0)
try:
    os.close(file)
except OSError as problem:
    print(problem.errno, flush=True)
sys.stdin.read()"""


def kept_by(mounted):
    """The path that the log last named, less its suffix."""
    return re.findall(r"kept (?:as|in) (\S+)\.data", mounted.log())[-1]


def data_of(kept):
    return Path(f"{kept}.data").read_bytes()


def ranges_of(kept):
    lines = [line.split() for line in Path(f"{kept}.txt").read_text().splitlines()]
    return [(line[0], int(line[1]), int(line[2])) for line in lines if len(line) == 3]


def lose_a_race(mounted, change, uploads=0):
    descriptor = os.open(mounted.path / KEY, os.O_WRONLY | os.O_CREAT)
    change(descriptor)
    mounted.bucket.put(KEY, b"the winner")
    with fails_with(errno.ESTALE):
        os.close(descriptor)
    assert mounted.bucket.get(KEY) == b"the winner"
    assert len(mounted.bucket.uploads()) == uploads
    mounted.bucket.delete(KEY)
    return kept_by(mounted)


def writing(data):
    return lambda descriptor: os.write(descriptor, data)


def usage(directory):
    return disk_usage(directory.rglob("*"))


@pytest.mark.parametrize("size", [10, 2 * PART + 1])
@pytest.mark.each_store
def test_the_loser_keeps_its_bytes(bucket, mount, cache_dir, size):
    mounted = mount(bucket, cache_dir=cache_dir)
    kept = lose_a_race(mounted, writing(noise(size)))
    assert re.search(r'(put|complete_upload) "a b.*someone else wrote it', mounted.log())
    assert "the whole file is kept" in mounted.log()
    mounted.remount()
    assert Path(kept).is_relative_to(cache_dir)
    assert data_of(kept) == noise(size)
    assert stat.S_IMODE(os.stat(f"{kept}.data").st_mode) == 0o600
    assert {"key a%20b%25%0A.bin", f"size {size}", "cause conflict", f"kept 0 {size}"} <= set(
        Path(f"{kept}.txt").read_text().splitlines())


def test_it_does_without_a_cache_dir_too(gateway_bucket, mount, tmp_path):
    mounted = mount(gateway_bucket)
    first, second = (lose_a_race(mounted, writing(data)) for data in (b"one", b"two"))
    mounted.unmount()
    assert (data_of(first), data_of(second)) == (b"one", b"two")
    assert Path(first).parent == Path(second).parent and Path(first).is_relative_to(tmp_path)
    assert stat.S_IMODE(Path(first).parent.stat().st_mode) == 0o700


def test_a_file_that_goes_as_one_large_put_is_kept(dc_mount, cache_dir):
    mounted, server = dc_mount(personalities.Versitygw(), mem="256M", cache_dir=cache_dir)
    assert data_of(lose_a_race(mounted, writing(noise(2 * PART + 1)))) == noise(2 * PART + 1)
    assert [request.size for request in server.seen("part") if request.key == KEY] == []


def test_the_note_says_what_each_range_is(bucket, mount, cache_dir):
    def patch(descriptor):
        os.pwrite(descriptor, b"head", 5)
        os.pwrite(descriptor, b"tail", 3 * PART + 96)

    bucket.put(KEY, noise(3 * PART))
    kept = lose_a_race(mount(bucket, cache_dir=cache_dir), patch)
    assert ranges_of(kept) == [("unchanged", 0, 5), ("kept", 5, 4), ("unchanged", 9, 3 * PART - 9),
                               ("zeros", 3 * PART, 96), ("kept", 3 * PART + 96, 4)]
    assert (data_of(kept)[5:9], data_of(kept)[-4:]) == (b"head", b"tail")


def test_a_spill_that_fills_the_budget_is_kept_within_it(gateway_bucket, mount, cache_dir):
    def scatter(descriptor):
        for index in range(10):
            os.pwrite(descriptor, noise(4 * MiB, index), index * PART)

    gateway_bucket.put(KEY, bytes(10 * PART))
    mounted = mount(gateway_bucket, mem="32M", cache_dir=cache_dir, cache_size="42M")
    kept = lose_a_race(mounted, scatter)
    assert mounted.status()["spill_write_bytes"] > 21 * MiB
    assert data_of(kept) == b"".join(noise(4 * MiB, n) + bytes(4 * MiB) for n in range(10))
    assert usage(cache_dir) <= 42 * MiB


def test_kept_files_have_their_room_until_they_are_deleted(gateway_bucket, mount, cache_dir):
    gateway_bucket.put("clean", noise(4 * MiB))
    mounted = mount(gateway_bucket, cache_dir=cache_dir, cache_size="16M")
    assert (mounted.path / "clean").read_bytes() == noise(4 * MiB)
    wait_until(lambda: len(blocks_in(cache_dir)) == 4, "the blocks")
    first = lose_a_race(mounted, writing(noise(14 * MiB)))
    assert len(blocks_in(cache_dir)) < 2

    mounted.remount()
    second = lose_a_race(mounted, writing(noise(7 * MiB)))
    assert re.search(r"lost are bytes \d+-7340031 \(No space left on device\)", mounted.log())
    # All of this one's bytes are in an open upload, so it takes no disk space.
    lose_a_race(mounted, writing(noise(14 * MiB)), uploads=1)
    assert mounted.kept()[-1]["bytes"]["uploaded"] == 14 * MiB
    mounted.recover("--discard", mounted.kept()[-1]["id"])
    assert data_of(first) == noise(14 * MiB)
    assert usage(cache_dir) <= 16 * MiB + 32768  # the extra is for the notes and directories

    for kept in first, second:
        os.unlink(f"{kept}.data")
    assert data_of(lose_a_race(mounted, writing(noise(14 * MiB)))) == noise(14 * MiB)


def test_a_loser_that_cannot_see_the_winner_keeps_its_bytes(gateway_bucket, proxy, mount):
    def write_and_lose_sight(descriptor):
        os.write(descriptor, b"ours")
        front.inject(faults.error(403, "AccessDenied"), "head", when=on_key(KEY))

    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off")
    assert data_of(lose_a_race(mounted, write_and_lose_sight)) == b"ours"


@pytest.mark.parametrize("rewrite", [False, True], ids=["refused", "cut off"])
def test_what_fails_as_the_daemon_stops_is_kept(bucket, front, mount, cache_dir, rewrite):
    mounted = mount(bucket, endpoint=front.endpoint, cache_dir=cache_dir)
    front.inject(faults.error(403, "AccessDenied"), "put")
    with fails_with(errno.EACCES):
        (mounted.path / "told").write_bytes(b"its program knows")
    if rewrite:
        bucket.put("f", b"old")
    descriptor = os.open(mounted.path / "f", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.write(descriptor, b"so far")
    os.kill(mounted.pid, signal.SIGTERM)
    mounted.expect_exit(1)
    with fails_with(errno.ENOTCONN):
        os.close(descriptor)
    assert {path.read_bytes() for path in cache_dir.rglob("*.data")} == {b"its program knows",
                                                                         b"so far"}


def test_a_release_that_the_unmount_drops_does_not_fail_the_daemon(bucket, front, mount):
    """The kernel tells of a file's last close only afterwards, and not if it is unmounted first.
    Here a mapping puts that off until the daemon has been stopped."""
    mounted = mount(bucket, endpoint=front.endpoint, rdma="off", timeout=1)
    front.inject(faults.error(500, "InternalError"), "put", when=on_key("f"))
    with subprocess.Popen([*python(CLOSE_WHILE_MAPPED), mounted.path / "f"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as program:
        assert int(program.stdout.readline()) == errno.EIO
        os.kill(mounted.pid, signal.SIGSTOP)
        wait_until(lambda: all(") T " in line for line in mounted.thread_files("stat")), "the stop")
    run("fusermount3", "-u", mounted.path)
    os.kill(mounted.pid, signal.SIGCONT)
    mounted.expect_exit(0)
    assert "files that still wait for the store: 1" in mounted.log()


def begin_upload(mounted, name):
    descriptor = os.open(mounted.path / name, os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, noise(2 * PART))
    return descriptor


def crash_in_an_upload(mounted, name):
    descriptor = begin_upload(mounted, name)
    mounted.kill()
    with fails_with(errno.ENOTCONN):
        os.close(descriptor)


def open_uploads(bucket):
    return sorted(upload["Key"] for upload in bucket.uploads())


def records_in(cache_dir):
    return list(cache_dir.glob("s3rdmafs-*/uploads/*"))


def test_a_crash_leaves_what_was_last_committed(bucket, mount):
    mounted = mount(bucket)
    descriptor = os.open(mounted.path / "f", os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, b"synced")
    os.fsync(descriptor)
    os.pwrite(descriptor, noise(3 * PART), 0)
    wait_until(lambda: moved(mounted, "put") > 2 * PART, "the parts")
    mounted.kill()
    with fails_with(errno.ENOTCONN):
        os.close(descriptor)
    assert bucket.get("f") == b"synced"


@pytest.mark.each_store
def test_the_next_mount_aborts_what_a_crash_left(bucket, mount, cache_dir):
    bucket.s3.create_multipart_upload(Bucket=bucket.name, Key="a b%")
    mounted = mount(bucket, cache_dir=cache_dir)
    (mounted.path / "finished").write_bytes(noise(2 * PART))
    assert records_in(cache_dir) == []
    crash_in_an_upload(mounted, "a b%")
    assert open_uploads(bucket) == ["a b%"] * 2
    mounted.start()
    wait_until(lambda: not records_in(cache_dir), "the abort")
    assert open_uploads(bucket) == ["a b%"]


def test_it_leaves_the_uploads_of_other_mounts(gateway_bucket, mount, cache_dir):
    crash_in_an_upload(mount(gateway_bucket, prefix="p", cache_dir=cache_dir), "f")
    busy = mount(gateway_bucket, cache_dir=cache_dir)
    writer = subprocess.Popen(["dd", f"of={busy.path}/f", "bs=1M"], stdin=subprocess.PIPE)
    writer.stdin.write(bytes(2 * PART))
    writer.stdin.flush()
    wait_until(lambda: len(records_in(cache_dir)) == 2, "the upload to begin")
    mount(gateway_bucket, cache_dir=cache_dir).unmount()
    mount(gateway_bucket, prefix="p", cache_dir=cache_dir, ro=True, rdma="off").unmount()
    assert open_uploads(gateway_bucket) == ["f", "p/f"]
    writer.stdin.close()
    assert writer.wait(60) == 0
    assert gateway_bucket.get("f") == bytes(2 * PART)


def test_a_record_lasts_until_its_abort_works(gateway_bucket, proxy, mount, cache_dir):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, cache_dir=cache_dir, rdma="off")
    crash_in_an_upload(mounted, "f")
    front.inject(faults.error(403, "AccessDenied"), "abort", times=1)
    mounted.start()
    wait_until(lambda: 'abort_upload "f": HTTP 403 AccessDenied' in mounted.log(), "the refusal")
    assert open_uploads(gateway_bucket) == ["f"]
    mounted.remount()
    wait_until(lambda: not records_in(cache_dir), "the abort")
    assert open_uploads(gateway_bucket) == []


@pytest.mark.parametrize("damage, stays", [
    (lambda text: text[:-5], False),
    (lambda text: re.sub(r"\nid .*", "\nid ", text), False),
    (lambda text: text.replace("upload 1", "upload 2"), True),
], ids=["cut short", "no id", "a later version"])
def test_a_record_that_cannot_be_read_aborts_nothing(gateway_bucket, mount, cache_dir, damage,
                                                     stays):
    gateway_bucket.put("f", b"old")
    mounted = mount(gateway_bucket, cache_dir=cache_dir)
    crash_in_an_upload(mounted, "f")
    [record] = records_in(cache_dir)
    record.write_text(damage(record.read_text()))
    record.with_name("not ours").write_text("")
    mounted.start()
    mounted.unmount()
    assert (record.exists(), record.with_name("not ours").exists()) == (stays, True)
    assert (open_uploads(gateway_bucket), gateway_bucket.get("f")) == (["f"], b"old")


def test_an_upload_that_fails_in_an_outage_is_aborted_after_it(gateway_bucket, proxy, mount):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, timeout=3)
    descriptor = begin_upload(mounted, "f")
    wait_until(lambda: moved(mounted, "put") == PART, "the second part")
    front.go_down()
    with pytest.raises(OSError):
        os.close(descriptor)
    assert open_uploads(gateway_bucket) == ["f"]
    front.heal()
    wait_until(lambda: not gateway_bucket.uploads(), "the abort")
