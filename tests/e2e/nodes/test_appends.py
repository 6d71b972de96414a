"""Appends from several nodes to one file all land, each of them once and in one piece."""

import errno
import mmap
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB, faults, wait_until
from support.mounts import PART, Gate, causes, fails_with, lose_reply_then, noise
from support.races import sync


@pytest.fixture
def ours(bucket, front, mount):
    """ours(**options): the mount that is to lose, behind the proxy."""
    return lambda **options: mount(bucket, endpoint=front.endpoint, rdma="off",
                                   **{"log_interval": "off", **options})


@pytest.fixture
def theirs(bucket, mount):
    """theirs(data): append to "log" on another node."""
    mounted = mount(bucket)

    def append(data):
        with open(mounted.path / "log", "ab") as log:
            log.write(data)
    return append


@pytest.fixture(params=["close", "background"])
def commit(request, cache_dir):
    return {"commit": request.param, "cache_dir": cache_dir}


@pytest.mark.each_store
@pytest.mark.parametrize("size", [None, 4, 2 * PART + 4], ids=["new", "small", "large"])
def test_the_loser_goes_on_behind_the_winner(bucket, ours, theirs, commit, size):
    if old := noise(size or 0):
        bucket.put("log", old)
    mounted = ours(ttl="inf", **commit)
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"same\n")
        theirs(b"same\n")
        os.fsync(log.fileno())
        assert bucket.get("log") == (mounted.path / "log").read_bytes() == old + b"same\nsame\n"
        log.write(b"two\n")
        theirs(b"three\n")
        log.write(b"four\n")
    assert sync(mounted) == 0
    whole = old + b"same\nsame\nthree\ntwo\nfour\n"
    assert bucket.get("log") == (mounted.path / "log").read_bytes() == whole
    status = mounted.status()
    assert status["merged_appends"] >= 2 and status["http_put_bytes"] < MiB
    assert not bucket.uploads()


@pytest.mark.ceph
def test_large_appends_take_turns_where_conditions_are_ignored(ceph_bucket, proxy, mount):
    """The first node is held between its check of the object and the end of its upload."""
    def append(mounted, line):
        with open(mounted.path / "log", "ab") as log:
            log.write(line)

    def let_the_other_try(exchange):
        others.append(pool.submit(append, second, b"two\n"))
        wait_until(lambda: others[0].done() or fronts[1].leases, "the other node's commit")
        exchange.relay()

    ceph_bucket.put("log", old := noise(2 * PART))
    fronts, others = [proxy(ceph_bucket.server) for _ in range(2)], []
    first, second = (mount(ceph_bucket, endpoint=front.endpoint) for front in fronts)
    fronts[0].inject(let_the_other_try, "complete", times=1)
    with ThreadPoolExecutor(1) as pool:
        append(first, b"one\n")
        others[0].result()
    assert ceph_bucket.get("log") == old + b"one\ntwo\n"
    assert ceph_bucket.keys() == ["log"]


def test_a_large_commit_does_not_wait_for_a_probe_that_keeps_failing(bucket, front, ours):
    """It takes its turn instead, as the store may be one that ignores the condition."""
    front.inject(faults.error(400, "InvalidRequest"), "create", trials=True,
                 when=lambda request: request.is_trial)
    (ours(part_size=PART, timeout=10).path / "f").write_bytes(data := noise(2 * PART))
    assert bucket.get("f") == data and front.leases
    assert [request.op for request in front.trials].count("create") == 1


def test_the_winner_keeps_its_attributes(bucket, ours, mount, commit):
    mounted, other = ours(**commit), mount(bucket)
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"one\n")
        (other.path / "log").write_bytes(b"theirs\n")
        (other.path / "log").chmod(0o600)
    assert sync(mounted) == 0
    assert bucket.get("log") == b"theirs\none\n"
    assert stat.S_IMODE((mounted.path / "log").stat().st_mode) == 0o600


@pytest.mark.threads
def test_the_timer_moves_later_writes_along(bucket, front, ours, theirs):
    mounted = ours(log_interval=0.02)
    front.inject(gate := Gate(), "put")
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"one\n")
        gate.await_requests()
        log.write(b"two\n")
        theirs(b"theirs\n")
        gate.open()
        wait_until(lambda: bucket.get("log") == b"theirs\none\ntwo\n", "both to be stored")
        assert os.fstat(log.fileno()).st_size == 15
        log.write(b"three\n")
        assert (mounted.path / "log").read_bytes() == b"theirs\none\ntwo\nthree\n"


