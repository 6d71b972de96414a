"""What becomes of a commit that finds that another node has written its file first."""

import errno
import os
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB, faults, run, wait_until
from support.mounts import (PART, RENAME_NOREPLACE, causes, fails_with, noise, on_key,
                            read_from_the_pool, renameat2)
from support.races import OUTAGE, conflicts, hold_writes, start, sync

# Adding this to some bytes of a message leaves its CRC32C as it is.
CRC32C_POLYNOMIAL = 0x105EC76F1


def with_same_crc(data, offset):
    flipped = int.from_bytes(data[offset:offset + 5], "little") ^ CRC32C_POLYNOMIAL
    return data[:offset] + flipped.to_bytes(5, "little") + data[offset + 5:]


@pytest.mark.each_store
def test_ranks_write_the_same_bytes(bucket, nodes):
    a, b, loser = nodes()
    contents = b"{}", b"", noise(2 * PART + 1)
    for number, data in enumerate(contents):
        bucket.put(f"old{number}", b"the version before")
        for name in f"new{number}", f"old{number}":
            one, two = start(a / name, data), start(b / name, data)
            one.close()
            winner = bucket.head(name)
            two.close()
            assert bucket.head(name)["Metadata"] == winner["Metadata"]
            assert (b / name).stat().st_mtime_ns == (a / name).stat().st_mtime_ns
            assert read_from_the_pool(b / name) == data
    assert conflicts(loser) == (2 * len(contents), 0, 0) and loser.status()["failed_files"] == 0
    assert loser.kept() == [] and bucket.uploads() == []
    assert "with the same bytes" in loser.log() and "error" not in loser.log()
    assert "6 harmless" in run(loser.program, "status", b).stdout


@pytest.mark.parametrize("options", [{}, {"ttl": "inf"}, {"ttl": 0, "attrs": "off"}], ids=str)
def test_the_loser_goes_on_with_the_winners_version(bucket, nodes, options):
    a, b, loser = nodes(**options)
    with start(a / "f", b"one", "w+b") as one, start(b / "f", b"one", "w+b") as two:
        os.fsync(one), os.fsync(two)
        one.write(b" two"), two.write(b" two")
        os.fsync(two), os.fsync(one)
        two.write(b" three")
        assert os.pread(two.fileno(), 20, 0) == b"one two three"
    assert bucket.get("f") == b"one two three" and loser.kept() == []


def test_ranks_write_the_same_log(bucket, nodes):
    a, b, loser = nodes(log_interval=0.2)
    with start(b / "f", b"") as two, start(a / "f", b"first\n") as one:
        wait_until(lambda: bucket.sizes().get("f"), "a timed commit")
        two.write(b"first\n")
        for file in one, two:
            file.write(b"second\n")
    assert bucket.get("f") == b"first\nsecond\n" and loser.kept() == []


@pytest.mark.each_store
@pytest.mark.parametrize("size", [6, 2 * PART + 6], ids=["small", "large"])
def test_a_rank_closes_while_the_bucket_has_a_draft(bucket, mount, size):
    """The slow rank looks at the file before it goes on, and a third node follows it."""
    fast, slow = mount(bucket, log_interval="off"), mount(bucket, log_interval=0.001, ttl=0)
    data = noise(size).replace(b"\0", b" ")
    two = start(fast.path / "f", data + b"rest")
    with start(slow.path / "f", b"") as one:
        for end in 3, size - 1, size:
            one.write(data[one.tell():end])
            wait_until(lambda: bucket.sizes().get("f") == one.tell(), "a timed commit")
        with open(mount(bucket, ttl=0).path / "f", "rb", 0) as reader:
            two.close()
            assert os.pread(reader.fileno(), 9, size) == b"rest"
        os.stat(slow.path / "f")
        one.write(b"rest")
    assert bucket.get("f") == data + b"rest" and fast.kept() == slow.kept() == []


@pytest.mark.parametrize("theirs, is_draft", [(b"first\n", False), (b"other\n", True)])
def test_only_a_draft_of_the_same_bytes_is_extended(bucket, mount, theirs, is_draft):
    ours = mount(bucket, log_interval="off")
    other = mount(bucket, log_interval=0.01 if is_draft else "off")
    two = start(ours.path / "f", b"first\nsecond\n")
    with start(other.path / "f", theirs):
        wait_until(lambda: not is_draft or bucket.sizes().get("f"), "a timed commit")
    with fails_with(errno.ESTALE):
        two.close()
    assert bucket.get("f") == theirs


