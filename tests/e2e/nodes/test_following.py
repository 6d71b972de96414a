"""An open file follows its object through an append or a change of attributes, and nothing else."""

import contextlib
import errno
import mmap
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB, faults, run, wait_until
from support.direct_client import DirectClient
from support.mounts import PART, Gate, counting, fails_with, moved, noise

LARGE = PART + 2 * MiB + 12345


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def opened(path, flags=os.O_RDONLY):
    """A file with no buffer and no read-ahead in the kernel."""
    file = open(os.open(path, flags), "r+b" if flags & os.O_RDWR else "rb", buffering=0)
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
    return file


def size_of(file):
    return os.fstat(file.fileno()).st_size


@pytest.mark.each_store
def test_tail_follows_a_log(bucket, mount, tmp_path):
    bucket.put("log", b"step 0\n")
    writer, reader = mount(bucket), mount(bucket, ttl="50ms")
    with (open(shown := tmp_path / "shown", "w") as output,
          open(writer.path / "log", "ab", buffering=0) as log,
          subprocess.Popen(["tail", "-s.02", "-f", reader.path / "log"], stdout=output) as tail):
        try:
            for step in range(1, 4):
                wait_until(lambda: shown.read_text().count("\n") == step, "the last line")
                log.write(b"step %d\n" % step)
                os.fsync(log.fileno())
            wait_until(lambda: shown.read_bytes() == bucket.get("log"), "the whole log")
        finally:
            tail.kill()


@pytest.mark.parametrize("options", [{}, {"attrs": "off"}, {"commit": "background"}], ids=str)
def test_a_reader_at_the_end_follows_many_commits(gateway_bucket, mount, cache_dir, options):
    one, two = (mount(gateway_bucket, ttl=0, cache_dir=cache_dir, **options) for _ in range(2))
    (one.path / "log").write_text("first\n")
    with open(one.path / "log") as own, open(one.path / "log", "a") as log:
        os.fsync(log.fileno())
        with open(two.path / "log") as other:
            number = os.fstat(other.fileno()).st_ino
            assert other.readlines() == ["first\n"]
            for line in (lines := [f"{step}\n" for step in range(20)]):
                print(line, end="", file=log, flush=True)
                os.fsync(log.fileno())
            assert other.readlines() == lines
            with open(two.path / "log", "a") as second:
                print("last", file=second, flush=True)
                os.fsync(second.fileno())
            assert own.readlines() == ["first\n", *lines, "last\n"]
            assert (two.path / "log").stat().st_ino == number


@pytest.mark.each_store
def test_a_read_of_a_version_that_is_gone_follows(bucket, mount):
    """With ttl=inf, nothing but the failed GET can tell."""
    bucket.put("f", data := noise(LARGE))
    writer, reader = mount(bucket), mount(bucket, ttl="inf")
    with (opened(reader.path / "f") as file,
          mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping):
        mapping.madvise(mmap.MADV_RANDOM)
        append(writer.path / "f", b"more")
        assert os.pread(file.fileno(), 100, MiB) == data[MiB:MiB + 100]
        (writer.path / "f").chmod(0o600)
        append(writer.path / "f", b" and more")
        assert mapping[PART:PART + 100] == data[PART:PART + 100]
        assert file.read() == data + b"more and more"
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600


def test_readers_that_race_with_following_see_only_the_log(gateway_bucket, mount):
    gateway_bucket.put("log", data := noise(MiB + 100))
    writer, reader = mount(gateway_bucket), mount(gateway_bucket, ttl=0)
    more = noise(30 * 700, 1)

    def follow(file):
        seen = file.read()
        while len(seen) < len(data + more) and not ended.is_set():
            seen += file.read(300)
        return seen

    ended = threading.Event()
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(open(reader.path / "log", "rb", 0)) for _ in range(4)]
        pool = stack.enter_context(ThreadPoolExecutor(len(files)))
        stack.callback(ended.set)
        results = pool.map(follow, files, timeout=120)
        for start in range(0, len(more), 700):
            append(writer.path / "log", more[start:start + 700])
        assert all(seen == data + more for seen in results)


def test_opens_that_race_with_following_see_no_padding(gateway_bucket, mount):
    """The kernel takes a while to drop the pages of a large file, and starts at the first."""
    def read_end(_):
        with open(reader.path / "log", "rb", 0) as file:
            return os.pread(file.fileno(), 4, size)

    gateway_bucket.put("log", b"a" * (size := 24 * MiB + 100))
    writer, reader = mount(gateway_bucket), mount(gateway_bucket, ttl=0)
    with ThreadPoolExecutor(6) as pool:
        for _ in range(3):
            (reader.path / "log").read_bytes()
            append(writer.path / "log", b"more")
            assert set(pool.map(read_end, range(6))) == {b"more"}
            size += 4


