"""Locks whose holders die, stall or are cut off from the store."""

import contextlib
import errno
import fcntl
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import faults, run, wait_until
from harness.proxy import LEASE_MARK
from support.locks import can_lock, is_free, is_lease, leases, stalled
from support.mounts import SEED, fails_with

LONG_AGO = "2020-01-01T00:00:00.000Z", "Wed, 01 Jan 2020 00:00:00 GMT"


def crash(mounted, descriptor):
    mounted.crash()
    with contextlib.suppress(OSError):
        os.close(descriptor)


def hold(path):
    fcntl.flock(descriptor := os.open(path, os.O_RDONLY), fcntl.LOCK_EX)
    return descriptor


@pytest.mark.each_store
@pytest.mark.parametrize("kind", ["flock", "O_EXCL"])
def test_dead_node_s_lock_is_taken_over(bucket, mount, kind):
    def creates():
        with contextlib.suppress(FileExistsError), open(heir.path / "claim", "x"):
            return True

    bucket.put("lock")
    dying, heir = mount(bucket, lease=1), mount(bucket)
    if kind == "flock":
        crash(dying, hold(dying.path / "lock"))
        wait_until(lambda: is_free(heir.path / "lock"), "the lock")
    else:
        crash(dying, os.open(dying.path / "claim", os.O_WRONLY | os.O_CREAT | os.O_EXCL))
        wait_until(creates, "the name")
    assert "took over the lock" in heir.log() and not leases(bucket)


def test_default_term_frees_a_lock_within_30_seconds(gateway_bucket, mount):
    """A takeover takes a term and an eighth."""
    gateway_bucket.put("lock")
    with open(mount(gateway_bucket).path / "lock") as file:
        assert can_lock(file)
        metadata = gateway_bucket.head(leases(gateway_bucket)[0])["Metadata"]
    assert metadata["s3rdmafs-lease"] == "1"
    assert int(metadata["s3rdmafs-lease-term"]) * 9 / 8 < 25000


def backdate(response):
    response.headers["last-modified"] = LONG_AGO[1]
    before, tag, rest = response.body.partition(b"<LastModified>")
    if tag:
        response.body = before + tag + LONG_AGO[0].encode() + rest[rest.index(b"<"):]


def test_one_attempt_is_enough_if_the_holder_died_long_ago(gateway_bucket, proxy, mount):
    """But the store's clock alone never takes a lock from a live holder."""
    gateway_bucket.put("lock")
    front = proxy(gateway_bucket.server)
    front.inject(faults.edit_reply(backdate), "head", when=is_lease, leases=True)
    holder = mount(gateway_bucket, lease=4)
    first, second = (mount(gateway_bucket, endpoint=front.endpoint, rdma="off") for _ in range(2))
    descriptor = hold(holder.path / "lock")
    assert not is_free(first.path / "lock")
    crash(holder, descriptor)
    assert is_free(second.path / "lock")


def test_leases_that_nobody_wants_are_swept_up(gateway_bucket, proxy, mount):
    gateway_bucket.put("lock")
    gateway_bucket.put(LEASE_MARK + 64 * "0", Metadata={"s3rdmafs-lease-term": "300"})
    front = proxy(gateway_bucket.server)
    front.inject(faults.edit_reply(backdate), "head", "list", when=is_lease, leases=True)
    sweeper = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", lease=1)
    assert is_free(sweeper.path / "lock")
    wait_until(lambda: not leases(gateway_bucket), "the sweep")


@pytest.mark.each_store
def test_stalled_holder_is_stopped_until_it_unlocks(bucket, mount):
    bucket.fill({"lock": b"", "count": b"0", "tmp": b"1"})
    slow, other = mount(bucket, lease=1), mount(bucket)
    with open(slow.path / "lock") as lock, open(other.path / "lock") as successor:
        early = open(slow.path / "early", "wb", 0)
        early.write(b"\0")
        fcntl.flock(lock, fcntl.LOCK_EX)
        with stalled(slow):
            fcntl.flock(successor, fcntl.LOCK_EX)
            (other.path / "count").write_text("1")
        for change in (early.close, lambda: open(slow.path / "count", "w"),
                       lambda: open(slow.path / "new", "w"), (slow.path / "count").unlink,
                       lambda: (slow.path / "tmp").rename(slow.path / "count")):
            with fails_with(errno.EIO):
                change()
        assert slow.status()["lost_leases"] == 1 and 'lost the lock on "lock"' in slow.log()
        assert (slow.path / "tmp").read_text() == "1"
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert not can_lock(lock)
        (slow.path / "new").write_text("allowed again")
    assert bucket.get("count") == b"1" and not bucket.head("early")
    assert [change["key"] for change in slow.kept()] == ["early"]


def test_write_that_is_being_retried_stops_when_the_lock_is_lost(gateway_bucket, proxy, mount):
    """A rename has no condition on its target, so only the lease can stop it."""
    gateway_bucket.fill({"lock": b"", "count": b"0", "tmp": b"stale"})
    front = proxy(gateway_bucket.server)
    cut_off = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", lease=1)
    other = mount(gateway_bucket)
    with open(cut_off.path / "lock") as lock, ThreadPoolExecutor(1) as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        copies = front.inject(faults.error(500, "InternalError"), "copy")
        renaming = pool.submit((cut_off.path / "tmp").rename, cut_off.path / "count")
        wait_until(lambda: copies.fired, "the rename")
        front.inject(faults.reset, when=is_lease, leases=True)
        run("flock", other.path / "lock", "sh", "-c", f"printf 1 >{other.path}/count")
        front.heal()
        with fails_with(errno.EIO):
            renaming.result()
    assert gateway_bucket.get("count") == b"1"


