"""Changing a little of a large object: the rest is copied inside the store, where it can be."""

import errno
import os
import threading

import pytest

from harness import GiB, KiB, MiB, faults
from harness.proxy import Response
from support.mounts import PART, fails_with, moved, noise, on_key

OLD = noise(3 * PART + 5 * KiB)
PATCH = noise(KiB, seed=1)
MIDDLE = PART + 12345
GIVING_UP = "the store does not copy parts"


def traffic(mounted):
    return moved(mounted, "get") + moved(mounted, "put")


def append(path):
    with open(path, "ab") as file:
        file.write(PATCH)


def patch(path, offset=MIDDLE):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(PATCH)


def patched(data, offset=MIDDLE):
    return data[:offset] + PATCH + data[offset + len(PATCH):]


@pytest.fixture
def mounted(bucket, front, mount):
    """A mount behind the proxy, with the file f."""
    bucket.put("f", OLD)
    return mount(bucket, endpoint=front.endpoint)


def gibibyte():
    """In blocks of which no two are alike, so that a part in the wrong place shows."""
    return (OLD[index:index + MiB] for index in range(GiB // MiB))


def test_a_small_change_to_a_gibibyte_moves_little(bucket, mount):
    mounted = mount(bucket, release=True)
    with (mounted.path / "f").open("wb") as file:
        file.writelines(gibibyte())
    for change in append, lambda path: patch(path, GiB // 2 + 100):
        mounted.remount()
        before = traffic(mounted)
        change(mounted.path / "f")
        assert traffic(mounted) - before <= 3 * PART
    stored = bucket.s3.get_object(Bucket=bucket.name, Key="f")["Body"]
    for index, block in enumerate(gibibyte()):
        same = stored.read(MiB) == (patched(block, 100) if index * MiB == GiB // 2 else block)
        assert same, f"block {index}"
    assert stored.read() == PATCH
    assert bucket.uploads() == []


def ignoring(bucket):
    """A fault: act as a store that does not know x-amz-copy-source, and so stores the empty body as
    the part."""
    def fault(exchange):
        request = exchange.seen
        etag = bucket.s3.upload_part(
            Bucket=bucket.name, Key=request.key, UploadId=request.query["uploadId"],
            PartNumber=int(request.query["partNumber"]), Body=b"")["ETag"]
        exchange.reply(Response(200, {"etag": etag}))
    return fault


@pytest.mark.parametrize("refusal", [
    (501, "NotImplemented"), (405, "MethodNotAllowed"), (400, "InvalidRequest"),
    (403, "AccessDenied"), None], ids=["501", "405", "400", "403", "ignored"])
def test_a_store_that_cannot_copy_is_sent_the_bytes(bucket, front, mounted, refusal):
    rule = front.inject(faults.error(*refusal) if refusal else ignoring(bucket), "copy")
    patch(mounted.path / "f")
    assert bucket.get("f") == patched(OLD)
    assert (asked := rule.fired)
    append(mounted.path / "f")
    assert bucket.get("f") == patched(OLD) + PATCH
    assert rule.fired == asked
    assert mounted.log().count(GIVING_UP) == 1
    assert bucket.uploads() == []


@pytest.mark.each_store
def test_a_copy_outlasts_passing_faults(bucket, front, mounted):
    rules = [front.inject(fault, "copy", times=1) for fault in (
        faults.error(200, "InternalError"), faults.short_body, faults.lose_reply,
        faults.error(503, "SlowDown"))]
    patch(mounted.path / "f")
    assert all(rule.fired for rule in rules)
    assert bucket.get("f") == patched(OLD)
    assert GIVING_UP not in mounted.log()


@pytest.mark.parametrize("op, part", [("copy", "1"), ("copy", "3"), ("complete", None)])
@pytest.mark.each_store
def test_a_source_replaced_during_the_commit_is_never_mixed(bucket, front, mounted, op, part):
    def replace(exchange):
        bucket.put("f", theirs)
        exchange.relay()

    theirs = noise(len(OLD), seed=2)
    rule = front.inject(replace, op, times=1, when=lambda request: (
        request.key == "f" and request.query.get("partNumber") == part))
    if op == "complete" and not bucket.server.guards_completion:
        # The other write comes after the mount's HEAD, so ours replaces it, but unmixed.
        patch(mounted.path / "f")
        assert bucket.get("f") == patched(OLD)
        status = mounted.status()
        assert status["conditions"]["complete_upload"]["if_match"] == "ignored"
        assert "If-Match on complete_upload" in status["conditions_warning"]
    else:
        with fails_with(errno.ESTALE):
            patch(mounted.path / "f")
        assert bucket.get("f") == theirs
    assert rule.fired
    assert bucket.uploads() == []
    assert GIVING_UP not in mounted.log()


@pytest.mark.each_store
def test_a_source_replaced_during_its_rename_is_never_mixed(bucket, front, mounted):
    def replace_after_the_first(exchange):
        with turn:
            response = exchange.forward()
            if bucket.head("f")["ETag"] == old:
                bucket.put("f", theirs)
        exchange.reply(response)

    turn, old, theirs = threading.Lock(), bucket.head("f")["ETag"], noise(len(OLD), seed=2)
    front.inject(faults.error(501, "NotImplemented"), "copy",  # so that it goes in parts
                 when=lambda request: "partNumber" not in request.query)
    front.inject(replace_after_the_first, "copy", when=on_key("g"))
    os.rename(mounted.path / "f", mounted.path / "g")
    assert bucket.keys() == ["g"] and bucket.get("g") == theirs
    assert bucket.uploads() == []


@pytest.mark.each_store
def test_a_source_deleted_during_the_commit_is_stale(bucket, front, mounted):
    def delete(exchange):
        bucket.delete("f")
        exchange.relay()

    front.inject(delete, "copy", when=on_key("f"))
    with fails_with(errno.ESTALE):
        patch(mounted.path / "f")
    assert bucket.keys() == bucket.uploads() == []


@pytest.mark.each_store
@pytest.mark.smoke
def test_truncating_down_and_up(bucket, front, mounted):
    expected = OLD
    for size in 2 * PART + 7, 2 * PART, 3 * PART + 1, PART + 1:
        copies, before = len(front.seen("copy")), traffic(mounted)
        os.truncate(mounted.path / "f", size)
        zeros, expected = max(size - len(expected), 0), expected[:size].ljust(size, b"\0")
        assert bucket.get("f") == expected
        assert len(front.seen("copy")) > copies
        assert traffic(mounted) - before < zeros + PART


def check_patch_is_copied(bucket, mounted, key, name):
    bucket.put(key, OLD)
    before = traffic(mounted)
    patch(mounted.path / name)
    assert bucket.get(key) == patched(OLD)
    assert traffic(mounted) - before <= 2 * PART  # only the patched part is downloaded and uploaded
    assert mounted.status()["requests"]["copy_part"]


@pytest.mark.each_store
def test_a_name_with_an_escape_is_not_taken_for_its_neighbour(bucket, mount):
    for neighbour in "aA", "a%2541":
        bucket.put(neighbour, OLD[::-1])
    check_patch_is_copied(bucket, mount(bucket), "a%41", "a%41")


@pytest.mark.each_store
def test_odd_names_under_a_prefix(bucket, mount):
    prefix, name = "pre fix+é/x", "a b+c%41&é#?versionId=1"
    check_patch_is_copied(bucket, mount(bucket, prefix=prefix), f"{prefix}/{name}", name)


@pytest.mark.parametrize("checksum", ["off", "crc64nvme"])
@pytest.mark.each_store
def test_other_checksums(bucket, mount, checksum):
    mounted = mount(bucket, checksum=checksum)
    check_patch_is_copied(bucket, mounted, "f", "f")
    mounted.remount()
    assert (mounted.path / "f").read_bytes() == patched(OLD)
