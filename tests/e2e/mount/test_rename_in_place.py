"""Renames and changes of attributes on a gateway that makes them without moving any bytes."""

import errno
import os

import pytest

from harness import GiB, faults
from support.mounts import (PART, RENAME_NOREPLACE, counting, fails_with, noise,
                            read_from_the_pool, renameat2)
from support.raw_s3 import directory

LARGE = noise(2 * PART + 100)


@pytest.fixture
def bucket(gateway_bucket):
    return gateway_bucket


@pytest.fixture
def mounted(bucket, front, mount):
    front.shows_renames = True
    return mount(bucket, endpoint=front.endpoint, ttl="inf")


def contents(bucket):
    return {key: bucket.get(key) for key in bucket.keys()}


@pytest.mark.parametrize("relayed", [False, True], ids=["root", "upstream"])
def test_a_file_of_any_size_stays_where_it_is(bucket, relay, mount, relayed):
    top = directory(bucket)
    (top / "d").mkdir()
    (top / "d/f").touch()
    os.truncate(top / "d/f", 1536 * GiB)  # more than the mount could upload
    before = (top / "d/f").stat()
    root = mount(relay(bucket.server).view(bucket) if relayed else bucket).path
    (root / "d/f").chmod(0o600)
    os.setxattr(root / "d/f", "user.a", b"1")
    (root / "d/f").rename(root / "d/g.html")
    (root / "d").rename(root / "e")
    after, head = (top / "e/g.html").stat(), bucket.head("e/g.html")
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert (head["Metadata"]["mode"], head["ContentType"]) == ("0100600", "text/html")
    assert bucket.keys() == ["e/", "e/g.html"] and os.getxattr(root / "e/g.html", "user.a") == b"1"


def test_open_files_follow_one_request_for_their_directory(bucket, mounted):
    for key in "old/read", "old/changed", "old/replaced", "old/sub/unseen":
        bucket.put(key, b"stored", Metadata={"mode": "0100600"})
    old, new = mounted.path / "old", mounted.path / "new"
    with (open(old / "read", "rb") as reader, open(old / "changed", "ab", 0) as changed,
          open(old / "tmp", "wb", 0) as unstored, open(old / "large", "wb", 0) as large):
        for file, data in (changed, b"+"), (unstored, b"one"), (large, LARGE):
            file.write(data)
        (old / "tmp").rename(old / "replaced")
        with counting(mounted) as made:
            old.rename(new)
        for file in changed, unstored, large:
            file.write(b"!")
        assert (reader.read(), os.fstat(reader.fileno()).st_mode) == (b"stored", 0o100600)
    assert (made["rename"], made["copy"], made["delete"], old.exists()) == (1, 0, 0, False)
    expected = {"new/read": b"stored", "new/changed": b"stored+!", "new/replaced": b"one!",
                "new/large": LARGE + b"!", "new/sub/unseen": b"stored"}
    assert contents(bucket) == expected
    assert {key: (mounted.path / key).read_bytes() for key in expected} == expected


def test_writing_goes_on_after_a_rename(bucket, mounted):
    bucket.put("f", b"stored")
    with open(mounted.path / "f", "ab", buffering=0) as file, counting(mounted) as made:
        file.write(b"+")
        os.rename(mounted.path / "f", mounted.path / "g")
        assert contents(bucket) == {"g": b"stored"}
        file.write(b"!")
    assert (made["rename"], contents(bucket)) == (1, {"g": b"stored+!"})


@pytest.mark.parametrize("source, target", [("d/f", "d/g"), ("d", "e")])
def test_a_lost_reply_spares_what_took_the_old_name(bucket, front, mounted, source, target):
    def recreate(exchange):
        faults.lose_reply(exchange)
        bucket.put("d/f", b"theirs")

    bucket.put("d/f", b"ours")
    front.inject(recreate, "rename", times=1)
    renameat2(mounted.path / source, mounted.path / target, RENAME_NOREPLACE)
    assert contents(bucket) == {"d/f": b"theirs", "d/f".replace(source, target): b"ours"}


