"""Timed commits: an open log reaches the bucket by itself, and its writer never notices."""

import contextlib
import errno
import os
import threading

import pytest

from harness import MiB, faults, run, wait_until
from support.mounts import (PART, Gate, Hold, causes, fails_with, lose_reply_then, noise, on_key,
                            read_from_the_pool)

INTERVAL = 0.02


@pytest.fixture
def mounted(request, bucket, front, mount):
    """A failing store is given up on soon, but a PUT that the gate holds is never repeated."""
    return mount(bucket, endpoint=front.endpoint, rdma="off", log_interval=INTERVAL, mem="64M",
                 timeout="1h" if "gate" in request.fixturenames else 2)


@pytest.fixture
def gate(front, mounted):
    """Keeps PUTs from the store."""
    front.inject(gate := Gate(), "put")
    yield gate
    gate.open()


def text(size):
    return noise(size).replace(b"\0", b" ")


def await_stored(bucket, key, data):
    wait_until(lambda: (bucket.head(key) or {}).get("ContentLength") == len(data)
               and bucket.get(key) == data, f"{key} to be stored")


def await_more(mounted, field, count=1):
    wanted = mounted.status()[field] + count
    wait_until(lambda: mounted.status()[field] >= wanted, f"{field} to reach {wanted}")


def let_intervals_pass(bucket, mounted):
    """Another log is committed three times, one after the other."""
    with open(mounted.path / "clock", "ab", 0) as clock:
        for _ in range(3):
            clock.write(b"tick")
            await_stored(bucket, "clock", (mounted.path / "clock").read_bytes())


@pytest.mark.each_store
@pytest.mark.parametrize("options", [{}, {"commit": "background", "ttl": "inf", "attrs": "off"}],
                         ids=["default", "background"])
def test_a_log_is_stored_while_it_is_open(bucket, mount, cache_dir, options):
    bucket.put("appended", b"\0old")
    mounted = mount(bucket, log_interval=INTERVAL, cache_dir=cache_dir, **options)
    for name, mode, old, line in [("appended", "ab", b"\0old", b"\0"), ("text", "wb", b"", b"a\n"),
                                  ("made.txt", "xb", b"", b"a\n"),
                                  ("events.out.tfevents.1.host", "wb", b"", b"\0")]:
        with open(mounted.path / name, mode, 0) as log:
            for count in 1, 2:
                log.write(line)
                await_stored(bucket, name, old + count * line)
    assert mounted.status()["timed_commits"] == 8


def test_other_files_wait_for_their_close(bucket, mounted):
    old = dict.fromkeys(["rewritten", "patched", "emptied", "target"], b"old")
    bucket.fill(old)
    with contextlib.ExitStack() as stack:
        def start(name, flags, data):
            file = os.open(mounted.path / name, os.O_WRONLY | flags)
            stack.callback(os.close, file)
            os.write(file, data)
            return file

        start("rewritten", os.O_TRUNC, b"text")
        start("emptied", os.O_TRUNC | os.O_APPEND, b"text")
        start("patched", 0, b"text")
        start("binary", os.O_CREAT, b"a\0")
        start("f.lock", os.O_CREAT | os.O_EXCL | os.O_APPEND, b"1234\n")
        renamed = start("temporary", os.O_CREAT, b"")
        os.rename(mounted.path / "temporary", mounted.path / "target")
        os.write(renamed, b"text")
        let_intervals_pass(bucket, mounted)
        assert {key: bucket.get(key) for key in bucket.keys()
                if key != "clock" and not key.startswith(".s3rdmafs-")} == old


def test_the_option_turns_the_timer_off(bucket, mount, mounted):
    untimed = mount(bucket, log_interval="off")
    with open(untimed.path / "log", "ab", 0) as log:
        log.write(b"one\n")
        let_intervals_pass(bucket, mounted)
        assert bucket.head("log") is None
    refused = mount(bucket, start=False, log_interval="0").attempt()
    assert refused.returncode == 1 and "off, or a duration" in refused.stderr


