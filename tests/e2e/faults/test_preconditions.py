"""No silent overwrite, whatever the store makes of If-Match and If-None-Match."""

import errno
import os

import pytest

from harness import faults, run, wait_until
from support.mounts import (PART, RENAME_NOREPLACE, conditional, counting, fails_with,
                            lose_reply_then, noise, on_key, renameat2)

SIZES = {"put": 1000, "complete": PART + 1}


def is_scratch(request):
    return request.key.startswith(".s3rdmafs-probe-")


def wants_bare_etags(exchange):
    if exchange.seen.headers.get("if-match", "").startswith('"'):
        faults.error(412, "PreconditionFailed")(exchange)
    else:
        exchange.relay()


# What a store does with a write that has a condition, and what the mount is to make of it.
MANNERS = {
    "ignores": (faults.ignore_conditions, "ignored"),
    "501": (faults.error(501, "NotImplemented"), "refused"),
    "400": (faults.error(400, "NotImplemented"), "refused"),
    "412": (faults.error(412, "PreconditionFailed"), "refused"),
    "unquoted": (wants_bare_etags, "enforced"),
}


@pytest.fixture
def front(gateway, proxy):
    return proxy(gateway)


@pytest.fixture
def mounted(gateway_bucket, mount, front):
    return mount(gateway_bucket, endpoint=front.endpoint, rdma="off", mem="64M")


def race(mounted, key, size):
    """Lose the race to create a file, and then the one to replace it. Then win both."""
    bucket, path = mounted.bucket, mounted.path / key
    for theirs in b"first", b"second":
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.write(descriptor, noise(size))
        bucket.put(key, theirs)
        with fails_with(errno.ESTALE):
            os.close(descriptor)
        assert bucket.get(key) == theirs
    for name in key, f"{key}.new":
        (mounted.path / name).write_bytes(noise(size))
        assert bucket.get(name) == noise(size)


@pytest.mark.each_store
def test_the_second_writer_loses_on_a_real_store(bucket, mount):
    mounted = mount(bucket)
    for op, size in SIZES.items():
        race(mounted, op, size)
    assert sorted(bucket.keys()) == ["complete", "complete.new", "put", "put.new"]
    assert bucket.uploads() == []
    assert mounted.status()["conditions"]["put"] == {"if_match": "enforced",
                                                     "if_none_match": "enforced"}


@pytest.mark.parametrize("manner", MANNERS)
def test_the_second_writer_loses_whatever_the_store_does(gateway_bucket, front, mounted, manner):
    fault, treatment = MANNERS[manner]
    front.inject(fault, *SIZES, when=conditional, trials=True)
    for op, size in SIZES.items():
        race(mounted, op, size)
    status = mounted.status()
    assert status["conditions"]["put"]["if_match"] == treatment
    assert status["conditions"]["complete_upload"]["if_match"] == treatment
    assert ("no silent overwrite" in status["conditions_warning"]) == (treatment != "enforced")
    assert status["conditions_warning"] in run(mounted.program, "status", mounted.path).stdout
    assert len(gateway_bucket.keys()) == 4 and gateway_bucket.uploads() == []


@pytest.mark.parametrize("manner", ["ignores", "501", "400", "unquoted"])
def test_keys_that_may_not_write_a_scratch_key_will_do(front, mounted, manner):
    front.inject(faults.error(403, "AccessDenied"), when=is_scratch, trials=True)
    front.inject(MANNERS[manner][0], "put", when=conditional)
    race(mounted, "f", 1000)
    assert [request.op for request in front.trials] == ["delete"]
    status = mounted.status()
    assert status["conditions"]["put"]["if_match"] == "unproved"
    assert "could not be tried" in status["conditions_warning"]


def test_a_condition_is_tried_once_and_only_when_it_is_needed(gateway_bucket, front, mounted):
    gateway_bucket.put("old", b"data")
    assert (mounted.path / "old").read_bytes() == b"data" and not front.trials
    (mounted.path / "f").write_bytes(b"data")
    tried = len(front.trials)
    with open(mounted.path / "g", "wb", buffering=0) as file, counting(mounted) as made:
        file.write(b"data")
        os.fsync(file.fileno())
    assert made == {"put": 1}
    assert 0 < tried == len(front.trials) == mounted.status()["trial_requests"]


def test_a_lost_reply_in_a_trial_proves_nothing(gateway_bucket, front, mounted):
    rule = front.inject(faults.lose_reply, "put", when=conditional, times=1, trials=True)
    (mounted.path / "f").write_bytes(b"data")
    assert rule.fired and gateway_bucket.keys() == ["f"]
    assert mounted.status()["conditions"]["put"]["if_none_match"] == "unproved"
    assert conditional(front.seen("put")[0])


