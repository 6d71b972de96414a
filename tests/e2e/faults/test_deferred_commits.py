"""A whole file whose commit outlasts `timeout` waits on this host, and is stored unasked."""

import errno
import mmap
import os
import re
import stat
import subprocess

import pytest

from harness import MiB, faults, run, wait_until
from support.mounts import PART, causes, fails_with, noise, python

WRITES = "put", "create", "part", "copy", "copy_part", "complete"
OUTAGE = faults.error(500, "InternalError")


@pytest.fixture
def mounted(bucket, mount, front, cache_dir):
    """A mount that has already probed the store's preconditions, so that a test's `timeout` is
    spent on its own commit alone."""
    mounted = mount(bucket, endpoint=front.endpoint, timeout=3, mem="32M", cache_dir=cache_dir)
    (mounted.path / "d").mkdir()
    for _ in range(2):
        (mounted.path / "d/old").write_bytes(b"old")
    return mounted


def write_in_outage(front, path, data, mode="wb", ops=WRITES):
    """Write a file whose close fails because the store is down. The store stays down afterwards."""
    file = open(path, mode, 0)
    file.write(data)
    front.inject(OUTAGE, *ops)
    with fails_with(errno.EIO):
        file.close()


def await_stored(mounted):
    wait_until(lambda: not mounted.status()["waiting_files"], "the files to be stored")


def end_outage(mounted, front):
    front.heal()
    return run(mounted.program, "sync", mounted.path, check=False).returncode


@pytest.mark.threads
def test_it_stays_visible_and_is_stored_once_the_store_is_back(bucket, front, mounted):
    write_in_outage(front, mounted.path / "d/new", data := noise(MiB))
    write_in_outage(front, mounted.path / "d/old", b" and more", "ab")
    assert (bucket.head("d/new"), bucket.get("d/old")) == (None, b"old")
    assert sorted(os.listdir(mounted.path / "d")) == ["new", "old"]
    assert (mounted.path / "d/new").read_bytes() == data
    assert (mounted.path / "d/old").read_bytes() == b"old and more"
    before = (mounted.path / "d/new").stat()
    assert causes(mounted) == [("d/new", "outage"), ("d/old", "outage")]
    assert re.search(r"KEPT +2 on this host \(1.0 MiB\), 2 of them",
                     run(mounted.program, "status", mounted.path).stdout)
    front.heal()
    await_stored(mounted)
    assert (bucket.get("d/new"), bucket.get("d/old")) == (data, b"old and more")
    assert mounted.kept() == []
    assert run(mounted.program, "umount", mounted.path).stderr == ""
    mounted.remount()
    after = (mounted.path / "d/new").stat()
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)


@pytest.mark.threads
def test_it_outlasts_a_crash_with_the_parts_that_were_dropped(bucket, front, mounted):
    write_in_outage(front, mounted.path / "d/new", data := noise(5 * PART + 9), ops=["complete"])
    [change] = mounted.kept()
    assert change["bytes"]["uploaded"] >= PART
    mounted.kill()
    mounted.start()
    assert (mounted.path / "d/new").stat().st_size == len(data)
    front.heal()
    await_stored(mounted)
    assert bucket.get("d/new") == (mounted.path / "d/new").read_bytes() == data
    assert (bucket.uploads(), mounted.kept()) == ([], [])


def test_the_next_mount_takes_it_up_without_a_cache_dir_too(gateway_bucket, proxy, mount):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, timeout=2, rdma="off")
    write_in_outage(front, mounted.path / "new", b"data")
    result = run(mounted.program, "umount", mounted.path, check=False)
    assert result.returncode == 1 and "1 file still waits for the store" in result.stderr
    place = re.search(r'1 change is kept on this host \(4 B\); see "s3rdmafs recover (.*)"',
                      result.stderr)[1]
    mounted.expect_exit(0)
    assert "the store failed for too long" in run(mounted.program, "recover", place).stdout
    front.heal()
    mounted.start()
    wait_until(lambda: gateway_bucket.head("new"), "the commit")


@pytest.mark.parametrize("how", ["s3rdmafs umount", "fusermount3 -u"])
def test_unmounting_tries_once_more(bucket, front, mounted, how):
    write_in_outage(front, mounted.path / "new", b"data")
    front.heal()
    run(*[mounted.program if word == "s3rdmafs" else word for word in how.split()], mounted.path)
    mounted.expect_exit(0)
    assert bucket.get("new") == b"data"


@pytest.mark.threads
def test_rm_and_mv_act_on_it(bucket, front, mounted):
    for name in "removed", "moved", "d/old":
        write_in_outage(front, mounted.path / name, name.encode(), ops=["put"])
    (mounted.path / "removed").unlink()
    (mounted.path / "d/old").unlink()
    (mounted.path / "moved").rename(mounted.path / "d/final")
    with fails_with(errno.ENOTEMPTY):
        (mounted.path / "d").rmdir()
    mounted.kill()
    mounted.start()
    assert causes(mounted) == [("d/final", "outage")]
    assert end_outage(mounted, front) == 0
    assert bucket.keys() == ["d/", "d/final"] and bucket.get("d/final") == b"moved"


