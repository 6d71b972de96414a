"""A store that fails costs time or gives an error. It never gives wrong bytes or false success."""

import errno
import os

import pytest

from harness import faults
from support.mounts import PART, fails_with, lose_reply_then, noise, on_key

SMALL, LARGE = 1000, 2 * PART + 1
UPLOADS = [("put", SMALL), ("create", LARGE), ("part", LARGE), ("complete", LARGE)]


@pytest.fixture
def mounted(bucket, mount, front):
    return mount(bucket, endpoint=front.endpoint, ttl="inf")


@pytest.mark.parametrize("op, size", UPLOADS)
def test_a_failed_upload_fails_close(bucket, front, mounted, op, size):
    bucket.put("f", b"old")
    front.inject(faults.error(403, "AccessDenied"), op, when=lambda request: (
        request.query.get("partNumber", "1") == "1"))
    descriptor = os.open(mounted.path / "f", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, noise(size)[:PART + 1])  # no part goes up before the close
    with fails_with(errno.EACCES):
        os.close(descriptor)
    assert bucket.get("f") == b"old"
    assert (mounted.path / "f").read_bytes() == b"old"
    assert bucket.uploads() == []
    assert '"f": HTTP 403 AccessDenied' in mounted.log()


def test_a_failed_file_keeps_failing_until_it_is_opened_again(bucket, front, mounted):
    front.inject(faults.error(403, "AccessDenied"), "part")
    descriptor = os.open(mounted.path / "f", os.O_WRONLY | os.O_CREAT)
    with fails_with(errno.EACCES):
        os.write(descriptor, noise(LARGE))
        os.fsync(descriptor)
    for call, *arguments in (os.write, b"x"), (os.fsync,), (os.close,):
        with fails_with(errno.EACCES):
            call(descriptor, *arguments)
    assert not (mounted.path / "f").exists()
    (mounted.path / "f").write_bytes(b"again")
    assert bucket.get("f") == b"again"


@pytest.mark.parametrize("op, size", UPLOADS)
@pytest.mark.parametrize("fault", [faults.error(503, "SlowDown"), faults.reset, faults.lose_reply],
                         ids=["503", "reset", "lost"])
def test_an_upload_outlasts_a_passing_fault(bucket, front, mounted, op, size, fault):
    rule = front.inject(fault, op, times=2 if op == "part" else 1)
    (mounted.path / "f").write_bytes(noise(size))
    assert rule.fired
    assert bucket.get("f") == noise(size)


def test_an_error_inside_a_200_is_no_success(bucket, front, mounted):
    front.requests.clear()  # forget the mount's probes
    front.inject(faults.error(200, "InternalError"), "complete", times=1)
    (mounted.path / "f").write_bytes(noise(LARGE))
    assert len(front.seen("complete")) == 2
    assert bucket.get("f") == noise(LARGE)


def withhold_reply(exchange):
    exchange.forward()
    faults.stall(exchange)


@pytest.mark.each_store
def test_a_commit_that_is_never_answered_is_looked_up(bucket, front, mount):
    mounted = mount(bucket, endpoint=front.endpoint, timeout=5)
    front.inject(withhold_reply, "complete")
    (mounted.path / "f").write_bytes(noise(LARGE))
    assert bucket.get("f") == noise(LARGE)


def test_unlink_removes_what_a_failed_commit_left(bucket, front, mounted):
    def store_and_deny(exchange):
        exchange.forward()
        front.inject(faults.error(403, "AccessDenied"), "head", times=1)
        faults.error(403, "AccessDenied")(exchange)

    front.inject(store_and_deny, "put")
    with fails_with(errno.EACCES):
        (mounted.path / "f").write_bytes(b"data")
    assert bucket.keys() == ["f"]
    front.heal()
    (mounted.path / "f").unlink()
    assert bucket.keys() == []


