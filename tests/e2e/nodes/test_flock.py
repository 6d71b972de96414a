"""flock(2) on one node and across nodes, while every node is well."""

import contextlib
import errno
import fcntl
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import KiB, MiB, faults, run, wait_until
from support.locks import TRY, can_lock, is_free, is_lease, leases
from support.mounts import Gate, fails_with


@pytest.fixture
def pair(gateway_bucket, mount):
    """Two mounts that would trust what they have seen for an hour, and an empty file "lock"."""
    gateway_bucket.put("lock")
    return mount(gateway_bucket, ttl="1h").path, mount(gateway_bucket, ttl="1h").path


def is_in_flock(pid):
    with open(f"/proc/{pid}/syscall") as call:
        return call.read().split()[0] == {"x86_64": "73", "aarch64": "32"}[os.uname().machine]


@pytest.mark.smoke
@pytest.mark.each_store
def test_exclusive_lock_excludes_another_node(bucket, mount):
    bucket.put("lock")
    a, b = mount(bucket), mount(bucket)
    with open(a.path / "lock") as one, open(b.path / "lock") as two:
        fcntl.flock(one, fcntl.LOCK_EX)
        assert not can_lock(two)
        assert os.listdir(b.path) == ["lock"] and len(leases(bucket)) == 1
        fcntl.flock(one, fcntl.LOCK_UN)
        assert not leases(bucket)
        assert can_lock(two) and not can_lock(one)
        assert (b.status()["locks"], b.status()["held_leases"]) == ("bucket", 1)
    wait_until(lambda: not leases(bucket), "the lease to go with the last close")
    assert a.status()["errors"] == b.status()["errors"] == 0