def test_an_idle_log_costs_nothing(bucket, front, mounted):
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"one\n")
        await_stored(bucket, "log", b"one\n")
        before = [request for request in front.requests if request.key == "log"]
        let_intervals_pass(bucket, mounted)
    assert [request for request in front.requests if request.key == "log"] == before


@pytest.mark.threads
@pytest.mark.parametrize("mode", ["a+b", "w+b"])
def test_the_writer_does_not_wait(bucket, mounted, gate, mode):
    with open(mounted.path / "log", mode, 0) as log:
        log.write(b"one\n")
        gate.await_requests()
        log.write(more := text(2 * PART))
        assert os.fstat(log.fileno()).st_size == 4 + len(more)
        assert read_from_the_pool(mounted.path / "log") == b"one\n" + more
        assert len(gate.held) == 1 and not mounted.status()["failed_timed_commits"]
        gate.open()
        await_stored(bucket, "log", b"one\n" + more)


@pytest.mark.threads
@pytest.mark.parametrize("change, stored", [
    ("printf N | dd of=log conv=notrunc status=none", {"log": b"Nne\ntwo\nthree\n"}),
    ("truncate -s 2 log", {"log": b"onthree\n"}),
    (": >log", {"log": b"three\n"}),
    ("chmod 600 log", {"log": b"one\ntwo\nthree\n"}),
    ("sync log", {"log": b"one\ntwo\nthree\n"}),
    ("mv log old", {"old": b"one\ntwo\nthree\n"}),
    ("rm log", {}),
    ("echo new >new && mv new log", {"log": b"new\n"})])
def test_a_change_meets_a_commit_in_flight(bucket, front, mounted, change, stored):
    front.inject(hold := Hold(), "put", when=on_key("log"), times=1)
    with open(mounted.path / "log", "ab", 0) as log:
        log.write(b"one\n")
        assert hold.done.wait(60)
        log.write(b"two\n")
        threading.Timer(0.1, hold.release).start()
        run("sh", "-c", f"cd {mounted.path} && {change}")
        log.write(b"three\n")
    assert {key: bucket.get(key) for key in bucket.keys()} == stored
    assert not mounted.status()["failed_files"]


def test_a_rename_shows_all_that_has_been_written(bucket, mount):
    mounted = mount(bucket, log_interval=0.5)
    with open(mounted.path / "temporary", "wb", 0) as file:
        file.write(b"one\n")
        await_stored(bucket, "temporary", b"one\n")
        file.write(b"two\n")
        os.rename(mounted.path / "temporary", mounted.path / "result")
        assert bucket.get("result") == b"one\ntwo\n"


@pytest.mark.parametrize("start", [b"", b"N"], ids=["appended", "patched"])
def test_a_read_outlasts_the_version_that_a_timed_commit_replaces(bucket, front, mounted, start):
    bucket.put("log", old := text(2 * PART))
    front.inject(hold := Hold(), "complete")
    with open(mounted.path / "log", "ab", 0) as log, open(mounted.path / "log", "r+b", 0) as file:
        (file if start else log).write(start or b"one\n")
        assert hold.done.wait(60)
        threading.Timer(0.2, hold.release).start()
        assert file.read() == (old[1:] if start else old + b"one\n")