@pytest.mark.each_store
def test_a_commit_succeeds_though_the_reply_to_every_write_is_lost(bucket, front, mounted):
    def lose_if_stored(exchange):
        response = exchange.forward()
        if response.status == 200:
            exchange.reset()
        else:
            exchange.reply(response)

    front.inject(lose_if_stored, "put", times=8)
    (mounted.path / "f").write_bytes(b"data")
    assert bucket.get("f") == b"data"


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.each_store
def test_a_copy_that_was_made_and_then_refused_is_known_for_ours(bucket, front, mounted, size):
    bucket.put("d/f", noise(size))
    front.inject(faults.lose_reply, "copy", times=1)
    front.inject(faults.error(403, "AccessDenied"), "copy")
    (mounted.path / "d").rename(mounted.path / "e")
    assert (bucket.keys(), bucket.uploads()) == (["e/f"], [])
    assert bucket.get("e/f") == noise(size)


@pytest.mark.each_store
def test_a_repeated_delete_spares_the_successor(bucket, front, mounted):
    bucket.put("f", b"old")
    rule = front.inject(lose_reply_then(lambda: bucket.put("f", b"successor")), "delete",
                        when=on_key("f"), times=1)
    with fails_with(errno.EIO):  # it cannot know that its first DELETE did the work
        (mounted.path / "f").unlink()
    assert rule.fired
    assert bucket.get("f") == b"successor"


@pytest.mark.each_store
def test_unlink_removes_a_version_that_it_has_not_seen(bucket, mounted):
    bucket.put("f", b"old")
    (mounted.path / "f").stat()
    bucket.put("f", b"newer")
    (mounted.path / "f").unlink()
    assert bucket.keys() == []


def other_range(exchange):
    response = exchange.forward()
    response.headers["content-range"] = f"bytes 1-2/{LARGE}"
    response.body = bytes(len(response.body))
    exchange.reply(response)


@pytest.mark.parametrize("fault", [faults.error(500, "InternalError"), faults.short_body,
                                   other_range], ids=["500", "short", "range"])
def test_a_read_outlasts_a_passing_fault(bucket, front, mounted, fault):
    bucket.put("f", noise(LARGE))
    rule = front.inject(fault, "get", times=3)
    assert (mounted.path / "f").read_bytes() == noise(LARGE)
    assert rule.fired == 3


@pytest.mark.each_store
def test_a_corrupted_object_is_fetched_again(bucket, front, mount):
    def corrupt(exchange):
        response = exchange.forward()
        response.body = response.body[::-1]
        exchange.reply(response)

    mounted = mount(bucket, endpoint=front.endpoint, rdma="off")
    (mounted.path / "f").write_bytes(noise(SMALL))
    warning = mounted.status()["checksums_warning"]
    mounted.remount()
    front.inject(corrupt, "get", times=1)
    if bucket.server.keeps_checksums:
        assert (mounted.path / "f").read_bytes() == noise(SMALL)
        assert len(front.seen("get")) == 2 and not warning
    else:
        assert (mounted.path / "f").read_bytes() == noise(SMALL)[::-1]
        assert "damaged on the way go unnoticed" in warning


def test_a_stalled_store_is_given_up_on(bucket, front, mount):
    bucket.put("f", b"data")
    mounted = mount(bucket, endpoint=front.endpoint, timeout=2)
    front.inject(faults.stall, "get", "put", when=on_key("f"))
    with fails_with(errno.ETIMEDOUT):
        (mounted.path / "f").read_bytes()
    with fails_with(errno.ETIMEDOUT):
        (mounted.path / "f").write_bytes(b"new")


@pytest.mark.parametrize("op", ["head", "list"])
def test_a_failed_lookup_is_not_an_absence(front, mounted, op):
    front.inject(faults.error(403, "AccessDenied"), op)
    with fails_with(errno.EACCES):
        os.stat(mounted.path / "f")


def test_a_failed_listing_is_not_an_empty_directory(front, mounted):
    front.inject(faults.error(404, "NotFound"), "list")
    with fails_with(errno.EIO):
        os.listdir(mounted.path)
