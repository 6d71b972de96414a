"""Each way to write, with the gateway killed or its disk full at each call that changes a file."""

import errno
import itertools
import os
import signal

import pytest

from harness import program, run
from harness.daemon import DaemonError
from harness.environment import build_directory
from support.gateway_writes import (AT_START, LIBRARY, NEW, Trial, complete, complete_in_place,
                                    disk_in, each_write, marker_new, texts)
from support.raw_s3 import private

FULL, UNSURE = (507, "InsufficientStorage"), (500, "InternalError")


@pytest.fixture(scope="module")
def shared_disk(tmp_path_factory):
    with disk_in(tmp_path_factory.mktemp("crash")) as disk:
        yield disk


@pytest.fixture
def disk(shared_disk):
    shared_disk.plan()
    if not shared_disk.server.running:
        shared_disk.server.kill()
        shared_disk.start()
    yield shared_disk
    shared_disk.server.check()


def rehearse(disk, prepare):
    """Gives the calls that the request makes when nothing goes wrong, and the state after it."""
    trial = Trial(disk, prepare)
    assert trial.send().status < 300
    calls, state = disk.calls(), disk.state()
    assert calls and state[0] != trial.before[0] and disk.litter(state[0]) == []
    return calls, state


def restart(disk):
    disk.server.kill()
    disk.plan()
    disk.start()


@each_write
def test_killed_at_each_call(disk, prepare):
    calls, acknowledged = rehearse(disk, prepare)
    restart(disk)
    assert disk.state() == acknowledged
    for nth, fatal in enumerate(calls, 1):
        print("killed before", nth, fatal)
        trial = Trial(disk, prepare)
        trial.crash(nth)
        restart(disk)
        assert disk.litter(trial.expect_old_or_new(acknowledged[0])) == []


@pytest.mark.parametrize("prepare", [marker_new, complete])
def test_killed_again_at_each_call_of_the_recovery(disk, prepare):
    """The gateway is killed one call later in each start, so each start finds a different state on
    disk."""
    calls, (new, _) = rehearse(disk, prepare)
    trial = Trial(disk, prepare)
    trial.crash(nth_after(calls, "renameat2"))
    for nth in itertools.count(1):
        disk.plan(nth)
        try:
            disk.start()
            break
        except DaemonError as problem:
            assert f"did not start: status {-signal.SIGKILL}" in str(problem)
    disk.plan()
    assert nth > 1 and disk.litter(trial.expect_old_or_new(new)) == []


@each_write
def test_the_disk_fills_at_each_call(disk, prepare):
    calls, (new, _) = rehearse(disk, prepare)
    errors = itertools.cycle([errno.ENOSPC, errno.EDQUOT])
    for (nth, refused), error in zip(enumerate(calls, 1), errors):
        print("full from", nth, refused)
        trial = Trial(disk, prepare)
        reply = trial.send(nth, error)
        completes = prepare in (complete, complete_in_place)
        if refused.name == "unlinkat" or completes and reply.status == 500:
            # A restart removes the files that the failed request had to leave behind.
            restart(disk)
        seen = trial.expect_old_or_new(new)  # reads must work though the disk is full
        if reply.status < 300 and b"<Error>" not in reply.body:
            assert seen == new
        elif reply.status < 300:
            assert set(texts(reply, "Code")) <= {FULL[1], UNSURE[1]}
        elif seen == new:  # the change is visible, and only its fsync failed
            assert reply.error == UNSURE and "may not be on disk" in reply.text("Message")
        else:
            assert reply.error == FULL and os.strerror(error) in reply.text("Message")
        assert disk.litter(seen) == []


def nth_after(calls, name):
    return [each.name for each in calls].index(name) + 2


def test_a_completion_that_was_killed_is_repeated_in_place(disk):
    """At the kill, the assembly file already has an object's record, and the mode of the file that
    it is to replace."""
    def prepare(disk):
        disk.put("k")
        path.chmod(0o700)
        target, document = disk.upload("k", NEW, headers=AT_START)
        return "POST", target, {}, document

    path = disk.server.root / "bucket/k"
    calls, _ = rehearse(disk, prepare)
    trial = Trial(disk, prepare)
    (upload,) = private(disk.server, "uploads")
    fresh = (upload / "assembly").stat()
    trial.crash(nth_after(calls, "fchmod"))
    restart(disk)
    disk.ask("DELETE", "k")
    assert trial.send().status == 200 and disk.ask("GET", "k").body == NEW
    assert (path.stat().st_ino, path.stat().st_mode) == (fresh.st_ino, fresh.st_mode)