def test_a_rename_or_chmod_that_needs_the_store_stores_it_first(bucket, front, mounted):
    write_in_outage(front, mounted.path / "d/old", b" and more", "ab")
    write_in_outage(front, mounted.path / "new", b"data")
    with open(mounted.path / "d/old", "rb") as reader:
        front.heal()
        (mounted.path / "d").rename(mounted.path / "e")
        (mounted.path / "new").chmod(0o600)
        assert reader.read() == bucket.get("e/old") == b"old and more"
    assert bucket.keys() == ["e/", "e/old", "new"] and mounted.kept() == []
    assert bucket.head("new")["Metadata"]["mode"] == "0100600"


def test_later_changes_go_on_from_it(bucket, front, mounted):
    for data, mode in (b"first", "wb"), (b"second", "wb"), (b", third", "ab"):
        write_in_outage(front, mounted.path / "d/old", data, mode)
    assert causes(mounted) == [("d/old", "outage")]
    with open(mounted.path / "d/old", "ab") as file:
        front.heal()
        file.write(b", fourth")
    assert bucket.get("d/old") == b"second, third, fourth" and mounted.kept() == []
    assert run(mounted.program, "umount", mounted.path).stderr == ""


@pytest.mark.threads
def test_a_killed_rewrite_leaves_the_file_that_is_waiting(bucket, front, mounted):
    write_in_outage(front, path := mounted.path / "d/old", b"good")
    run(*python("f = open(sys.argv[1], 'w+b', 0); f.write(bytes(9999)); os.kill(os.getpid(), 9)"),
        path, check=False)
    wait_until(lambda: not mounted.status()["writers"], "its release")
    with open(path, "ab") as file:
        assert path.read_bytes() == b"good"
        assert causes(mounted) == [("d/old", "killed"), ("d/old", "outage")]
        front.heal()
        file.write(b", and more")
    assert bucket.get("d/old") == b"good, and more"


def test_what_was_emptied_stays_empty(bucket, front, mounted):
    write_in_outage(front, mounted.path / "d/old", b"")
    with open(mounted.path / "d/old", "ab") as file:
        os.utime(file.fileno())
        front.heal()
    assert bucket.get("d/old") == b""


def test_a_child_that_still_has_the_descriptor_holds_nothing_up(bucket, front, mounted, cleanup):
    file = open(mounted.path / "new", "wb")
    child = subprocess.Popen(["sleep", "999"], stdout=file)
    cleanup.callback(child.wait), cleanup.callback(child.kill)
    file.write(b"data")
    front.inject(OUTAGE, "put")
    with fails_with(errno.EIO):
        file.close()
    front.heal()
    await_stored(mounted)
    assert bucket.get("new") == b"data"


def test_a_failed_handle_fails_no_other_and_its_mapping_goes_on(bucket, front, mounted):
    old = os.open(mounted.path / "d/old", os.O_RDWR)
    pages = mmap.mmap(old, 0)
    pages[0] = ord("O")
    front.inject(OUTAGE, "put")
    with fails_with(errno.EIO):
        os.fsync(old)
    front.heal()
    with open(mounted.path / "d/old", "ab", 0) as new:
        new.write(b"er")
        with fails_with(errno.EIO):
            os.ftruncate(old, 0)
    pages[1] = ord("L")
    pages.close()
    with fails_with(errno.EIO):
        os.close(old)
    assert end_outage(mounted, front) == 0 and bucket.get("d/old") == b"OLder"


def test_a_slow_store_gets_it(gateway_bucket, proxy, mount):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, timeout=7, rdma="off")
    write_in_outage(front, mounted.path / "new", b"data")
    front.heal()
    front.inject(faults.delay(1.8), "list")  # a slow listing must not make the retry give up
    await_stored(mounted)
    assert gateway_bucket.get("new") == b"data"


def test_a_rewrite_that_fails_unfinished_is_not_stored_unasked(bucket, front, mounted):
    """The commit fails while the writer is still at work, so the file may be only a fragment."""
    front.inject(OUTAGE, *WRITES)
    file = os.open(mounted.path / "d/old", os.O_WRONLY | os.O_TRUNC | os.O_DSYNC)
    for call in lambda: os.write(file, b"the first block"), lambda: os.close(file):
        with fails_with(errno.EIO):
            call()
    front.heal()
    front.inject(OUTAGE, "part")
    file = os.open(mounted.path / "d/old", os.O_WRONLY | os.O_TRUNC)
    os.write(file, bytes(2 * PART))
    wait_until(lambda: 'upload_part "d/old"' in mounted.log(), "the part to fail")
    for call in lambda: os.fchmod(file, 0o600), lambda: os.close(file):
        with fails_with(errno.EIO):
            call()
    assert end_outage(mounted, front) == 1
    assert bucket.get("d/old") == b"old" and causes(mounted) == [("d/old", "failed-write")] * 2


