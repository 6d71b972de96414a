"""s3rdmafs warm: what it fetches, what it says, and what its ioctl allows."""

import contextlib
import errno
import fcntl
import os
import pty
import re
import shutil
import struct
import subprocess
import termios
import threading
from collections import Counter

import pytest

from harness import MiB, faults, program, run
from support.mounts import PART, blocks_in, fails_with, moved, noise, on_key

WARM_IOCTL = 1 << 30 | 16 << 16 | 0xD3 << 8 | 2  # as in fs/control/ioctl.h
DESCRIBE_IOCTL = 3 << 30 | 1424 << 16 | 0xD3 << 8 | 13
WARM_OBJECT_IOCTL = 3 << 30 | 1192 << 16 | 0xD3 << 8 | 14


def warm(*paths):
    result = run(program("s3rdmafs"), "warm", *paths, check=False)
    assert result.stdout == ""
    return result.returncode, result.stderr


def expect_failure(paths, *causes, status=1):
    actual, errors = warm(*paths)
    assert re.fullmatch("".join(f"s3rdmafs: error: .*{cause}.*\n" for cause in causes), errors)
    assert actual == status


@pytest.mark.smoke
def test_a_warm_tree_is_read_without_the_store_until_it_changes(bucket, mount, cache_dir):
    files = {"d/large": noise(5 * PART + 1), "d/e/f/deep": b"deep", "single": b"1",
             **{f"d/e/{number}": noise(number + 1) for number in range(50)}}
    for name, data in {**files, "unasked": b"no"}.items():
        bucket.put(name, data)
    mounted = mount(bucket, mem="32M", cache_dir=cache_dir)
    (mounted.path / "d/empty").write_bytes(b"")
    for _ in "cold", "warm already":
        assert warm(mounted.path / "d", mounted.path / "single") == (0, "")
        assert moved(mounted, "get") == sum(map(len, files.values()))
    mounted.kill()
    mounted.start()
    for name, data in files.items():
        assert hash((mounted.path / name).read_bytes()) == hash(data), name
    assert moved(mounted, "get") == 0

    bucket.put("d/large", new := noise(5 * PART + 1, seed=1))
    mounted.remount()
    assert hash((mounted.path / "d/large").read_bytes()) == hash(new)


@pytest.mark.parametrize("sizes", [[4 * PART], [1] * 4], ids=["one file", "many"])
@pytest.mark.threads
def test_requests_go_out_together(gateway_bucket, mount, proxy, cache_dir, sizes):
    for number, size in enumerate(sizes):
        gateway_bucket.put(f"f{number}", bytes(size))
    front, all_four = proxy(gateway_bucket.server), threading.Barrier(4, timeout=30)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, cache_dir=cache_dir)

    def meet(exchange):
        with contextlib.suppress(threading.BrokenBarrierError):
            all_four.wait()
        exchange.relay()

    rule = front.inject(meet, "get")
    assert warm(mounted.path) == (0, "")
    assert (rule.fired, all_four.broken) == (4, False)


def without_metadata(exchange):
    """List as a store does that cannot give metadata."""
    response = exchange.forward()
    response.body = re.sub(rb"<UserMetadata(/>|>.*?</UserMetadata>)", b"", response.body)
    exchange.reply(response)


@pytest.fixture(params=[True, False], ids=["metadata listed", "not listed"])
def lister(request, gateway_bucket, proxy):
    front = proxy(gateway_bucket.server)
    if not request.param:
        front.inject(without_metadata, "list")
    return front


def test_a_file_costs_one_request(gateway_bucket, mount, lister, cache_dir):
    """With ttl=0, nothing is saved merely because the test is quick."""
    files = {f"set/{number % 2}/{number}": noise(number * 100) for number in range(1, 81)}
    gateway_bucket.fill(files)
    mounted = mount(gateway_bucket, endpoint=lister.endpoint, rdma="off", cache_dir=cache_dir,
                    ttl=0)
    assert warm(mounted.path / "set") == (0, "")
    assert Counter((request.op, request.key) for request in lister.seen("get", "head")
                   if request.key in files) == {("get", key): 1 for key in files}


@pytest.mark.threads
def test_links_are_followed_and_each_file_counts_once(gateway_bucket, mount, lister, cache_dir):
    files = {"blobs/1": noise(10 * MiB), "blobs/2": b"two", "dir/f": b"f", "snap/own": b"own"}
    gateway_bucket.fill({**files, "blobs/unasked": b"no"})
    mounted = mount(gateway_bucket, endpoint=lister.endpoint, rdma="off", cache_dir=cache_dir,
                    cache_size="16M")
    top = mounted.path
    for name, target in {"snap/relative": "../blobs/1", "snap/absolute": top / "blobs/1",
                         "snap/chain": "../hop", "hop": "blobs/2", "snap/f": "../dir/f",
                         "snap/dir": "../dir", "dir/back": "../snap", "snap/here": ".",
                         "snap/same": "own", "latest": "snap"}.items():
        (top / name).symlink_to(target)
    for _ in "cold", "warm already":
        mounted.remount()
        assert warm(top / "latest") == (0, "")
    gets = Counter(request.key for request in lister.seen("get"))
    assert [gets[key] for key in [*files, "blobs/unasked"]] == [2, 1, 1, 1, 0]