@pytest.mark.each_store
def test_lock_outlasts_an_outage_in_which_nobody_takes_it(bucket, front, mount):
    bucket.put("lock")
    mounted = mount(bucket, endpoint=front.endpoint, rdma="off", lease=2, timeout=2)
    with open(mounted.path / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        front.inject(faults.reset, "head", when=is_lease, leases=True)

        def is_fenced():
            with contextlib.suppress(OSError):
                return open(mounted.path / "result", "w").close()
            return True

        wait_until(is_fenced, "the lease to be in doubt")
        front.heal()
        wait_until(lambda: not is_fenced(), "the lease to be renewed")
        assert not is_free(mount(bucket).path / "lock")
    assert "lost the lock" not in mounted.log()


@pytest.mark.parametrize("op", ["put", "delete"])
def test_lost_reply_costs_neither_the_lock_nor_a_wait(gateway_bucket, proxy, mount, op):
    gateway_bucket.put("lock")
    front = proxy(gateway_bucket.server)
    here = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", lease="1h").path
    rule = front.inject(faults.lose_reply, op, when=is_lease, leases=True, times=1)
    assert is_free(here / "lock") and is_free(here / "lock")
    assert rule.fired and not leases(gateway_bucket)


def test_lock_fails_while_the_store_is_down_and_leaves_nothing(gateway_bucket, proxy, mount):
    gateway_bucket.put("lock")
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", timeout=1, lease=1)
    with open(mounted.path / "lock") as lock:
        front.inject(faults.lose_reply, when=is_lease, leases=True)
        with fails_with(errno.ENOLCK):
            fcntl.flock(lock, fcntl.LOCK_EX)
        front.heal()
        wait_until(lambda: not leases(gateway_bucket), "the mount to tidy up")
        assert can_lock(lock)


# Each update appends its own name to the counter, and is acknowledged if every call succeeds.
ADDER = """import fcntl, itertools, os, sys, time
top, name, style = sys.argv[1:]

def beside_the_lock(token):
    with open(f"{top}/lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with open(f"{top}/count") as file:
            tokens = file.read()
        time.sleep(0.02)
        with open(f"{top}/count", "w") as file:
            file.write(tokens + token)

def in_the_locked_file(token):
    with open(f"{top}/count", "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        tokens = file.read()
        time.sleep(0.02)
        file.seek(0)
        file.write(tokens + token)
        file.flush()
        fcntl.flock(file, fcntl.LOCK_UN)

for turn in itertools.count():
    try:
        globals()[style](token := f"{name}.{turn}\\n")
        print(token, end="", flush=True)
    except OSError as error:
        print(error.errno, file=sys.stderr, flush=True)
    time.sleep(0.02)"""


class Adder:
    """A node, and a program on it that adds to the counter for ever."""

    def __init__(self, mounted, style, directory):
        self.mounted, self.style, self.lives = mounted, style, 0
        self.acknowledged = directory / f"{mounted.path.name}.acknowledged"
        self.errors = directory / f"{mounted.path.name}.errors"
        self.start()

    def start(self):
        self.lives += 1
        with self.acknowledged.open("a") as out, self.errors.open("a") as errors:
            self.program = subprocess.Popen(
                [sys.executable, "-c", ADDER, self.mounted.path,
                 f"{self.mounted.path.name}.{self.lives}", self.style], stdout=out, stderr=errors)

    def stop(self):
        self.program.terminate()
        self.program.wait()

    def tokens(self):
        return self.acknowledged.read_text().split()


@pytest.mark.threads
@pytest.mark.parametrize("style", ["beside_the_lock",
                                   pytest.param("in_the_locked_file", marks=pytest.mark.full)])
def test_eight_nodes_lose_no_update(bucket, mount, cleanup, tmp_path, style):
    def holder():
        """The node whose daemon the lease names, once the lease has been taken."""
        while True:
            with contextlib.suppress(IndexError, bucket.s3.exceptions.NoSuchKey):
                text = bucket.get(leases(bucket)[0]).decode()
                return [each for each in adders if f"process {each.mounted.pid} " in text][0]

    def await_updates(count):
        goal = count + sum(len(each.tokens()) for each in adders)
        wait_until(lambda: sum(len(each.tokens()) for each in adders) >= goal, "more updates")

    bucket.fill({"lock": b"", "count": b""})
    adders, rng = [], random.Random(SEED)
    for _ in range(8):
        adders.append(Adder(mount(bucket, lease=1, mem="64M", rdma="off"), style, tmp_path))
        cleanup.callback(adders[-1].stop)
    for _ in range(int(os.environ.get("S3RDMAFS_LOCK_ROUNDS", 2))):
        await_updates(5)
        with stalled(holder().mounted):
            await_updates(3)
        await_updates(5)
        time.sleep(rng.random() / 20)
        (victim := holder()).mounted.crash()
        victim.stop()
        victim.mounted.remount()
        victim.start()
    await_updates(5)
    for each in adders:
        each.stop()
    for each in adders:  # libfuse frees an interrupt that came too late only at the next request
        wait_until(lambda: not each.mounted.status()["writers"], "the last files to be closed")

    counted = bucket.get("count").decode().split()
    assert len(counted) == len(set(counted))
    assert not {token for each in adders for token in each.tokens()} - set(counted)
    print(len(counted), "updates;", [each.errors.read_text().split() for each in adders])