def test_a_trial_leaves_no_version(minio_bucket, mount):
    s3, name = minio_bucket.s3, minio_bucket.name
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    mounted = mount(minio_bucket, rdma="off")
    (mounted.path / "f").write_bytes(b"data")
    (mounted.path / "f").rename(mounted.path / "g")
    listing = s3.list_object_versions(Bucket=name)
    entries = listing["Versions"] + listing["DeleteMarkers"]
    for entry in entries:
        s3.delete_object(Bucket=name, Key=entry["Key"], VersionId=entry["VersionId"])
    assert sorted(entry["Key"] for entry in entries) == ["f", "f", "g"]
    assert mounted.status()["trial_requests"]


def rename_without_replacing(mounted, data):
    mounted.bucket.put("source", data)
    renameat2(mounted.path / "source", mounted.path / "f", RENAME_NOREPLACE)


@pytest.mark.parametrize("enforced", [True, False], ids=["enforced", "ignored"])
def test_a_repeat_tells_our_write_from_a_later_one(gateway_bucket, front, mounted, enforced):
    def lose_reply_and_be_overwritten(exchange):
        exchange.forward()
        gateway_bucket.put("f", b"theirs")
        exchange.reset()

    writes = [("put", lambda data: (mounted.path / "f").write_bytes(data), 1000),
              ("complete", lambda data: (mounted.path / "f").write_bytes(data), PART + 1),
              ("copy", lambda data: rename_without_replacing(mounted, data), 1000)]
    for op, write, size in writes:
        for fault in faults.lose_reply, lose_reply_and_be_overwritten:
            front.heal()
            rule = front.inject(fault, op, when=on_key("f"), times=1)
            if not enforced:
                front.inject(faults.ignore_conditions, op, when=conditional, trials=True)
            if fault is faults.lose_reply:
                write(noise(size))
                assert gateway_bucket.get("f") == noise(size)
            else:
                with fails_with(errno.EEXIST if op == "copy" else errno.ESTALE):
                    write(noise(size))
                assert gateway_bucket.get("f") == b"theirs"
            assert rule.fired
            (mounted.path / "f").unlink()


@pytest.mark.parametrize("old", [b"old", None], ids=["replacing", "new"])
def test_a_repeated_rename_spares_a_later_write(gateway_bucket, front, mounted, old):
    def lose_reply_and_be_overwritten(exchange):
        exchange.forward()
        gateway_bucket.put("f", b"theirs")
        exchange.reset()

    gateway_bucket.put("source", b"ours")
    if old:
        gateway_bucket.put("f", old)
    front.inject(faults.reset, "copy", times=1)
    rule = front.inject(lose_reply_and_be_overwritten, "copy", times=1)
    with fails_with(errno.EIO):
        (mounted.path / "source").rename(mounted.path / "f")
    assert rule.fired
    assert (gateway_bucket.get("source"), gateway_bucket.get("f")) == (b"ours", b"theirs")


def test_a_repeated_rename_replaces_what_an_unstored_file_hides(gateway_bucket, front, mounted):
    gateway_bucket.fill({"source": b"ours", "f": b"old"})
    with open(mounted.path / "unstored", "wb", 0) as file:
        file.write(b"new")
        (mounted.path / "unstored").rename(mounted.path / "f")
        rule = front.inject(faults.reset, "copy", times=1)
        (mounted.path / "source").rename(mounted.path / "f")
    assert rule.fired and (gateway_bucket.keys(), gateway_bucket.get("f")) == (["f"], b"ours")


@pytest.mark.each_store
def test_a_repeated_delete_spares_a_new_object(bucket, proxy, mount):
    bucket.put("f", b"ours")
    front = proxy(bucket.server)
    mounted = mount(bucket, endpoint=front.endpoint)
    rule = front.inject(lose_reply_then(lambda: bucket.put("f", b"theirs")), "delete", times=1)
    (mounted.path / "f").rename(mounted.path / "g")
    assert rule.fired and (bucket.get("f"), bucket.get("g")) == (b"theirs", b"ours")


def test_a_directory_is_made_once_if_the_reply_is_lost(gateway_bucket, front, mounted):
    rule = front.inject(faults.lose_reply, "put", times=1)
    front.inject(faults.ignore_conditions, "put", trials=True)
    (mounted.path / "d").mkdir()
    assert rule.fired and len(front.seen("put")) == 1 and gateway_bucket.keys() == ["d/"]


def test_a_probe_that_an_outage_leaves_is_removed_after_it(gateway_bucket, front, mount):
    def store_and_go_down(exchange):
        exchange.relay()
        front.inject(faults.error(500, "InternalError"), when=is_scratch, trials=True)

    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", timeout=9)
    front.inject(store_and_go_down, "put", times=1, when=is_scratch, trials=True)
    (mounted.path / "f").write_bytes(b"data")
    assert len(gateway_bucket.keys()) == 2
    front.heal()
    wait_until(lambda: gateway_bucket.keys() == ["f"], "the probe to go")