@pytest.mark.parametrize("mode", ["ab", "a+b"])
def test_a_reader_on_the_losing_node_sees_no_mix(bucket, ours, theirs, mode):
    mounted = ours()
    path, mine, other = mounted.path / "log", b"a" * 9000, b"b" * 5000
    with open(path, mode, 0) as log, open(path, "rb", 0) as reader:
        log.write(mine)
        assert reader.read(100) == mine[:100]
        mapping = mmap.mmap(reader.fileno(), 100, prot=mmap.PROT_READ)
        assert mapping[:] == mine[:100]
        mapping.close()
        theirs(other)
        os.fsync(log.fileno())
        assert path.read_bytes() == other + mine
        with fails_with(errno.ESTALE):
            os.pread(reader.fileno(), 100, len(mine))
        log.write(b"more")
    assert bucket.get("log") == path.read_bytes() == other + mine + b"more"


def test_an_old_offset_cannot_destroy_the_winners_bytes(bucket, ours, theirs):
    theirs(b"old\n")
    path = ours().path / "log"
    with open(path, "ab", 0) as log, open(os.open(path, os.O_WRONLY), "wb", 0) as file:
        log.write(b"one\n")
        theirs(b"theirs\n")
        os.fsync(log.fileno())
        with fails_with(errno.ESTALE):
            os.pwrite(file.fileno(), b"ONE\n", 4)
        with fails_with(errno.ESTALE):
            log.truncate(4)
        os.pwrite(file.fileno(), b"OLD\n", 0)
    assert bucket.get("log") == b"OLD\ntheirs\none\n"


def test_the_losing_node_can_read_before_its_commit(ours, theirs):
    theirs(b"old\n")
    path = ours().path / "log"
    with open(path, "ab", 0) as log:
        log.write(b"one\n")
        theirs(b"theirs\n")
        assert path.read_bytes() == b"old\none\n"
    assert path.read_bytes() == b"old\ntheirs\none\n"


def test_pages_that_were_cached_before_the_race_are_dropped(ours, theirs):
    mounted = ours()
    path = mounted.path / "log"
    with open(path, "ab", 0) as log:
        log.write(b"a" * 9000)
        assert path.read_bytes() == b"a" * 9000
        theirs(b"b" * 5000)
        os.fsync(log.fileno())
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
            assert mapping[:] == b"b" * 5000 + b"a" * 9000


@pytest.mark.parametrize("losses", [0, 1], ids=["first attempt", "second attempt"])
@pytest.mark.parametrize("reaches_store", [False, True])
def test_a_lost_reply_adds_nothing_twice(bucket, front, ours, theirs, commit, losses,
                                         reaches_store):
    """The other node appends the very same line, so only the ancestry can tell."""
    def lose_request(exchange):
        theirs(b"same\n")
        exchange.reset()

    theirs(b"old\n")
    mounted = ours(**commit)
    before = b"old\n" + losses * b"first\n"
    front.inject(lose_reply_then(lambda: theirs(b"same\n")) if reaches_store else lose_request,
                 "put", times=1, when=lambda request: request.size == len(before + b"same\n"))
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"same\n")
        if losses:
            theirs(b"first\n")
    assert sync(mounted) == 0
    assert bucket.get("log") == before + b"same\nsame\n"


@pytest.mark.parametrize("foreign, stored", [(b"one\nother\n", False), (b"other\n", True)])
def test_a_lost_reply_and_another_tool(bucket, front, ours, commit, foreign, stored):
    """Another tool records no ancestry. If our bytes may be in its object, they are kept."""
    mounted = ours(**commit)
    front.inject(lose_reply_then(lambda: bucket.put("log", foreign)), "put", times=1)
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"one\n")
        if stored:
            os.fsync(log.fileno())
        else:
            with fails_with(errno.ESTALE):
                os.fsync(log.fileno())
            assert causes(mounted) == [("log", "conflict")]
            if commit["commit"] == "close":
                with fails_with(errno.ESTALE):
                    log.close()
    assert bucket.get("log") == foreign + stored * b"one\n"