@pytest.mark.parametrize("first, second", [(b"1", b"12"), (b"12", b"1")])
def test_queued_drafts_of_the_same_bytes(bucket, mount, queueing, first, second):
    other, mounted = mount(bucket, log_interval=0.01), queueing(log_interval=0.01)
    with start(other.path / "f", b"") as one, start(mounted.path / "f", b"") as two:
        one.write(first)
        wait_until(lambda: bucket.sizes().get("f"), "a timed commit")
        two.write(second)
        wait_until(lambda: any(conflicts(mounted)), "the race to be settled")
        for file in two, one:
            file.write(b"123"[file.tell():])
    assert sync(mounted) == 0 and mounted.kept() == other.kept() == []
    assert bucket.get("f") == b"123"


def test_other_bytes_fail_though_their_crc_is_the_same(bucket, mount):
    mounted, data = mount(bucket), noise(5 * MiB)
    with fails_with(errno.ESTALE), start(mounted.path / "f", data):
        bucket.put("f", with_same_crc(data, len(data) - 5))
    assert causes(mounted) == [("f", "conflict")] and conflicts(mounted) == (0, 0, 1)
    assert "theirs has other bytes" in mounted.recover().stdout


def test_the_same_patch_is_a_lost_update(bucket, nodes):
    a, b, loser = nodes()
    (b / "counter").write_bytes(b"0")
    with fails_with(errno.ESTALE), start(b / "counter", b"1", "r+b"):
        start(a / "counter", b"1", "r+b").close()
    assert "changes only part" in loser.recover().stdout


@pytest.mark.each_store
def test_dropped_parts_are_proved_the_same(bucket, mount):
    """Their ETags are MD5 sums, except on the gateway, which compares the bytes itself."""
    mounted, data = mount(bucket, mem="32M", part_size="5M"), noise(30 * MiB)
    with fails_with(errno.ESTALE), start(mounted.path / "other", data):
        bucket.put("other", with_same_crc(data, 6 * MiB))
    with start(mounted.path / "same", data):
        bucket.put("same", data)
    assert causes(mounted) == [("other", "conflict")] and len(bucket.uploads()) == 1
    assert "cannot prove" in mounted.log()


def test_the_gateways_proof_holds_for_one_winner(gateway_bucket, relay, mount, proxy):
    def replace(exchange):
        gateway_bucket.put("replaced", with_same_crc(data, MiB))
        exchange.relay()

    front, data = proxy(gateway_bucket.server), noise(30 * MiB)
    front.shows_renames = True
    small = {"mem": "32M", "part_size": "5M"}
    relayed = mount(relay(gateway_bucket.server).view(gateway_bucket), **small)
    with start(relayed.path / "same", data):
        gateway_bucket.put("same", data)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, **small)
    with fails_with(errno.ESTALE), start(mounted.path / "replaced", data):
        gateway_bucket.put("replaced", data)
        front.inject(replace, "head", times=1, when=lambda _: front.seen("complete"))


@pytest.mark.parametrize("last", [b"same", b"else"])
def test_the_winner_is_replaced_during_the_comparison(bucket, mount, front, last):
    def replace_first(exchange):
        bucket.put("f", last)
        exchange.relay()

    mounted = mount(bucket, endpoint=front.endpoint)
    file = start(mounted.path / "f", b"same")
    bucket.put("f", b"same")
    front.inject(replace_first, "get", times=3, when=on_key("f"))
    if last == b"same":
        file.close()
        assert read_from_the_pool(mounted.path / "f") == b"same"
    else:
        with fails_with(errno.ESTALE):
            file.close()
    assert bucket.get("f") == last


@pytest.mark.threads
@pytest.mark.each_store
def test_what_every_rank_does(bucket, mount):
    def rank(number):
        top = mounts[number % len(mounts)].path
        barrier.wait(60)
        os.makedirs(top / "run/logs", exist_ok=True)
        barrier.wait(60)
        (top / "run/started").touch()
        (top / "run/config").write_bytes(b"config")
        (top / f"run/{number}.tmp").write_bytes(b"atomic")
        barrier.wait(60)
        os.replace(top / f"run/{number}.tmp", top / "run/atomic")
        barrier.wait(60)
        try:
            (top / "latest").symlink_to("run")
        except FileExistsError:
            return 0
        return 1

    mounts = [mount(bucket, mem="32M") for _ in range(4)]
    barrier = threading.Barrier(len(mounts))
    with ThreadPoolExecutor(len(mounts)) as pool:
        assert sum(pool.map(rank, range(len(mounts)))) == 1
    assert bucket.keys("run/") == ["run/", "run/atomic", "run/config", "run/logs/", "run/started"]
    assert (bucket.get("run/config"), bucket.get("run/atomic")) == (b"config", b"atomic")
    assert [mounted.status()["failed_files"] for mounted in mounts] == [0] * len(mounts)


