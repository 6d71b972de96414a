"""O_TMPFILE: a file that stays on its node until linkat gives it a name."""

import errno
import os
import stat
import tempfile

import pytest

from harness import MiB, faults, wait_until
from support.locks import can_lock, is_free
from support.mounts import counting, fails_with, noise, on_key


def unnamed(directory, data, flags=os.O_RDWR):
    file = open(os.open(directory, os.O_TMPFILE | flags, 0o640), "wb", buffering=0)
    assert file.write(data) == len(data)
    return file


def link(descriptor, path):
    """Python uses linkat, which can follow the link in /proc, only if it is given a directory."""
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor, follow_symlinks=True)


def contents(file):
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return os.pread(file.fileno(), 64 * MiB, 0)


@pytest.mark.each_store
@pytest.mark.parametrize("size", [0, 17 * MiB])
def test_a_link_stores_the_whole_file(bucket, mount, size):
    first, second, data = mount(bucket).path, mount(bucket).path, noise(size)
    (first / "d").mkdir()
    with unnamed(first, data) as file:
        os.setxattr(file.fileno(), "user.a", b"one")
        before = os.fstat(file.fileno())
        assert before.st_nlink == 0 and os.listdir(first) == ["d"]
        link(file.fileno(), first / "d/f.json")
        assert (second / "d/f.json").read_bytes() == data == contents(file)
        assert os.getxattr(second / "d/f.json", "user.a") == b"one"
        for info in os.fstat(file.fileno()), (first / "d/f.json").stat():
            assert (info.st_nlink, info.st_ino) == (1, before.st_ino)
        info = (second / "d/f.json").stat()
        assert (info.st_mode, info.st_mtime_ns) == (stat.S_IFREG | 0o640, before.st_mtime_ns)
        assert info.st_ctime_ns > before.st_ctime_ns
        assert bucket.head("d/f.json")["ContentType"] == "application/json"
        with fails_with(errno.EPERM):
            link(file.fileno(), first / "again")
        file.write(b"more")
    assert bucket.get("d/f.json") == data + b"more" and bucket.keys() == ["d/", "d/f.json"]


@pytest.mark.parametrize("options", [{"ttl": 0}, {"ttl": "inf"}, {"attrs": "off"},
                                     {"commit": "background"}], ids=str)
def test_it_can_be_linked_and_renamed_over_another(gateway_bucket, mount, cache_dir, options):
    gateway_bucket.put("f", b"old")
    mounted = mount(gateway_bucket, cache_dir=cache_dir, **options)
    assert os.listdir(mounted.path) == ["f"]
    with unnamed(mounted.path, b"new", os.O_WRONLY) as file:
        file.truncate(5)
        with fails_with(errno.EEXIST):
            link(file.fileno(), mounted.path / "f")
        link(file.fileno(), mounted.path / "draft")
        assert sorted(os.listdir(mounted.path)) == ["draft", "f"]
        (mounted.path / "draft").rename(mounted.path / "f")
    assert (mounted.path / "f").read_bytes() == b"new\0\0"
    mounted.unmount()
    assert gateway_bucket.get("f") == b"new\0\0" and gateway_bucket.keys() == ["f"]


def test_unlinked_it_sends_nothing_and_is_freed_at_close(gateway_bucket, mount):
    mounted, data = mount(gateway_bucket, mem="64M"), noise(60 * MiB)
    with counting(mounted) as made, tempfile.TemporaryFile(dir=mounted.path) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        assert contents(file) == data and os.listdir(mounted.path) == []
        assert mounted.status()["spill_write_bytes"]
        with fails_with(errno.ENOENT):  # Python gives O_EXCL, which forbids a link
            link(file.fileno(), mounted.path / "f")
    wait_until(lambda: not mounted.status()["dirty_bytes"], "the file to be freed")
    assert made.keys() <= {"head", "list"} and gateway_bucket.keys() == [] and mounted.kept() == []


def test_it_is_bounded_by_memory_and_disk_and_can_still_be_linked(gateway_bucket, mount, cache_dir):
    mounted = mount(gateway_bucket, mem="64M", cache_dir=cache_dir, cache_size="16M", timeout=3)
    data, size = noise(80 * MiB), 0
    with unnamed(mounted.path, b"") as file:
        with fails_with(errno.ENOSPC):
            while size < len(data):
                size += file.write(data[size:size + MiB])
        link(file.fileno(), mounted.path / "f")
    assert size > 32 * MiB and gateway_bucket.get("f") == data[:size]


@pytest.mark.each_store
@pytest.mark.parametrize("size, first_request", [(9, "put"), (17 * MiB, "create")])
def test_the_loser_of_a_race_keeps_its_file(bucket, front, mount, size, first_request):
    """Neither the same bytes nor conflict=replace may let the link succeed."""
    first, second = mount(bucket, endpoint=front.endpoint, conflict="replace"), mount(bucket)
    data = noise(size)

    def let_the_other_write_first(exchange):
        (second.path / "f").write_bytes(data)
        exchange.proxy.answer(exchange)

    front.inject(let_the_other_write_first, first_request, times=1, when=on_key("f"))
    with unnamed(first.path, data) as file:
        with fails_with(errno.EEXIST):
            link(file.fileno(), first.path / "f")
        assert (first.path / "f").stat().st_size == size and contents(file) == data
        link(file.fileno(), first.path / "g")
    assert bucket.get("g") == data and first.kept() == []
    wait_until(lambda: not bucket.uploads("f"), "the loser's upload to be aborted")


def test_a_name_that_another_node_has_taken_is_not_overwritten(gateway_bucket, mount):
    root = mount(gateway_bucket, ttl="inf").path
    assert os.listdir(root) == []
    gateway_bucket.fill({"file": b"theirs", "dir/f": b""})
    with unnamed(root, b"ours") as file:
        for name in "file", "dir":
            with fails_with(errno.EEXIST):
                link(file.fileno(), root / name)
    assert gateway_bucket.sizes() == {"dir/f": 0, "file": 6}


def test_a_link_takes_part_in_locks_across_nodes(gateway_bucket, mount):
    here, there = mount(gateway_bucket).path, mount(gateway_bucket).path
    with unnamed(here, b"ours") as file, open(there / "taken", "x"):
        with fails_with(errno.EEXIST):
            link(file.fileno(), here / "taken")
        assert can_lock(file)
        link(file.fileno(), here / "lock")
        assert not is_free(there / "lock") and not is_free(here / "lock")
    wait_until(lambda: is_free(there / "lock"), "the lock to be released")


def test_a_refused_link_can_be_repeated_and_costs_one_put(gateway_bucket, proxy, mount):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off")
    front.inject(faults.error(403, "AccessDenied"), "put", when=on_key("f"))
    with unnamed(mounted.path, b"data") as file:
        with fails_with(errno.EACCES):
            link(file.fileno(), mounted.path / "f")
        assert os.listdir(mounted.path) == [] and mounted.kept() == []
        front.heal()
        with counting(mounted) as made:
            link(file.fileno(), mounted.path / "f")
            file.close()
    assert made["put"] == 1 and gateway_bucket.get("f") == b"data"


def test_it_outlives_its_directory_and_its_descriptor(gateway_bucket, mount):
    root = mount(gateway_bucket).path
    (root / "d").mkdir()
    with unnamed(root / "d", b"data") as file:
        handle = os.open(f"/proc/self/fd/{file.fileno()}", os.O_PATH)
    try:
        (root / "d").rmdir()
        link(handle, root / "f")
    finally:
        os.close(handle)
    assert gateway_bucket.sizes() == {"f": 4} and (root / "f").read_bytes() == b"data"