def test_stopping_the_daemon_waits_for_a_commit_in_flight(bucket, mounted, gate):
    log = os.open(mounted.path / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(log, b"one\n")
    gate.await_requests()
    os.write(log, b"two\n")
    threading.Timer(0.1, gate.open).start()
    mounted.terminate()
    with contextlib.suppress(OSError):
        os.close(log)
    assert bucket.get("log") == b"one\ntwo\n"


@pytest.mark.parametrize("mode, size", [("ab", 4), ("wb", 4), ("wb", 2 * PART + 4)])
@pytest.mark.parametrize("reaches_store", [False, True])
def test_a_failed_commit_is_tried_again(bucket, front, mount, mode, size, reaches_store):
    """Where it does reach the store, neither its reply nor a HEAD says so at first."""
    mounted = mount(bucket, endpoint=front.endpoint, rdma="off", log_interval=0.1, timeout=1)
    denied = faults.error(403, "AccessDenied")
    last = "put" if size < PART else "complete"
    if reaches_store:
        front.inject(lose_reply_then(lambda: front.inject(denied)), last, times=1)
    else:
        front.inject(denied, last)
    with open(mounted.path / "log", mode, 0) as log:
        log.write(first := text(size))
        await_more(mounted, "failed_timed_commits")
        log.write(b"two\n")
        front.heal()
        await_stored(bucket, "log", first + b"two\n")
    assert not mounted.status()["failed_files"] and not bucket.uploads()


def test_a_close_in_an_outage_keeps_the_log(bucket, front, mount):
    mounted = mount(bucket, endpoint=front.endpoint, rdma="off", log_interval=INTERVAL, timeout=1)
    log = open(mounted.path / "log", "ab", 0)
    front.inject(lose_reply_then(front.go_down), "put", times=1)
    log.write(b"one\n")
    await_more(mounted, "failed_timed_commits")
    with fails_with(errno.EIO):
        log.close()
    front.heal()
    run(mounted.program, "sync", mounted.path)
    assert (bucket.get("log"), mounted.kept()) == (b"one\n", [])


@pytest.mark.parametrize("old, heals_first, offset", [
    (b"old\n", False, 0), (b"old\n", True, 8), (None, False, 8)])
def test_a_commit_in_doubt_is_no_conflict_and_hides_no_change(bucket, front, mount, old,
                                                              heals_first, offset):
    if old:
        bucket.put("log", old)
    mounted = mount(bucket, endpoint=front.endpoint, rdma="off", log_interval=INTERVAL, timeout=1)
    log = open(mounted.path / "log", "ab", 0)
    file = open(mounted.path / "log", "r+b", 0)
    front.inject(lose_reply_then(front.go_down), "put", times=1)
    log.write(b"one\n" if old else b"old\none\n")
    await_more(mounted, "failed_timed_commits")
    os.pwrite(file.fileno(), b"new\n", offset)
    if heals_first:
        front.heal()
    for each in file, log:
        with contextlib.nullcontext() if heals_first else fails_with(errno.EIO):
            each.close()
    front.heal()
    run(mounted.program, "sync", mounted.path)
    assert bucket.get("log") == (b"old\none\nnew\n" if offset else b"new\none\n")
    assert mounted.kept() == []


def test_text_that_has_lost_a_race_fails_only_at_its_close(bucket, mounted):
    log = open(mounted.path / "log", "wb", 0)
    bucket.put("log", b"theirs\n")
    log.write(b"one\n")
    await_more(mounted, "failed_timed_commits")
    log.write(b"two\n")
    with fails_with(errno.ESTALE):
        log.close()
    assert (bucket.get("log"), causes(mounted)) == (b"theirs\n", [("log", "conflict")])


@pytest.mark.each_store
def test_a_stream_that_goes_quiet_is_committed_and_then_only_extended(bucket, front, mounted):
    with open(mounted.path / "log", "wb", 0) as log:
        log.write(data := text(3 * PART + 100))
        await_stored(bucket, "log", data)
        sent = mounted.status()["http_put_bytes"]
        log.write(b"more\n")
        await_stored(bucket, "log", data + b"more\n")
    assert mounted.status()["http_put_bytes"] - sent < MiB
    assert not bucket.uploads()


@pytest.mark.threads
def test_a_crash_loses_nothing_of_many_quiet_logs(bucket, mount):
    mounted = mount(bucket, log_interval=INTERVAL)
    logs = {f"{number:03}": os.open(mounted.path / f"{number:03}", os.O_WRONLY | os.O_CREAT)
            for number in range(100)}
    for name, log in logs.items():
        os.write(log, name.encode())
    wait_until(lambda: mounted.status()["timed_commits"] == len(logs), "all to be stored")
    mounted.crash()
    for log in logs.values():
        with contextlib.suppress(OSError):
            os.close(log)
    assert bucket.sizes() == dict.fromkeys(logs, 3)