def test_a_rename_over_the_same_bytes_is_repeated_after_a_kill(disk):
    def prepare(disk):
        disk.put("k")
        disk.put("new")
        return "PUT", "k?renameObject", {
            "x-amz-rename-source": "new", "x-amz-client-token": "one", "x-s3rdma-compare": "true",
            "x-amz-rename-source-if-match": disk.ask("HEAD", "new").headers["ETag"]}

    calls, (new, _) = rehearse(disk, prepare)
    moved = nth_after(calls, "renameat2") - 1
    assert calls[moved][:3] == ("fsync", 0, calls[moved - 1].to)
    for nth in range(1, len(calls) + 1):
        trial = Trial(disk, prepare)
        trial.crash(nth)
        restart(disk)
        etag = trial.before[1]["k"]
        assert disk.state()[1]["k"] == etag == trial.send().headers["ETag"]
        assert disk.state() == (new, {"k": etag})


@pytest.mark.parametrize("prepare", [complete, complete_in_place])
def test_a_completion_whose_last_sync_failed_can_be_repeated(disk, prepare):
    calls, (new, _) = rehearse(disk, prepare)
    trial = Trial(disk, prepare)
    _, target, _, document = trial.request
    assert trial.send(nth_after(calls, "renameat2"), errno.EIO).error == UNSURE
    assert trial.send(1, errno.EIO).error == UNSURE
    disk.plan()
    other = document.replace("<ETag>", "<ETag>0")
    assert disk.call("POST", target, {}, other).error == (400, "InvalidPart")
    reply = disk.ask("POST", target, {"If-None-Match": "*"}, document)
    assert disk.calls()[0][:3] == ("fsync", 0, disk.server.root.resolve() / "bucket")
    assert disk.state() == (new, {"k": reply.text("ETag")}) and disk.litter(new) == []


def is_durable(calls, temps):
    """Whether these calls survive a power cut: a file is synced before it is renamed into place,
    and everything is synced before the reply."""
    unsynced, ended = set(), set()
    for name, error, path, to in calls:
        if error or name == "unlinkat" and ended & {path, path.parent}:
            continue  # without its record, the rest of an upload counts for nothing
        if name == "fsync":
            unsynced.discard(path)
        elif name == "renameat2":
            if any(each.is_relative_to(path) for each in unsynced):
                return False
            unsynced.add(to.parent)
            if not path.is_relative_to(temps.parent):
                unsynced.add(path.parent)
        elif name == "unlinkat":
            if path.name == "upload":
                # The upload must not be removed before the object that it became is on disk.
                if unsynced - {temps}:
                    return False
                ended.add(path.parent)
            unsynced = unsynced - {path} | {path.parent}
        elif name == "mkdirat":
            unsynced.add(path.parent)
        else:
            unsynced |= {path, path.parent} if name == "openat64" else {path}
    return unsynced <= {temps}


@each_write
def test_all_is_synced_in_order_before_the_reply(disk, prepare):
    temps = disk.server.root.resolve() / ".s3rdma/v1/tmp"
    calls, _ = rehearse(disk, prepare)
    assert is_durable(calls, temps)
    for sync in {each for each in calls if each.name == "fsync"}:
        assert not is_durable([each for each in calls if each != sync], temps), f"{sync} is idle"


def test_a_thousand_deletes_sync_each_directory_once(disk):
    disk.reset()
    top = disk.server.root.resolve() / "bucket"
    keys = [f"{folder}/{number}" for folder in range(40) for number in range(25)]
    for key in keys:
        (top / key).parent.mkdir(exist_ok=True)
        (top / key).touch()
    body = "".join(f"<Object><Key>{key}</Key></Object>" for key in keys)
    disk.plan()
    assert texts(disk.ask("POST", "?delete", {}, f"<Delete>{body}</Delete>"), "Key") == keys
    calls = disk.calls()
    assert is_durable(calls, top.parent / ".s3rdma/v1/tmp") and not list(top.glob("*/*"))
    # One directory lies across the end of the first group of syncs.
    assert sum(each.name == "fsync" for each in calls) == 41


def test_the_names_of_parts_are_synced_before_a_gap_is_filled(disk):
    first, second, *_ = rehearse(disk, complete_in_place)[0]
    assert (first.name, first.path / "assembly") == ("fsync", second.path)


def test_the_library_sees_every_call_that_changes_a_file():
    def symbols(path, which):
        listing = run("nm", "--dynamic", "--format=just-symbols", which, path).stdout
        return {word.partition("@")[0].removesuffix("64") for word in listing.split()}

    changing = set("""
        chmod chown copy_file_range creat fallocate fchmod fchmodat fchown fchownat fdatasync fopen
        fremovexattr fsetxattr fsync ftruncate futimens lchown link linkat lsetxattr mkdir mkdirat
        mknod mknodat mkostemp mkstemp openat posix_fallocate pwrite pwritev remove removexattr
        rename renameat renameat2 rmdir sendfile setxattr splice symlink symlinkat syncfs truncate
        unlink unlinkat utimensat write writev""".split())
    # The lock checks of a sanitized build import calls that the gateway never makes.
    used = symbols(program("s3rdma-gateway", True), "--undefined-only") & changing
    assert used == symbols(build_directory(False) / LIBRARY, "--defined-only") & changing