def test_a_symlink_that_loses_is_no_failure(bucket, mount, front):
    def be_first(exchange):
        (other.path / "link").symlink_to("target")
        exchange.relay()

    mounted, other = mount(bucket, endpoint=front.endpoint, conflict="replace"), mount(bucket)
    front.inject(be_first, "put", times=1, when=on_key("link"))
    with fails_with(errno.EEXIST):
        (mounted.path / "link").symlink_to("target")
    assert mounted.kept() == [] and sync(mounted) == 0


@pytest.mark.full
@pytest.mark.parametrize("conflict", ["fail", "replace"])
def test_64_ranks_at_once(bucket, mount, conflict):
    def rank(number):
        data = b"config" if conflict == "fail" else b"rank %d" % number
        path = mounts[number].path / "config"
        with start(path, data):
            barrier.wait(60)
        barrier.wait(60)
        path.write_bytes(data)
        return data

    mounts = [mount(bucket, release=True, mem="32M", rdma="off", conflict=conflict)
              for _ in range(64)]
    barrier = threading.Barrier(len(mounts))
    with ThreadPoolExecutor(len(mounts)) as pool:
        written = list(pool.map(rank, range(len(mounts))))
    assert bucket.get("config") in written


@pytest.mark.parametrize("ttl", [1, "inf"])
def test_a_file_that_was_never_written_gives_way(bucket, mount, ttl):
    mounted = mount(bucket, ttl=ttl)
    bucket.put("old", b"old")
    for name, data in ("new", b"theirs"), ("empty", b""), ("old", b"theirs"):
        descriptor = os.open(mounted.path / name, os.O_WRONLY | os.O_CREAT)
        os.utime(descriptor)
        bucket.put(name, data)
        os.close(descriptor)
        assert (mounted.path / name).stat().st_size == len(data)
        assert (mounted.path / name).read_bytes() == bucket.get(name) == data
    assert conflicts(mounted) == (3, 0, 0) and mounted.kept() == []


def test_a_touch_outlasts_what_happens_meanwhile(bucket, mount, front):
    mounted = mount(bucket, endpoint=front.endpoint)
    bucket.fill({"replaced": b"old", "touched": b"old"})
    with open(mounted.path / "replaced", "r+b") as file:
        bucket.put("replaced", b"theirs")
        os.utime(file.fileno())
    assert bucket.get("replaced") == b"theirs"
    # This is how MinIO can answer when several nodes touch a file at once.
    front.inject(faults.error(404, "NoSuchKey"), "copy", times=5)
    with open(mounted.path / "touched", "r+b") as file:
        os.utime(file.fileno(), (1, 1))
    assert bucket.head("touched")["Metadata"]["mtime"] == "1.000000000"


def test_a_file_that_has_given_way_overwrites_nothing_later(bucket, mount):
    mounted = mount(bucket)
    with fails_with(errno.ESTALE), open(os.open(mounted.path / "f", os.O_RDWR | os.O_CREAT),
                                        "wb", 0) as file:
        bucket.put("f", b"theirs")
        os.fsync(file)
        file.write(b"ours")
    with fails_with(errno.ESTALE), open(mounted.path / "emptied", "wb"):
        bucket.put("emptied", b"theirs")
    assert bucket.get("f") == bucket.get("emptied") == b"theirs"


def test_a_loser_keeps_the_attributes_that_it_has_set(bucket, nodes):
    a, b, _ = nodes(ttl=0)
    for name, data in ("small", b"#!/bin/sh"), ("large", noise(2 * PART + 1)):
        with start(b / name, data) as two:
            os.fchmod(two.fileno(), 0o750)
            with start(a / name, data) as one:
                os.setxattr(one.fileno(), "user.from", b"a")
        assert stat.S_IMODE((a / name).stat().st_mode) == 0o750
        assert os.getxattr(a / name, "user.from") == b"a" and bucket.get(name) == data


@pytest.mark.parametrize("conflict", ["fail", "replace"])
def test_an_exclusive_name_is_never_shared(bucket, mount, conflict):
    mounted = mount(bucket, conflict=conflict)
    with fails_with(errno.ESTALE), start(mounted.path / "lock", b"same", "xb"):
        bucket.put("lock", b"same")
    with fails_with(errno.ESTALE), start(mounted.path / "tmp", b"same"):
        renameat2(mounted.path / "tmp", mounted.path / "first", RENAME_NOREPLACE)
        bucket.put("first", b"same")
    with start(mounted.path / "mkstemp", b"same", "xb"):
        os.replace(mounted.path / "mkstemp", mounted.path / "config")
        bucket.put("config", b"same")
    assert causes(mounted) == [("first", "conflict"), ("lock", "conflict")]