def test_a_timed_commit_in_doubt_adds_nothing_twice(bucket, front, ours, theirs):
    mounted = ours(log_interval=0.02)
    front.inject(lose_reply_then(lambda: front.inject(faults.error(403, "AccessDenied"))), "put",
                 times=1)
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"one\n")
        wait_until(lambda: mounted.status()["failed_timed_commits"], "a failure")
        theirs(b"theirs\n")
        log.write(b"two\n")
        front.heal()
    assert bucket.get("log") == b"one\ntheirs\ntwo\n"


def test_an_append_that_has_waited_out_an_outage_is_followed(bucket, front, ours, theirs, mount):
    theirs(b"old\n")
    mounted = ours(timeout=1)
    with open(mount(bucket, ttl=0).path / "log", "rb", 0) as reader:
        with fails_with(errno.EIO), open(mounted.path / "log", "ab", 0) as log:
            log.write(b"one\n")
            front.go_down()
        front.heal()
        assert sync(mounted) == 0
        assert reader.read() == b"old\none\n"


def test_queued_appends_land_once_across_a_crash(bucket, front, ours, theirs, cache_dir):
    """The daemon dies when the first has just been added to the winner, and the second waits."""
    theirs(b"old\n")
    mounted = ours(commit="background", cache_dir=cache_dir)
    merged, crashed = threading.Event(), threading.Event()
    front.inject(gate := Gate(), "put", times=1)
    front.inject(lose_reply_then(lambda: (merged.set(), crashed.wait(60))), "put", times=1)
    for line in b"one\n", b"two\n":
        with open(mounted.path / "log", "ab") as log:
            log.write(line)
        gate.await_requests()
    theirs(b"first\n")
    gate.open()
    assert merged.wait(60)
    mounted.crash()
    crashed.set()
    theirs(b"two\n")
    mounted.unmount()
    mounted.start()
    assert sync(mounted) == 0
    assert bucket.get("log") == b"old\nfirst\none\ntwo\ntwo\n"


def test_a_refused_append_leaves_no_gap(bucket, front, ours, cache_dir):
    bucket.put("log", b"old\n")
    mounted = ours(commit="background", cache_dir=cache_dir)
    front.inject(faults.error(403, "AccessDenied"), "put", times=1)
    log = open(mounted.path / "log", "ab", 0)
    log.write(b"one\n")
    with fails_with(errno.EACCES):
        os.fsync(log.fileno())
    log.write(b"two\n")
    with fails_with(errno.ESTALE):
        log.close()
    assert bucket.get("log") == b"old\n"


def test_only_appends_are_added(bucket, ours, theirs):
    theirs(b"old\n")
    mounted = ours()
    log = open(mounted.path / "log", "ab", 0)
    log.truncate(2)
    log.write(b"a longer line\n")
    theirs(b"theirs\n")
    with fails_with(errno.ESTALE):
        log.close()
    assert (bucket.get("log"), causes(mounted)) == (b"old\ntheirs\n", [("log", "conflict")])


@pytest.mark.threads
def test_eight_nodes_append_at_once(bucket, mount, tmp_path):
    """They commit by close, by fsync, by the timer and through the journal."""
    def lines(rank):
        return [f"{rank} {number} ".encode() + b"x" * 700 + b"\n" for number in range(12)]

    def write(rank):
        with open(nodes[rank].path / "log", "a+b" if rank == 2 else "ab", 0) as log:
            start.wait(60)
            for line in lines(rank):
                log.write(line)
                if rank % 2:
                    os.fsync(log.fileno())
                elif rank % 4 == 0:
                    with open(nodes[rank].path / "log", "ab"):
                        pass
        assert sync(nodes[rank]) == 0

    nodes = [mount(bucket, mem="32M", log_interval=0.001,
                   **({"commit": "background", "cache_dir": tmp_path / f"cache{rank}"}
                      if rank > 3 and rank != 7 else {})) for rank in range(8)]
    start = threading.Barrier(len(nodes))
    with ThreadPoolExecutor(len(nodes)) as pool:
        list(pool.map(write, range(len(nodes))))
    stored = bucket.get("log").splitlines(keepends=True)
    assert len(stored) == sum(len(lines(rank)) for rank in range(len(nodes)))
    for rank in range(len(nodes)):
        assert [line for line in stored if line.startswith(b"%d " % rank)] == lines(rank)
