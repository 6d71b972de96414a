"""A directory's mtime moves when its names change, and only then."""

import importlib.machinery
import os
import time
from pathlib import Path

import pytest

from harness import run, wait_until
from harness.synthetic import Stored, Synthetic
from harness.trees import shell
from support.mounts import counting

TTL = 0.05


def mtime(directory):
    return directory.stat().st_mtime_ns


def listed_mtime(directory):
    os.listdir(directory)
    return mtime(directory)


@pytest.mark.each_store
@pytest.mark.parametrize("attrs", ["on", "off"])
def test_the_time_follows_the_listing(bucket, mount, attrs):
    theirs = mount(bucket, attrs=attrs).path
    shell(theirs, "mkdir lib && touch lib/f1 lib/f4")
    ours = mount(bucket, attrs=attrs).path / "lib"
    for change in "touch f5", "rm f5", "mv f1 f2 && mv f4 f3", "mkdir sub":
        before = listed_mtime(ours)
        shell(theirs / "lib", change)
        assert listed_mtime(ours) > before, change
    before = mtime(ours)
    shell(theirs / "lib", "echo more >>f2 && chmod 600 f3 && touch sub/f")
    assert listed_mtime(ours) == before


def test_hidden_keys_do_not_count(gateway_bucket, mount):
    top = mount(gateway_bucket).path
    before = listed_mtime(top)
    gateway_bucket.fill({".s3rdmafs-probe-x": b"", ".s3rdmafs-lease-x": b""})
    assert listed_mtime(top) == before
    gateway_bucket.put("shown", b"")
    assert listed_mtime(top) > before


@pytest.mark.parametrize("commit", ["close", "background"])
def test_a_time_that_was_set_holds_until_a_real_change(bucket, mount, cache_dir, commit):
    top = mount(bucket, commit=commit, cache_dir=cache_dir).path
    shell(top, "mkdir d d/sub && cd d && touch a b c && mv a b && mv c e && rmdir sub")
    with open(top / "d/unsaved", "w"):
        os.utime(top / "d", ns=(1, 10**9))
        assert listed_mtime(top / "d") == 10**9
    assert listed_mtime(top / "d") == 10**9
    (top / "d/ours").touch()
    before = mtime(top / "d")
    bucket.put("d/theirs", b"")
    assert listed_mtime(top / "d") > before


def test_a_time_that_another_node_has_set_holds_too(bucket, mount):
    theirs, ours = mount(bucket).path / "d", mount(bucket, ttl=0).path / "d"
    theirs.mkdir()
    os.listdir(ours)
    (theirs / "f").touch()
    future = time.time_ns() + 1000 * 10**9
    os.utime(theirs, ns=(future, future))
    assert listed_mtime(ours) == listed_mtime(ours) == future
    (theirs / "g").touch()
    assert listed_mtime(ours) > future


def test_only_a_whole_listing_is_compared(synthetic):
    store = Synthetic([f"d/{'x' * 100}{number:04}" for number in range(900)], page=300)
    directory = synthetic(store)[0].path / "d"
    before = listed_mtime(directory)
    with os.scandir(directory) as entries:
        next(entries)
    assert mtime(directory) == listed_mtime(directory) == before
    store.keys.append("d/z")
    store.objects["d/z"] = Stored()
    assert listed_mtime(directory) > before


def test_the_time_outlives_the_inode(gateway_bucket, mount):
    gateway_bucket.fill({"d/": b"", "d/a": b""})
    mounted = mount(gateway_bucket)

    def forget():
        # A remount shrinks this filesystem's cache of names, and no other's.
        run("mount", "--internal-only", "-o", "remount,nosuid,nodev", mounted.path)
        return mounted.status()["inodes"] == 1

    os.listdir(mounted.path / "d")
    gateway_bucket.put("d/b", b"")
    before = listed_mtime(mounted.path / "d")
    wait_until(forget, "the kernel to forget the directory")
    assert mtime(mounted.path / "d") == before
    wait_until(forget, "the kernel to forget the directory")
    gateway_bucket.put("d/c", b"")
    assert listed_mtime(mounted.path / "d") > before


def test_with_an_endless_ttl_it_takes_a_refresh(gateway_bucket, mount):
    gateway_bucket.put("d/a", b"")
    mounted = mount(gateway_bucket, ttl="inf")
    before = listed_mtime(mounted.path / "d")
    run(mounted.program, "refresh", mounted.path)
    assert mtime(mounted.path / "d") == before
    gateway_bucket.put("d/b", b"")
    with counting(mounted) as made:
        assert mtime(mounted.path / "d") == before
    assert not made
    run(mounted.program, "refresh", mounted.path)
    assert mtime(mounted.path / "d") > before


@pytest.mark.parametrize("where", ["", "lib"])
def test_python_finds_a_module_that_another_node_has_added(bucket, mount, where):
    bucket.put(str(Path(where, "one.py")), b"")
    finder = importlib.machinery.FileFinder(str(mount(bucket, ttl=TTL).path / where),
                                            (importlib.machinery.SourceFileLoader, [".py"]))
    assert finder.find_spec("one") and not finder.find_spec("two")
    bucket.put(str(Path(where, "two.py")), b"")
    wait_until(lambda: finder.find_spec("two"), "the import cache to be refilled")


def test_a_stat_lists_no_directory_that_no_program_has(synthetic):
    mounted, front = synthetic(Synthetic(["d/f"]), ttl=0)
    assert mtime(mounted.path / "d") == mtime(mounted.path / "d")
    assert all("max-keys" in request.query for request in front.seen("list"))
