"""conflict=replace lets the last close win, but only where that is known to be the later one."""

import contextlib
import errno
import os

import pytest

from harness import faults, wait_until
from support.mounts import (PART, causes, fails_with, lose_reply_then, noise, on_key,
                            read_from_the_pool)
from support.races import OUTAGE, conflicts, hold_writes, start, sync

EVERYBODY = "http://acs.amazonaws.com/groups/global/AllUsers"


@pytest.mark.each_store
def test_with_replace_the_last_close_wins(bucket, nodes):
    a, b, last = nodes(conflict="replace")
    for number, data in enumerate((b"last", noise(2 * PART + 1))):
        bucket.put(f"old{number}", b"the version before")
        for name in f"new{number}", f"old{number}":
            with start(b / name, data):
                (a / name).write_bytes(b"first")
            assert bucket.get(name) == read_from_the_pool(b / name) == data
    bucket.put("patched", b"......")
    with start(b / "patched", b"b", "r+b"):
        start(a / "patched", b"aaa", "r+b").close()
    assert bucket.get("patched") == b"b....."
    assert conflicts(last) == (0, 5, 0) and last.kept() == [] and bucket.uploads() == []


@pytest.mark.each_store
def test_replace_never_stores_a_mix(bucket, mount):
    mounted, theirs = mount(bucket, conflict="replace"), noise(2 * PART, 2)
    bucket.put("f", noise(2 * PART, 1))
    with fails_with(errno.ESTALE), start(mounted.path / "f", b"ours", "r+b"):
        bucket.put("f", theirs)
    assert bucket.get("f") == theirs
    assert "lacks the bytes that we did not change" in mounted.recover().stdout


@pytest.mark.ceph
@pytest.mark.parametrize("size, commit", [(4, "close"), (2 * PART + 1, "close"),
                                          (4, "background")])
def test_what_a_replacement_inherits(ceph_bucket, mount, cache_dir, size, commit):
    bucket = ceph_bucket
    mounted = mount(bucket, conflict="replace", commit=commit, cache_dir=cache_dir)
    bucket.put("old", b"old", Tagging="whose=base", Metadata={"mode": "0100644"})
    for name in "old", "new":
        with start(mounted.path / name, noise(size)):
            bucket.put(name, b"theirs", Tagging="whose=winner", ACL="public-read",
                       ContentEncoding="gzip", Metadata={"mode": "0100640", "md5": "0"})
        assert sync(mounted) == 0 and bucket.get(name) == noise(size)
        head, where = bucket.head(name), {"Bucket": bucket.name, "Key": name}
        assert "ContentEncoding" not in head and "md5" not in head["Metadata"]
        tags = [tag["Value"] for tag in bucket.s3.get_object_tagging(**where).get("TagSet", [])]
        public = EVERYBODY in str(bucket.s3.get_object_acl(**where)["Grants"])
        assert (tags, public, head["Metadata"]["mode"] == "0100640") == (
            (["winner"], True, True) if name == "old" else ([], False, False))


@pytest.mark.parametrize("commit", ["close", "background"])
@pytest.mark.parametrize("lost_first", [False, True])
def test_replace_buries_nothing_after_a_lost_reply(bucket, mount, front, cache_dir, commit,
                                                   lost_first):
    mounted = mount(bucket, endpoint=front.endpoint, conflict="replace", commit=commit,
                    cache_dir=cache_dir, rdma="off")
    with pytest.raises(OSError), start(mounted.path / "f", b"ours") as file:
        if lost_first:
            bucket.put("f", b"winner")
            front.inject(faults.none, "put", times=1, when=on_key("f"))
        front.inject(lose_reply_then(lambda: bucket.put("f", b"later")), "put", times=1,
                     when=on_key("f"))
        os.fsync(file)
    wait_until(lambda: causes(mounted) == [("f", "conflict")], "the change to be kept")
    assert bucket.get("f") == b"later"


@pytest.mark.parametrize("commit", ["close", "background"])
@pytest.mark.parametrize("status, code, stored", [
    (500, "UnknownError", b"ours"), (503, "SlowDown", b"ours"), (504, "GatewayTimeout", b"theirs")])
def test_replace_outlasts_only_the_stores_own_errors(bucket, mount, front, cache_dir, commit,
                                                     status, code, stored):
    """Ceph RGW 16 answers 500 to a PUT that loses a close race. A 504 stands for a lost reply."""
    mounted = mount(bucket, endpoint=front.endpoint, conflict="replace", commit=commit,
                    cache_dir=cache_dir, rdma="off")
    loses = stored == b"theirs"
    outcome = pytest.raises(OSError) if loses else contextlib.nullcontext()
    with outcome, start(mounted.path / "f", b"ours") as file:
        bucket.put("f", b"theirs")
        front.inject(faults.error(status, code), "put", times=1, when=on_key("f"))
        os.fsync(file)
    kept = [("f", "conflict")] if loses else []
    wait_until(lambda: causes(mounted) == kept, "the change to be stored or kept")
    assert bucket.get("f") == stored


def test_a_deferred_commit_replaces_nothing(bucket, mount, front, cache_dir):
    mounted = mount(bucket, endpoint=front.endpoint, conflict="replace", timeout=1,
                    cache_dir=cache_dir)
    front.inject(OUTAGE, "put")
    for name, theirs in ("other", b"else"), ("same", b"ours"):
        with fails_with(errno.EIO):
            start(mounted.path / name, b"ours").close()
        bucket.put(name, theirs)
    front.heal()
    sync(mounted)
    assert causes(mounted) == [("other", "conflict")] and bucket.get("other") == b"else"
    assert "waited out an outage" in mounted.recover().stdout
    assert (mounted.path / "same").read_bytes() == b"ours"


@pytest.mark.parametrize("conflict", ["fail", "replace"])
def test_queued_changes_with_other_bytes(bucket, front, queueing, cleanup, conflict):
    mounted = queueing(conflict=conflict)
    bucket.fill({"patched": b"ou..", "mode": b""})
    gate = hold_writes(front, cleanup)
    (mounted.path / "new").write_bytes(b"ours")
    start(mounted.path / "patched", b"ours", "r+b").close()
    (mounted.path / "tmp").write_bytes(b"ours")
    os.replace(mounted.path / "tmp", mounted.path / "renamed")
    start(mounted.path / "lock", b"", "xb").close()
    (mounted.path / "lock").write_bytes(b"ours")
    (mounted.path / "mode").chmod(0o600)
    names = ["lock", "mode", "new", "patched", "renamed"]
    bucket.fill(dict.fromkeys(names, b"else"))
    gate.open()
    assert sync(mounted) == 1
    lost = names if conflict == "fail" else ["lock", "mode"]
    assert [name for name in names if bucket.get(name) == b"else"] == lost
    assert causes(mounted) == [(name, "conflict") for name in lost]


def test_a_queue_that_an_earlier_mount_has_left_replaces_nothing(bucket, front, queueing):
    mounted = queueing(conflict="replace")
    front.inject(faults.stall, "put")
    for name in "other", "same":
        (mounted.path / name).write_bytes(b"ours")
    mounted.kill()
    bucket.fill({"other": b"else", "same": b"ours"})
    front.heal()
    mounted.start()
    sync(mounted)
    assert causes(mounted) == [("other", "conflict")] and bucket.get("other") == b"else"