def test_locks_on_one_node_behave_as_the_kernel_s(pair):
    with contextlib.ExitStack() as stack:
        one, two, three = (stack.enter_context(open(pair[0] / "lock")) for _ in range(3))
        fcntl.flock(one, fcntl.LOCK_SH)
        fcntl.flock(two, fcntl.LOCK_SH | fcntl.LOCK_NB)
        assert not can_lock(three)
        assert not can_lock(one)  # which has thereby lost its shared lock
        assert can_lock(two) and can_lock(two)
        with fails_with(errno.EWOULDBLOCK):
            fcntl.flock(one, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(two, fcntl.LOCK_SH)
        fcntl.flock(one, fcntl.LOCK_SH | fcntl.LOCK_NB)
        assert is_free(pair[1] / "lock")


def test_lock_lasts_until_the_last_copy_of_the_descriptor_is_closed(pair):
    with open(pair[0] / "lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        copy = os.dup(file.fileno())
    assert not is_free(pair[0] / "lock") and not is_free(pair[1] / "lock")
    os.close(copy)
    with open(pair[1] / "lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)


def test_lock_holds_on_one_node_between_two_versions_of_the_file(gateway_bucket, mount):
    gateway_bucket.put("lock", b"1")
    here = mount(gateway_bucket, ttl=0).path
    with open(here / "lock") as old:
        fcntl.flock(old, fcntl.LOCK_EX)
        gateway_bucket.put("lock", b"2")
        assert not is_free(here / "lock")


def test_readers_write_nothing(bucket, front, mount):
    bucket.put("data.h5", b"x")
    here = mount(bucket, endpoint=front.endpoint, rdma="off").path
    with open(here / "data.h5") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        fcntl.lockf(file, fcntl.LOCK_SH)
        assert file.read() == "x"
    assert {request.op for request in front.requests} <= {"list", "head", "get"}
    assert not front.trials and not front.leases


@pytest.mark.parametrize("holder", ["here", "elsewhere"])
def test_waiter_can_be_interrupted_or_killed(pair, holder):
    waiter = """import fcntl, sys
try:
    fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX)
except KeyboardInterrupt:
    sys.exit(7)"""
    with open(pair[holder == "elsewhere"] / "lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert run("flock", "-w0.2", "-E7", pair[0] / "lock", "true", check=False).returncode == 7
        for number, status in (signal.SIGINT, 7), (signal.SIGKILL, -signal.SIGKILL):
            with subprocess.Popen(["env", "--default-signal", sys.executable, "-c", waiter,
                                   pair[0] / "lock"]) as child:
                wait_until(lambda: is_in_flock(child.pid), "the waiter to block")
                child.send_signal(number)
                assert child.wait(30) == status
    run("flock", pair[1] / "lock", "true")
    run("flock", pair[0] / "lock", "true")


def test_daemon_stops_while_a_program_waits(gateway_bucket, mount):
    gateway_bucket.put("lock")
    mounted = mount(gateway_bucket)
    with open(mounted.path / "lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with subprocess.Popen(["flock", mounted.path / "lock", "true"]) as child:
            wait_until(lambda: is_in_flock(child.pid), "the waiter to block")
            mounted.unmount()
            assert child.wait(30) != 0
        with contextlib.suppress(OSError):
            file.close()
    assert not leases(gateway_bucket)


def test_more_waiters_than_threads_do_not_starve_the_holder(gateway_bucket, mount):
    gateway_bucket.put("lock")
    mounted = mount(gateway_bucket, release=True)
    threading.stack_size(256 << 10)
    with open(mounted.path / "lock") as held, ThreadPoolExecutor(1100) as pool:
        def wait_for_share(_):
            file = os.open(mounted.path / "lock", os.O_RDONLY)
            fcntl.flock(file, fcntl.LOCK_SH)
            return os.close(file) or True

        fcntl.flock(held, fcntl.LOCK_EX)
        results = pool.map(wait_for_share, range(1100))
        threading.stack_size(0)
        wait_until(lambda: mounted.thread_files("comm").count("fuse\n") > 1100, "all to wait")
        fcntl.flock(held, fcntl.LOCK_UN)
        assert all(results)


def test_holder_sees_all_that_the_last_holder_stored(pair):
    a, b = pair
    (a / "dir").mkdir()
    for name in "changed", "removed":
        (a / "dir" / name).write_text("old")
    (a / "latest").symlink_to("old")
    assert (b / "dir/changed").read_text() == (b / "dir/removed").read_text() == "old"
    assert not (b / "dir/new").exists() and os.readlink(b / "latest") == "old"
    assert len(os.listdir(b / "dir")) == 2

    with open(a / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (a / "dir/changed").write_text("newer")
        (a / "dir/removed").unlink()
        (a / "dir/new").write_text("new")
        (a / "dir").chmod(0o700)
        (a / "latest").unlink()
        (a / "latest").symlink_to("new")
    with open(b / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert (b / "dir/changed").stat().st_size == 5
        assert (b / "dir/changed").read_text() == "newer" and (b / "dir/new").read_text() == "new"
        assert not (b / "dir/removed").exists() and os.readlink(b / "latest") == "new"
        assert (b / "dir").stat().st_mode & 0o777 == 0o700
        assert sorted(os.listdir(b / "dir")) == ["changed", "new"]


def test_lookups_succeed_while_locks_are_taken_without_pause(gateway_bucket, proxy, mount):
    gateway_bucket.fill({"lock": b"", **{f"set/{i}": b"x" for i in range(20)}})
    front = proxy(gateway_bucket.server)
    here = mount(gateway_bucket, endpoint=front.endpoint, rdma="off").path
    front.inject(faults.delay(0.03), "head", "list")
    with ThreadPoolExecutor(1) as pool, open(here / "lock") as lock:
        reading = pool.submit(lambda: [(here / f"set/{i}").read_text() for i in range(20)])
        while not reading.done():
            fcntl.flock(lock, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_UN)
        assert reading.result() == ["x"] * 20


@pytest.mark.each_store
def test_locked_file_is_current_and_is_stored_by_the_unlock(bucket, mount):
    a, b = mount(bucket, ttl="1h").path, mount(bucket, ttl="1h").path
    files = [os.open(top / "count", os.O_RDWR | os.O_CREAT) for top in (a, b, a)]
    try:
        for file in files:
            fcntl.flock(file, fcntl.LOCK_UN)
        for turn in range(12):
            fcntl.flock(file := files[turn % 3], fcntl.LOCK_EX)
            assert os.pread(file, 99, 0) == (str(turn).encode() if turn else b"")
            os.pwrite(file, str(turn + 1).encode(), 0)
            assert ((a, b, a)[turn % 3] / "count").read_text() == str(turn + 1)
            fcntl.flock(file, fcntl.LOCK_UN)
            assert bucket.get("count") == str(turn + 1).encode()
    finally:
        for file in files:
            os.close(file)


def test_lock_does_not_move_a_file_under_a_reader_who_takes_no_lock(gateway_bucket, mount):
    gateway_bucket.put("state", b"old")
    here = mount(gateway_bucket, ttl="1h").path
    with open(here / "state", "rb", 0) as reader, open(here / "state", "r+b", 0) as locker:
        assert reader.read(1) == b"o"
        gateway_bucket.put("state", b"NEW")
        with fails_with(errno.ESTALE):
            fcntl.flock(locker, fcntl.LOCK_EX)
        assert reader.read() == b"ld" and not leases(gateway_bucket)
        with open(here / "state", "r+b", 0) as again:
            assert can_lock(again) and again.read() == b"NEW"


@pytest.mark.parametrize("before", [None, b"the first"], ids=["new", "existing"])
@pytest.mark.parametrize("mode, result", [("wb", b"ours"), ("ab", b"a longer text" b"ours")])
def test_file_is_written_as_if_opened_under_the_lock(gateway_bucket, mount, before, mode, result):
    if before:
        gateway_bucket.put("state", before)
    with open(mount(gateway_bucket).path / "state", mode) as file:
        gateway_bucket.put("state", b"a longer text")
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(b"ours")
    assert gateway_bucket.get("state") == result


def test_locked_file_that_has_shrunk_is_not_padded(gateway_bucket, proxy, mount):
    """The kernel learns the size from reads, and one that is past the end is answered first."""
    front, start = proxy(gateway_bucket.server), 5 * MiB - 64 * KiB
    gateway_bucket.put("f", b"a" * 12 * MiB)
    with open(mount(gateway_bucket, endpoint=front.endpoint).path / "f", "r+b", 0) as file:
        gateway_bucket.put("f", data := b"b" * (5 * MiB + 5))
        fcntl.flock(file, fcntl.LOCK_EX)
        front.inject(gate := Gate(), "get")
        os.posix_fadvise(file.fileno(), start, 128 * KiB, os.POSIX_FADV_WILLNEED)
        os.posix_fadvise(file.fileno(), 9 * MiB, 128 * KiB, os.POSIX_FADV_WILLNEED)
        gate.await_requests()
        gate.open()
        assert os.pread(file.fileno(), MiB, start) == data[start:]
    with open(file.name, "r+b", 0) as file:
        gateway_bucket.put("f", b"c")
        fcntl.flock(file, fcntl.LOCK_EX)
        assert os.pread(file.fileno(), MiB, MiB) == b""


def test_refused_locker_does_not_empty_the_holder_s_file(gateway_bucket, mount):
    a, b = mount(gateway_bucket), mount(gateway_bucket)
    for pid in b"1234", b"5678":  # first a new file, and then one that exists
        with open(a.path / "job.pid", "wb", 0) as holder:
            fcntl.flock(holder, TRY)
            holder.write(pid)
            with open(b.path / "job.pid", "wb") as second:
                assert not can_lock(second)
            wait_until(lambda: not b.status()["writers"], "the release")
        assert gateway_bucket.get("job.pid") == pid
        wait_until(lambda: not leases(gateway_bucket), "the unlock")
    assert a.status()["failed_files"] == b.status()["failed_files"] == 0


def test_ranks_that_are_refused_together_store_nothing(gateway_bucket, mount):
    gateway_bucket.put("job.pid", b"1234")
    a, b = mount(gateway_bucket), mount(gateway_bucket)
    with open(a.path / "job.pid") as holder, ThreadPoolExecutor(4) as pool:
        fcntl.flock(holder, TRY)
        files = [open(b.path / "job.pid", "wb") for _ in range(4)]
        assert not any(list(pool.map(can_lock, files)))
        list(pool.map(lambda file: file.close(), files))
        wait_until(lambda: not b.status()["writers"], "the releases")
    assert gateway_bucket.get("job.pid") == b"1234"


def test_lock_does_not_publish_a_rewrite(gateway_bucket, mount):
    """HDF5 truncates a file and then locks it."""
    gateway_bucket.put("model.h5", b"good")
    with open(mount(gateway_bucket).path / "model.h5", "wb") as file:
        fcntl.flock(file, TRY)
        assert gateway_bucket.get("model.h5") == b"good"
        file.write(b"\0")
    assert gateway_bucket.get("model.h5") == b"\0"


def test_unlock_waits_for_background_commits(gateway_bucket, proxy, mount, cache_dir):
    gateway_bucket.put("lock")
    front = proxy(gateway_bucket.server)
    here = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", cache_dir=cache_dir,
                 commit="background").path
    front.inject(faults.delay(0.3), "put")
    with open(here / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (here / "result").write_text("x")
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert gateway_bucket.keys() == ["lock", "result"]


def test_lock_follows_a_rename(gateway_bucket, mount):
    a, b = mount(gateway_bucket, ttl=0).path, mount(gateway_bucket, ttl=0).path
    (a / "dir").mkdir()
    (a / "dir/tmp").write_text("1")
    (a / "taken").write_text("2")
    with open(a / "dir/tmp") as one, open(b / "taken") as two:
        assert can_lock(one) and can_lock(two)
        (a / "dir/tmp").rename(a / "dir/lock")
        (a / "dir").rename(a / "moved")
        assert not is_free(b / "moved/lock") and not is_free(a / "moved/lock")
        with fails_with(errno.EBUSY):
            (a / "moved/lock").rename(a / "taken")
        assert len(leases(gateway_bucket)) == 2


def test_new_file_in_place_of_a_locked_one_starts_unlocked(pair):
    with open(pair[0] / "lock") as old:
        assert can_lock(old)
        (pair[0] / "lock").unlink()
        (pair[0] / "lock").touch()
        assert is_free(pair[0] / "lock")
        assert not is_free(pair[1] / "lock")


@pytest.mark.minio
def test_leases_leave_nothing_in_a_versioned_bucket(minio_bucket, proxy, mount):
    s3, name = minio_bucket.s3, minio_bucket.name
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    minio_bucket.put("lock")
    front = proxy(minio_bucket.server)
    dying, heir = mount(minio_bucket, endpoint=front.endpoint, lease=1), mount(minio_bucket)
    held = os.open(dying.path / "lock", os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    wait_until(lambda: sum(each.op == "put" for each in front.leases) > 3, "some renewals")
    dying.crash()
    with contextlib.suppress(OSError):
        os.close(held)
    run("flock", heir.path / "lock", "true")
    (heir.path / "made").touch(exist_ok=False)
    heir.unmount()
    listing = s3.list_object_versions(Bucket=name)
    assert {each["Key"] for each in listing["Versions"]} == {"lock", "made"}
    assert not listing.get("DeleteMarkers")


@pytest.mark.parametrize("cause, reason", [
    ("ignored", "the store does not enforce If-None-Match on put"),
    ("no delete", "the keys may not write and delete"),
    ("no lease", "the keys may not write .s3rdmafs-lease-*")])
def test_store_that_cannot_keep_locks_is_reported(gateway_bucket, proxy, mount, cause, reason):
    gateway_bucket.put("lock")
    front, denied = proxy(gateway_bucket.server), faults.error(403, "AccessDenied")
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off")
    if cause == "ignored":
        front.inject(faults.ignore_conditions, "put", trials=True)
    elif cause == "no delete":
        front.inject(denied, "delete", trials=True)
    else:
        front.inject(denied, "put", when=is_lease, leases=True)
    with open(mounted.path / "lock") as file:
        assert can_lock(file) and not is_free(mounted.path / "lock")
    assert is_free(mounted.path / "lock")
    assert mounted.log().count(f"hold only on this node: {reason}") == 1
    assert mounted.status()["locks"] == "local" and reason in mounted.status()["locks_reason"]
    assert reason in run(mounted.program, "status", mounted.path).stdout
    doctor = run(mounted.program, "doctor", f"s3://{gateway_bucket.name}", "-o",
                 f"endpoint={front.endpoint},rdma=off", env=mounted.env).stdout
    [line] = [line for line in doctor.splitlines() if "flock and O_EXCL" in line]
    assert "do not hold across nodes" in line or "only on this node" in line


@pytest.mark.parametrize("options", [{"locks": "local"}, {"ro": True}], ids=["local", "ro"])
def test_locks_can_stay_on_one_node(gateway_bucket, mount, options):
    gateway_bucket.put("lock")
    a, b = (mount(gateway_bucket, rdma="off", **options) for _ in range(2))
    with open(a.path / "lock") as file:
        assert can_lock(file)
        assert is_free(b.path / "lock") and not is_free(a.path / "lock")
    assert (a.status()["locks"], a.status()["lease_requests"]) == ("local", 0)