def test_links_that_lead_to_nothing_are_named(gateway_bucket, mount, lister, cache_dir, tmp_path):
    mounted = mount(gateway_bucket, endpoint=lister.endpoint, cache_dir=cache_dir)
    top = mounted.path
    assert warm(top) == (0, f's3rdmafs: warning: nothing was fetched: "{top}" has no files\n')
    for name, target in {"dangles": "absent", "loops": "loops", "leaves": tmp_path}.items():
        (top / name).symlink_to(target)
    warnings = [f's3rdmafs: warning: skipping the link "{top}/{cause}' for cause in (
        'dangles": No such file or directory', 'leaves": it leads out of the mount',
        'loops": Too many levels of symbolic links')]
    mounted.remount()
    status, errors = warm(top)
    *skipped, last = errors.splitlines()
    assert (status, sorted(skipped)) == (1, warnings) and "error: nothing was fetched" in last
    expect_failure([top / "dangles"], "No such file")
    gateway_bucket.put("f", b"data")
    status, errors = warm(top)
    assert (status, sorted(errors.splitlines())) == (0, warnings)


def test_a_file_that_is_replaced_after_the_listing(gateway_bucket, mount, proxy, cache_dir):
    gateway_bucket.put("f", b"old")
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", cache_dir=cache_dir, ttl=0)

    def replace(exchange):
        gateway_bucket.put("f", b"longer")
        exchange.relay()

    front.inject(replace, "get", times=1)
    assert warm(mounted.path) == (0, "")
    mounted.remount()
    assert ((mounted.path / "f").read_bytes(), moved(mounted, "get")) == (b"longer", 0)


def test_another_user_warms_only_what_they_may_read(gateway_bucket, mount, cache_dir):
    mounted = mount(gateway_bucket, cache_dir=cache_dir, allow_other=True)
    for name, mode in ("public", 0o644), ("private", 0o600):
        (mounted.path / name).write_text(name)
        (mounted.path / name).chmod(mode)
    shutil.rmtree(cache_dir)
    mounted.remount()
    result = run("unshare", "--mount", "sh", "-ec", """
        mount --bind "$1" /mnt; mount --bind "$(dirname "$0")" /media
        exec setpriv --reuid=65534 --regid=65534 --clear-groups /media/s3rdmafs warm /mnt""",
                 mounted.program, mounted.path, check=False)
    assert result.returncode == 1 and 'private": Permission denied' in result.stderr
    assert moved(mounted, "get") == len("public")


def test_one_file_that_fails_does_not_stop_the_rest(gateway_bucket, mount, proxy, cache_dir):
    for name in "a", "bad\x1b", "c":
        gateway_bucket.put(name, b"data")
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, cache_dir=cache_dir)
    front.inject(faults.error(403, "AccessDenied"), "get", when=on_key("bad\x1b"))
    expect_failure([mounted.path / "absent", mounted.path], 'absent": No such file',
                   r'bad\\x1b": Permission denied', "not all was fetched: the cache holds 8 B")
    assert len(blocks_in(cache_dir)) == 2


def test_data_beyond_cache_size_is_refused_before_any_fetch(gateway_bucket, mount, cache_dir):
    for name in "d/a", "d.b":
        gateway_bucket.put(name, bytes(10 * MiB))
    mounted = mount(gateway_bucket, cache_dir=cache_dir, cache_size="16M")
    expect_failure([mounted.path], "20.0 MiB of data cannot fit in a cache of 16.0 MiB")
    assert moved(mounted, "get") == 0
    assert warm(*(f"{mounted.path}/{name}" for name in ("d/a", "d", "d/", "d/../d/a"))) == (0, "")


def test_data_that_fits_displaces_what_was_there(gateway_bucket, mount, cache_dir):
    mounted = mount(gateway_bucket, cache_dir=cache_dir, cache_size="48M")
    for name in "old", "new":
        gateway_bucket.put(name, bytes(36 * MiB))
        assert warm(mounted.path / name) == (0, "")
    mounted.remount()
    assert not any((mounted.path / "new").read_bytes().strip(b"\0"))
    assert moved(mounted, "get") == 0


def test_data_beyond_the_disk_is_found_out(gateway_bucket, mount, small_disk, tmp_path):
    gateway_bucket.put("f", bytes(30 * MiB))
    mounted = mount(gateway_bucket, cache_dir=small_disk(tmp_path / "disk", "20M"), cache_size="1G")
    expect_failure([mounted.path], "cannot fit: the cache holds .* of 30.0 MiB")