def test_a_direct_read_follows(gateway_bucket, mount, cleanup):
    gateway_bucket.put("f", data := noise(LARGE))
    writer, reader = mount(gateway_bucket), mount(gateway_bucket, ttl=0)
    client = DirectClient(cleanup, 2 * PART)
    descriptor = client.open(reader.path / "f")
    append(writer.path / "f", b"more")
    assert client.call("read", descriptor, 0, PART, 0) == PART
    assert client.bytes(0, PART) == data[:PART]
    append(writer.path / "f", b" and more")
    assert client.call("read", descriptor, 0, PART, LARGE + 4) == 9
    assert client.bytes(0, 9) == b" and more"


@pytest.mark.each_store
def test_an_open_file_shows_a_chmod_of_a_large_object(bucket, mount):
    writer, reader = mount(bucket), mount(bucket, ttl=0)
    (writer.path / "f").write_bytes(data := noise(LARGE))
    with opened(reader.path / "f") as file, opened(reader.path / "f", os.O_RDWR) as patcher:
        patcher.write(b"patch")
        (writer.path / "f").chmod(0o600)
        assert os.pread(file.fileno(), 100, PART) == data[PART:PART + 100]
        (writer.path / "f").chmod(0o640)
    assert bucket.get("f") == b"patch" + data[5:]
    assert (writer.path / "f").stat().st_mode & 0o777 == 0o640


@pytest.mark.each_store
def test_the_same_bytes_may_be_stored_again(bucket, mount):
    def by_rename():
        (writer.path / "tmp").write_bytes(data)
        (writer.path / "tmp").rename(writer.path / "f")

    writer, reader = mount(bucket), mount(bucket, ttl=0)
    (writer.path / "source").write_bytes(data := noise(LARGE))
    for store in (lambda: (writer.path / "f").write_bytes(data),
                  lambda: run("cp", writer.path / "source", writer.path / "f"),
                  lambda: bucket.put("f", data), by_rename):
        store()
        with opened(reader.path / "f") as file:
            store()
            assert os.pread(file.fileno(), 100, PART) == data[PART:PART + 100]
            assert os.path.samestat(os.fstat(file.fileno()), (reader.path / "f").stat())
        bucket.put("f", b"other")


@pytest.mark.parametrize("way", ["lost reply", "copy", "background", "upstream"])
def test_the_same_bytes_may_be_renamed_over_it(gateway_bucket, relay, mount, proxy, cache_dir, way):
    bucket, front, data = gateway_bucket, proxy(gateway_bucket.server), noise(LARGE)
    bucket.put("f", data)
    front.shows_renames = way != "copy"
    if way == "lost reply":
        front.inject(faults.lose_reply, "rename", times=1)
    options = {}
    if way == "background":  # with so little memory, the file is too large to be queued
        options = {"commit": "background", "cache_dir": cache_dir, "mem": "32M", "part_size": "5M"}
    writer = (mount(relay(bucket.server).view(bucket)) if way == "upstream" else
              mount(bucket, endpoint=front.endpoint, **options))
    with opened(mount(bucket, ttl=0).path / "f") as file:
        (writer.path / "tmp").write_bytes(data)
        with opened(writer.path / "tmp", os.O_RDWR) as moved_file:
            with counting(writer) as made:
                (writer.path / "tmp").rename(writer.path / "f")
                run(writer.program, "sync", writer.path)
            assert bucket.keys() == ["f"] and made["copy" if way == "copy" else "rename"]
            assert os.pread(file.fileno(), 100, PART) == data[PART:PART + 100]
            moved_file.write(b"patch")
    run(writer.program, "sync", writer.path)
    assert (bucket.get("f") == b"patch" + data[5:]) is True


@pytest.mark.parametrize("size", [3 * PART, 5 * PART], ids=["held", "streamed"])
def test_an_append_of_several_parts_is_followed(gateway_bucket, mount, size):
    gateway_bucket.put("f", b"head")
    writer, reader = mount(gateway_bucket, mem="128M"), mount(gateway_bucket, ttl=0)
    with opened(reader.path / "f") as file, counting(writer) as made:
        append(writer.path / "f", data := noise(size))
        assert file.read() == b"head" + data
    assert made["copy"] == (size > 4 * PART)


def test_following_keeps_what_is_cached(gateway_bucket, mount, cache_dir):
    gateway_bucket.put("f", data := noise(LARGE))
    writer = mount(gateway_bucket)
    reader = mount(gateway_bucket, ttl=0, cache_dir=cache_dir)
    for only_on_disk in False, True:
        assert (reader.path / "f").read_bytes() == data
        if only_on_disk:
            run(reader.program, "warm", reader.path / "f")
            reader.remount()
        with opened(reader.path / "f") as file:
            append(writer.path / "f", b"more")
            before = moved(reader, "get")
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert size_of(file) == len(data := data + b"more") and file.read() == data
            assert moved(reader, "get") - before < MiB


