"""An access time is kept if a program has set it. Reading never changes it."""

import os
import time

import pytest

from harness.trees import OLD, shell
from support.mounts import counting


def times(path):
    info = path.lstat()
    return info.st_atime_ns, info.st_mtime_ns


@pytest.mark.each_store
def test_another_node_sees_an_access_time(bucket, mount):
    first, second = mount(bucket).path, mount(bucket).path
    shell(first, "echo text >file; mkdir dir; ln -s file link; mkfifo fifo")
    names = "file", "dir", "link", "fifo"
    for name in names:
        os.utime(first / name, ns=(OLD, 2 * OLD), follow_symlinks=False)
    assert (second / "file").read_text() == "text\n"
    assert {times(root / name) for root in (first, second) for name in names} == {(OLD, 2 * OLD)}


@pytest.mark.parametrize("commit", ["close", "background"])
def test_it_moves_the_ctime_and_outlasts_other_changes(gateway_bucket, mount, cache_dir, commit):
    mounted = mount(gateway_bucket, commit=commit, cache_dir=cache_dir)
    shell(mounted.path, "echo text >file; mkdir dir; touch dir/entry")
    for path in mounted.path / "file", mounted.path / "dir":
        mtime, began = path.stat().st_mtime_ns, time.time_ns()
        shell(mounted.path, f"touch -ca -d @1000 {path.name}")
        assert times(path) == (1000 * 10**9, mtime) and path.stat().st_ctime_ns > began
    shell(mounted.path, "echo more >>file; touch -m file; chmod 600 file; mv file dir/moved")
    mounted.remount()
    assert {(mounted.path / name).stat().st_atime for name in ("dir", "dir/moved")} == {1000}
    shell(mounted.path, "touch dir/moved")
    atime, mtime = times(mounted.path / "dir/moved")
    assert atime == mtime > began


def test_without_one_the_mtime_is_shown_and_repeating_it_stores_nothing(gateway_bucket, mount):
    for key in "file", "dir/":
        gateway_bucket.put(key, Metadata={"mtime": "2000.000000000"})
    mounted = mount(gateway_bucket)
    (mounted.path / "dir/entry").touch()
    with counting(mounted) as made:
        for path in mounted.path / "file", mounted.path / "dir":
            os.utime(path, (path.stat().st_atime, 2000))  # as rsync does
            assert times(path) == (2000 * 10**9,) * 2
    assert not made["put"] and not made["copy"]


def test_it_goes_up_with_the_data(gateway_bucket, mount, tmp_path):
    (tmp_path / "source").write_text("text")
    os.utime(tmp_path / "source", ns=(OLD, 2 * OLD))
    mounted = mount(gateway_bucket)
    with counting(mounted) as made:
        shell(mounted.path, 'cp -p "$SOURCE" copy; touch new', SOURCE=tmp_path / "source")
    assert (made["put"], made["copy"]) == (2, 0)
    assert times(mount(gateway_bucket).path / "copy") == (OLD, 2 * OLD)