def test_a_reader_keeps_it_when_it_is_removed(front, mounted):
    write_in_outage(front, mounted.path / "d/old", b" and more", "ab")
    with open(mounted.path / "d/old", "rb") as reader:
        (mounted.path / "d/old").unlink()
        assert reader.read() == b"old and more"
    assert mounted.kept() == []


@pytest.mark.each_store
def test_a_commit_that_did_arrive_is_known_for_ours(bucket, front, mounted):
    def arrive_and_go_dark(exchange):
        exchange.forward()
        front.inject(OUTAGE)
        exchange.reset()

    file = open(mounted.path / "d/old", "ab")
    file.write(b" and more")
    front.inject(arrive_and_go_dark, "put", times=1)
    with fails_with(errno.EIO):
        file.close()
    assert end_outage(mounted, front) == 0
    assert bucket.get("d/old") == (mounted.path / "d/old").read_bytes() == b"old and more"
    assert mounted.kept() == []


def test_it_is_not_stored_over_what_others_have_done_meanwhile(bucket, front, mounted):
    bucket.fill({"e/": b"", "deleted": b"old"})
    for name in "d/old", "deleted", "e/orphan", "taken":
        write_in_outage(front, mounted.path / name, b"ours")
    bucket.fill({"d/old": b"theirs", "taken/f": b"theirs"})
    bucket.delete("deleted"), bucket.delete("e/")
    wait_until(lambda: not mounted.status()["waiting_files"], "the mount to look again")
    assert end_outage(mounted, front) == 1
    assert causes(mounted) == [("d/old", "conflict"), ("deleted", "conflict"),
                               ("e/orphan", "orphaned"), ("taken", "conflict")]
    assert bucket.keys() == ["d/", "d/old", "taken/f"]
    assert (mounted.path / "d/old").read_bytes() == b"theirs"
    assert not (mounted.path / "deleted").exists()


def test_a_chmod_elsewhere_meanwhile_stays(gateway_bucket, proxy, mount):
    front = proxy(gateway_bucket.server)
    gateway_bucket.put("f", b"old", Metadata={"mode": "0100644"})
    mounted = mount(gateway_bucket, endpoint=front.endpoint, timeout=2, rdma="off")
    write_in_outage(front, mounted.path / "f", b"new")
    (mount(gateway_bucket).path / "f").chmod(0o600)
    assert end_outage(mounted, front) == 0
    assert gateway_bucket.get("f") == b"new"
    assert stat.S_IMODE((mounted.path / "f").stat().st_mode) == 0o600


def test_a_lock_file_and_a_fragment_are_not_stored_unasked(bucket, front, mounted):
    write_in_outage(front, mounted.path / "lock", b"1234", "xb")
    file = os.open(mounted.path / "fragment", os.O_WRONLY | os.O_CREAT)
    os.write(file, b"the first half")
    for call in os.fsync, lambda file: os.write(file, b"the second"), os.close:
        with fails_with(errno.EIO):
            call(file)
    file = os.open(mounted.path / "stream", os.O_WRONLY | os.O_CREAT)
    with fails_with(errno.EIO):
        for _ in range(100):
            os.write(file, bytes(MiB))
    with fails_with(errno.EIO):
        os.close(file)
    assert end_outage(mounted, front) == 1
    mounted.remount()
    assert causes(mounted) == [("fragment", "failed-write"), ("lock", "exclusive"),
                               ("stream", "failed-write")]
    assert os.listdir(mounted.path) == ["d"] and bucket.keys() == ["d/", "d/old"]


def test_what_is_older_than_an_hour_waits_for_its_user(gateway_bucket, proxy, mount, cache_dir):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, timeout=2, rdma="off",
                    cache_dir=cache_dir)
    write_in_outage(front, mounted.path / "new", b"data")
    mounted.kill()
    [note] = cache_dir.glob("*/unsaved/*.txt")
    note.write_text(re.sub(r"(?<=\ntime )\d+", lambda time: str(int(time[0]) - 3601 * 10**9),
                           note.read_text()))
    front.heal()
    mounted.start()
    assert causes(mounted) == [("new", "expired")] and os.listdir(mounted.path) == []
    mounted.recover("--store", "--all")
    assert gateway_bucket.get("new") == b"data"


def test_another_mount_of_the_cache_dir_leaves_it_alone(gateway_bucket, proxy, mount, cache_dir):
    front = proxy(gateway_bucket.server)
    options = {"endpoint": front.endpoint, "timeout": 2, "rdma": "off", "cache_dir": cache_dir}
    write_in_outage(front, (mounted := mount(gateway_bucket, **options)).path / "new", b"data")
    other = mount(gateway_bucket, **options)
    assert (other.status()["kept_files"], other.status()["waiting_files"]) == (1, 0)
    assert "another mount is storing it" in other.recover("--discard", "--all", check=False).stderr
    mounted.recover("--discard", "--all")
    assert end_outage(mounted, front) == 0
    assert gateway_bucket.keys() == os.listdir(mounted.path) == []