@pytest.mark.threads
@pytest.mark.each_store
def test_queued_changes_that_lose_nothing(bucket, mount, front, queueing, cleanup):
    def act(top):
        (top / "config").write_bytes(b"config")
        (top / "tmp").write_bytes(b"atomic")
        os.replace(top / "tmp", top / "atomic")
        (top / "link").symlink_to("config")

    mounted, other = queueing(), mount(bucket)
    (mounted.path / "stored").write_bytes(b"copied")
    assert sync(mounted) == 0
    gate = hold_writes(front, cleanup)
    act(mounted.path)
    (mounted.path / "touched").touch()
    os.replace(mounted.path / "stored", mounted.path / "copied")
    act(other.path)
    (other.path / "touched").write_bytes(b"theirs")
    (other.path / "copied").write_bytes(b"copied")
    winners = {key: bucket.head(key)["Metadata"] for key in ("atomic", "config", "link", "touched")}
    gate.open()
    assert sync(mounted) == 0 and mounted.kept() == []
    assert {key: bucket.head(key)["Metadata"] for key in winners} == winners
    assert bucket.head("stored") is None and bucket.get("copied") == b"copied"
    assert (mounted.path / "touched").read_bytes() == b"theirs"
    start(mounted.path / "config", b"C", "r+b").close()
    assert sync(mounted) == 0 and bucket.get("config") == b"Config"


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_kept_change_knows_its_base_that_was_queued(bucket, front, queueing, cache_dir, by_hand):
    mounted, data = queueing(timeout=1, mem="32M"), noise(PART + 1)
    front.inject(OUTAGE, "put", "create")
    (mounted.path / "f").write_bytes(b"base")
    with fails_with(errno.EIO), open(mounted.path / "f", "r+b", 0) as file:
        os.pwrite(file.fileno(), data, 4)  # too large for the queue
    front.heal()
    front.inject(faults.error(403, "AccessDenied") if by_hand else OUTAGE, "create")
    cause = "refused" if by_hand else "outage"
    wait_until(lambda: not mounted.status()["queued_changes"] and
               causes(mounted) == [("f", cause)], "the base to be stored")
    assert any("queued-" in note.read_text() for note in cache_dir.rglob("*.txt"))
    mounted.kill()
    front.heal()
    mounted.start()
    if by_hand:
        mounted.recover("--store", "--all")
    assert sync(mounted) == 0 and mounted.kept() == []
    assert bucket.get("f") == b"base" + data


def test_a_reader_keeps_a_file_that_has_given_way(gateway_bucket, mount):
    """The child's copy stands for a release that the kernel has yet to send."""
    path = mount(gateway_bucket).path / "f"
    with (open(path, "ab") as loser, open(path, "rb", 0) as reader,
          subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[loser.fileno()])):
        gateway_bucket.put("f", b"theirs")
        loser.close()
        assert reader.read(1) == b""


def test_a_winner_that_has_gone_again_fails_nobody(bucket, front, mount):
    def rival_comes_and_goes(exchange):
        bucket.put("f", b"theirs")
        refusal = exchange.forward()
        bucket.delete("f")
        exchange.reply(refusal)

    mounted = mount(bucket, endpoint=front.endpoint, rdma="off")
    front.inject(rival_comes_and_goes, "put", times=1)
    (mounted.path / "f").write_bytes(b"ours")
    assert [put.status for put in front.seen("put")] == [412, 200] and bucket.get("f") == b"ours"


def test_a_winner_that_has_been_undone_fails_nobody(minio_bucket, proxy, mount):
    """The same bytes have the same ETag, so the commit's condition holds again."""
    def rival_comes_and_goes(exchange):
        minio_bucket.put("f", b"theirs")
        refusal = exchange.forward()
        minio_bucket.put("f", b"old")
        exchange.reply(refusal)

    minio_bucket.put("f", b"old")
    front = proxy(minio_bucket.server)
    mounted = mount(minio_bucket, endpoint=front.endpoint, rdma="off")
    front.inject(rival_comes_and_goes, "put", times=1)
    (mounted.path / "f").write_bytes(b"ours")
    assert [put.status for put in front.seen("put")] == [412, 200]
    assert minio_bucket.get("f") == b"ours"