def test_what_cannot_be_warmed_is_named(gateway_bucket, mount, tmp_path):
    mounted = mount(gateway_bucket)
    (tmp_path / "link").symlink_to(mounted.path)
    os.mkfifo(tmp_path / "fifo")
    expect_failure([mounted.path], "has no cache_dir")
    expect_failure([tmp_path], "is not on an s3rdmafs mount")
    expect_failure([tmp_path / "link"], 'link" is on a mount that has no cache_dir')
    expect_failure([tmp_path / "fifo"], "neither a file nor a directory")
    expect_failure([], "needs a file or a directory", status=2)
    expect_failure(["-r", mounted.path], 'unexpected "-r"', status=2)
    expect_failure(["--", "-r"], '"-r": No such file')


def test_other_filesystems_are_left_alone(gateway_bucket, mount, small_disk, cache_dir):
    gateway_bucket.put("f", b"data")
    gateway_bucket.put("covered/f", b"hidden")
    mounted = mount(gateway_bucket, cache_dir=cache_dir, ttl="inf",
                    allow_other=True)  # or root could not mount a tmpfs inside another user's mount
    (small_disk(mounted.path / "covered", "1M") / "foreign").write_bytes(b"not ours")
    assert warm(mounted.path) == (0, "")
    assert moved(mounted, "get") == 4


@pytest.mark.parametrize("columns", [80, 30])
def test_a_terminal_gets_a_progress_bar(gateway_bucket, mount, cache_dir, columns):
    gateway_bucket.put("f", bytes(2 * PART))
    mounted, shown = mount(gateway_bucket, cache_dir=cache_dir), b""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with subprocess.Popen([mounted.program, "warm", mounted.path], stderr=terminal) as command:
        os.close(terminal)
        with fails_with(errno.EIO), open(screen, "rb", buffering=0) as output:
            while True:
                shown += output.read(4096)
    *frames, last, end = shown.decode().split("\r")
    assert (command.returncode, end) == (0, "\n")
    assert any(re.match(r"fetching \[ *\]   0% 0 B of 16", frame) for frame in frames)
    assert re.match(r"on disk  \[#*\] 100% 16.0 MiB", last)
    assert max(map(len, [*frames, last])) < columns


def test_the_ioctl_fetches_only_for_a_reader(gateway_bucket, mount, cache_dir):
    gateway_bucket.put("f", bytes(5 << 20))  # too large for an open to fetch
    mounted = mount(gateway_bucket, cache_dir=cache_dir)
    for code, name, flags, offset, warmth in [
        (errno.EBADF, "f", os.O_WRONLY, 0, 0),
        (errno.EISDIR, ".", os.O_RDONLY, 0, 0),
        (errno.EINVAL, "f", os.O_RDONLY, 1, 0),
        (errno.EINVAL, "f", os.O_RDONLY, 0, 1 << 32),
        (errno.ENOENT, "f", os.O_RDONLY, 0, 1),
    ]:
        descriptor = os.open(mounted.path / name, flags)
        with fails_with(code):
            fcntl.ioctl(descriptor, WARM_IOCTL, struct.pack("QQ", offset, warmth))
        os.close(descriptor)
    assert moved(mounted, "get") == 0


def test_the_ioctl_for_an_object_checks_its_arguments(gateway_bucket, mount, cache_dir):
    mounted = mount(gateway_bucket, cache_dir=cache_dir)
    directory = os.open(mounted.path, os.O_RDONLY)
    for code, key, etag in [(errno.EINVAL, b"", b"tag"), (errno.EINVAL, b"k" * 1025, b"tag"),
                            (errno.EINVAL, b"f", b""), (errno.EINVAL, b"f", b"a\r\nb"),
                            (errno.ESTALE, b"f", b"tag")]:
        with fails_with(code):
            fcntl.ioctl(directory, WARM_OBJECT_IOCTL,
                        bytearray(struct.pack("Q1025s128sQQQ", 4, key, etag, 0, 0, 0)))
    os.close(directory)


def test_an_outdated_version_is_not_offered_for_warming(gateway_bucket, mount, cache_dir):
    """A file's page of the listing may be gone from memory by the time that warm asks about it."""
    gateway_bucket.put("f", b"old")
    mounted = mount(gateway_bucket, cache_dir=cache_dir, ttl="inf")
    assert (mounted.path / "f").read_bytes() == b"old"
    directory, entry = os.open(mounted.path, os.O_RDONLY), struct.pack("1424s", b"f")
    fcntl.ioctl(directory, DESCRIBE_IOCTL, bytearray(entry))
    run(mounted.program, "refresh", mounted.path)
    with fails_with(errno.ENOENT):
        fcntl.ioctl(directory, DESCRIBE_IOCTL, bytearray(entry))
    os.close(directory)
