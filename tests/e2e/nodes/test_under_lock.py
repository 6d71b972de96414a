"""What the holder of a lock sees, and what its unlock stores."""

import contextlib
import errno
import fcntl
import os

import pytest

from harness import faults, wait_until
from support.locks import can_lock, leases
from support.mounts import fails_with


@contextlib.contextmanager
def flocked(file):
    fcntl.flock(file, fcntl.LOCK_EX)
    yield file
    fcntl.flock(file, fcntl.LOCK_UN)


@contextlib.contextmanager
def by_flock(top):
    with open(top / "lock") as file, flocked(file):
        yield


@contextlib.contextmanager
def by_creation(top):
    with open(top / "busy.lock", "x"):
        yield
    (top / "busy.lock").unlink()


each_lock = pytest.mark.parametrize("locked", [by_flock, by_creation])


@pytest.fixture
def pair(gateway_bucket, mount):
    gateway_bucket.put("lock")
    return mount(gateway_bucket, ttl="1h").path, mount(gateway_bucket, ttl="1h").path


def test_queue_in_a_file_that_stays_open(gateway_bucket, pair):
    """One node appends, and the other takes everything out."""
    gateway_bucket.put("queue")
    producer, consumer = (open(top / "queue", "r+b", 0) for top in pair)
    with producer, consumer:
        for item in b"one", b"two", b"three":
            with flocked(producer):
                assert producer.seek(0, os.SEEK_END) == 0
                producer.write(item)
            with flocked(consumer):
                assert os.pread(consumer.fileno(), 99, 0) == item
                consumer.truncate(0)
            assert gateway_bucket.get("queue") == b""


def test_holder_may_overwrite_what_the_last_one_appended(gateway_bucket, pair):
    (pair[0] / "table").write_bytes(b"a")
    with open(pair[1] / "table", "r+b", 0) as file, open(pair[1] / "table", "r+b", 0) as unlocked:
        with open(pair[0] / "table", "ab", 0) as other, flocked(other):
            other.write(b"b")
        with flocked(file):
            assert file.read() == b"ab"
            os.pwrite(file.fileno(), b"AB", 0)
        with fails_with(errno.ESTALE):
            unlocked.write(b"xy")
    assert gateway_bucket.get("table") == b"AB"


@each_lock
def test_listing_that_was_fetched_ahead_is_not_used(gateway_bucket, proxy, mount, locked):
    gateway_bucket.fill({"lock": b"", **{f"top/{name}/old": b"" for name in "abc"}})
    front = proxy(gateway_bucket.server)
    here = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", ttl="1h").path
    with locked(here):
        pass

    def has_fetched_ahead():
        os.listdir(here / "top"), os.listdir(here / "top/a")
        return any(each.query.get("prefix") == "top/c/" and each.status for each in front.requests)

    wait_until(has_fetched_ahead, "a listing ahead of the walk")
    gateway_bucket.put("top/c/new")
    with locked(here):
        assert os.listdir(here / "top/c") == ["new", "old"]


@each_lock
def test_directory_s_mtime_shows_the_last_holder_s_files(pair, locked):
    """Python's imports go by that."""
    (pair[0] / "lib").mkdir()
    assert not os.listdir(pair[1] / "lib")
    before = (pair[1] / "lib").stat().st_mtime_ns
    with locked(pair[0]):
        (pair[0] / "lib/module.py").touch()
    with locked(pair[1]):
        assert (pair[1] / "lib").stat().st_mtime_ns > before


@each_lock
def test_stat_shows_the_new_version_of_a_file_that_is_open(gateway_bucket, pair, locked):
    here = pair[0]
    gateway_bucket.fill({"state": b"", **{f"set/{i}": b"" for i in range(300)}})
    for size in range(1, 6):
        gateway_bucket.put(f"gone{size}")
        with open(here / "state") as old:
            assert os.access(here / f"gone{size}", os.F_OK)
            for path in (here / "set").iterdir():  # their names expire first
                path.stat()
            gateway_bucket.put("state", b"x" * size)
            gateway_bucket.s3.delete_object(Bucket=gateway_bucket.name, Key=f"gone{size}")
            with locked(here):
                seen = os.access(here / f"gone{size}", os.F_OK), (here / "state").stat().st_size
                assert seen == (False, size)
                assert os.fstat(old.fileno()).st_size == size - 1


def test_closing_a_locked_file_leaves_failures_for_sync_to_report(gateway_bucket, proxy, mount,
                                                                  cache_dir):
    gateway_bucket.put("lock")
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", cache_dir=cache_dir,
                    commit="background")
    front.inject(faults.error(403, "AccessDenied"), "put")
    (mounted.path / "result").write_text("x")
    with open(mounted.path / "lock") as lock:
        assert can_lock(lock)
    wait_until(lambda: not leases(gateway_bucket), "the unlock")
    top = os.open(mounted.path, os.O_RDONLY)
    try:
        with fails_with(errno.EACCES):
            os.fsync(top)
    finally:
        os.close(top)