def copy(bucket, source, key):
    """Another tool's copy, which keeps all the metadata."""
    bucket.s3.copy_object(Bucket=bucket.name, Key=key,
                          CopySource={"Bucket": bucket.name, "Key": source})


def fork(bucket, path):
    """A copy is appended to elsewhere, and moved back over a log that has grown too."""
    copy(bucket, "backup", "other")
    append(path.with_name("other"), b"another way, and further")
    path.with_name("other").rename(path)


def restore(bucket, path):
    """An older version comes back with its metadata, and the same mount appends to that."""
    copy(bucket, "backup", "f")
    append(path, b"another way, and further")


def regrow(bucket, path):
    with open(path, "r+b") as file:
        file.truncate(3)
        file.seek(3)
        file.write(b"x" * 100)


def patch_and_append(bucket, path):
    with open(path, "r+b") as file:
        file.write(b"X")
        file.seek(0, os.SEEK_END)
        file.write(b"more")


def rewrite_then_append(bucket, path):
    path.write_bytes(path.read_bytes().upper())
    append(path, b"more")


def copy_metadata(bucket, path):
    bucket.put("f", b"x" * 100, Metadata=bucket.head("f")["Metadata"])


def copy_metadata_then_append(bucket, path):
    bucket.put("f", bucket.get("f").upper(), Metadata=bucket.head("f")["Metadata"])
    append(path, b"more")


@pytest.mark.each_store
def test_other_changes_are_not_followed(bucket, mount):
    writer, reader = mount(bucket, ttl=0), mount(bucket, ttl=0)
    for change in (fork, restore, regrow, patch_and_append, rewrite_then_append, copy_metadata,
                   copy_metadata_then_append):
        (path := writer.path / "f").write_bytes(b"start")
        append(path, b", on")
        copy(bucket, "f", "backup")
        append(path, b" and on")
        with opened(reader.path / "f") as file:
            assert file.read() == b"start, on and on"
            change(bucket, path)
            assert (size_of(file), file.read()) == (16, b""), change.__name__
            assert (reader.path / "f").read_bytes() == bucket.get("f"), change.__name__
            assert os.pread(file.fileno(), 100, 0) == b"start, on and on", change.__name__


def test_a_writer_does_not_overwrite_what_it_has_followed(gateway_bucket, mount):
    gateway_bucket.put("f", b"one")
    other, mounted = mount(gateway_bucket), mount(gateway_bucket, ttl=0)
    with opened(mounted.path / "f", os.O_RDWR) as file:
        append(other.path / "f", b"two")
        assert size_of(file) == 6
        with fails_with(errno.ESTALE):
            os.pwrite(file.fileno(), b"TWO", 3)
        with fails_with(errno.ESTALE):
            file.truncate(0)
        os.pwrite(file.fileno(), b"ONE", 0)
        os.pwrite(file.fileno(), b"three", 6)
    assert gateway_bucket.get("f") == b"ONEtwothree"


def test_an_open_file_does_not_depend_on_the_store(gateway_bucket, proxy, mount):
    gateway_bucket.put("f", b"one")
    front = proxy(gateway_bucket.server)
    writer = mount(gateway_bucket)
    reader = mount(gateway_bucket, endpoint=front.endpoint, ttl=0, timeout=600)
    with opened(reader.path / "f") as file:
        assert file.read() == b"one"
        front.inject(gate := Gate(), "head")
        append(writer.path / "f", b"two")
        for _ in range(100):
            assert size_of(file) == 3 and os.pread(file.fileno(), 100, 0) == b"one"
        gate.open()
        wait_until(lambda: size_of(file) == 6, "the append")
        assert file.read() == b"two"


def test_only_the_end_of_a_file_costs_a_request(gateway_bucket, mount):
    gateway_bucket.put("f", data := noise(MiB))
    reader = mount(gateway_bucket, ttl=0)
    with opened(reader.path / "f") as file:
        assert file.read(1) == data[:1]
        with counting(reader) as made:
            assert all(file.read(4096) for _ in range(200))
        assert not made


def test_the_ancestry_takes_no_room_from_xattrs(gateway_bucket, mount):
    writer, reader = mount(gateway_bucket), mount(gateway_bucket, ttl=0)
    (path := writer.path / "f").write_bytes(b"one")
    append(path, b"two")
    os.setxattr(path, "user.a", b"a" * 1280)
    append(path, b"three")
    assert (reader.path / "f").read_bytes() == b"onetwothree"
    assert os.listxattr(reader.path / "f") == ["user.a"]