def test_a_lost_reply_spares_what_took_the_new_name(bucket, front, mounted):
    def replace(exchange):
        exchange.reset()
        bucket.put("g", b"theirs")

    bucket.put("f", b"ours")
    front.inject(replace, "rename", times=1)
    with fails_with(errno.EIO):
        os.rename(mounted.path / "f", mounted.path / "g")
    assert contents(bucket) == {"f": b"ours", "g": b"theirs"}


def test_a_rename_outlasts_a_false_200_and_is_copied_if_need_be(bucket, front, mounted):
    bucket.put("d/f", b"stored")
    front.inject(faults.web_page(200), "rename", times=1)
    os.rename(mounted.path / "d/f", mounted.path / "d/g")
    assert contents(bucket) == {"d/g": b"stored"} and not front.seen("copy")
    front.inject(faults.error(501, "NotImplemented"), "rename")
    with open(mounted.path / "d/g", "ab") as file:
        os.rename(mounted.path / "d/g", mounted.path / "d/h")
        os.rename(mounted.path / "d", mounted.path / "e")
        file.write(b"+")
    assert contents(bucket) == {"e/h": b"stored+"}


def test_a_directory_that_is_refused_stays_whole(bucket, front, mounted):
    bucket.put("d/f", b"stored")
    front.inject(faults.error(403, "AccessDenied"), "rename")
    with open(mounted.path / "d/f", "ab", buffering=0) as file:
        file.write(b"+")
        with fails_with(errno.EACCES):
            os.rename(mounted.path / "d", mounted.path / "e")
    assert contents(bucket) == {"d/f": b"stored+"}


def test_a_directory_that_has_to_be_copied_stays_cached(bucket, front, mounted):
    bucket.put("d/f", b"stored")
    assert (mounted.path / "d/f").read_bytes() == b"stored"
    front.inject(faults.error(501, "NotImplemented"), "rename", times=1)
    with counting(mounted) as made:
        for old, new in "de", "ef":
            os.rename(mounted.path / old, mounted.path / new)
            assert read_from_the_pool(mounted.path / new / "f") == b"stored"
    assert (made["rename"], made["copy"], made["get"]) == (2, 1, 0)


def test_a_version_that_has_gone_stays_gone_under_the_new_name(bucket, mounted):
    bucket.put("d/f", LARGE)
    with open(mounted.path / "d/f", "rb") as file, fails_with(errno.ESTALE):
        bucket.put("d/f", b"theirs")
        os.pread(file.fileno(), 1, 2 * PART)
    os.rename(mounted.path / "d", mounted.path / "e")
    assert (mounted.path / "e/f").read_bytes() == b"theirs"


def test_a_renamed_file_gets_the_storage_class(bucket, mount):
    bucket.put("d/f", b"stored")
    for name, source, target in ("STANDARD_IA", "d/f", "f"), ("STANDARD", "f", "d/g"):
        mounted = mount(bucket, storage_class=name)
        with counting(mounted) as made:
            os.rename(mounted.path / source, mounted.path / target)
        assert (made["rename"], made["copy"]) == (1, 0)
        assert bucket.head(target).get("StorageClass", "STANDARD") == name


def test_a_gateway_in_the_list_says_nothing_of_the_store(new_gateway, minio_bucket, mount):
    """MinIO would take a rename for a PUT of no bytes."""
    (gateway := new_gateway()).make_bucket(minio_bucket.name)
    minio_bucket.put("f", b"stored")
    root = mount(minio_bucket, timeout=2,
                 endpoint=f"{minio_bucket.server.endpoint}+{gateway.endpoint}").path
    os.rename(root / "f", root / "g")
    assert contents(minio_bucket) == {"g": b"stored"}
