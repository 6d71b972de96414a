"""The gateway's RenameObject, and the copies that move no bytes."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import GiB
from support.raw_s3 import call, directory

FAILED, ABSENT = (412, "PreconditionFailed"), (404, "NoSuchKey")
INVALID, MUST_COPY = (400, "InvalidRequest"), (501, "NotImplemented")
NEW_TYPE = "x-s3rdma-content-type"


@pytest.fixture
def bucket(gateway_bucket):
    return gateway_bucket


def rename(bucket, source, key, headers=None):
    return call(bucket, "PUT", f"{key}?renameObject",
                {"x-amz-rename-source": source, **(headers or {})})


def relabel(bucket, key, value):
    return call(bucket, "PUT", key, {"x-amz-copy-source": f"{bucket.name}/{key}",
                                     "x-amz-metadata-directive": "REPLACE", "x-amz-meta-a": value})


def described(bucket, key):
    reply = call(bucket, "GET", key, {"x-amz-checksum-mode": "ENABLED"})
    return {**{name.lower(): value for name, value in reply.headers.items() if name != "Date"},
            "body": reply.body}


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_renamed_object_is_the_same_but_for_a_new_type(bucket, by_hand):
    top = directory(bucket)
    bucket.put("d/a b", b"data", Metadata={"a": "b"}, ChecksumAlgorithm="CRC32")
    if by_hand:
        (top / "d/a b").write_bytes(b"edited")
        os.utime(top / "d/a b", (1e9, 1e9))
    before, inode = described(bucket, "d/a%20b"), (top / "d/a b").stat().st_ino
    assert rename(bucket, "/d/a%20b", "e/f/k").status == 200
    assert described(bucket, "e/f/k") == before
    assert rename(bucket, "e/f/k", "typed", {NEW_TYPE: "text/x-new"}).status == 200
    assert rename(bucket, "typed", "k").status == 200
    assert described(bucket, "k") == {**before, "content-type": "text/x-new"}
    assert os.listdir(top) == ["k"] and (top / "k").stat().st_ino == inode
    (top / "k").write_bytes(b"edited again")
    assert described(bucket, "k")["etag"] != before["etag"]


def test_a_file_takes_the_etag_of_the_same_bytes_if_asked(bucket):
    compare = {"x-s3rdma-compare": "true", "x-amz-client-token": "one"}
    for data, headers, takes in ((b"data", {}, False), (b"dat4", compare, False),
                                 (b"data", compare, True)):
        old = call(bucket, "PUT", "k", {}, b"data").headers["ETag"]
        own = call(bucket, "PUT", "d/k", {"x-amz-meta-a": "b"}, data).headers["ETag"]
        reply, now = rename(bucket, "d/k", "k", headers), described(bucket, "k")
        assert (now["etag"], now["body"], now["x-amz-meta-a"]) == (old if takes else own, data, "b")
        assert reply.headers["ETag"] == (now["etag"] if headers else None)
    assert rename(bucket, "d/k", "k", compare).headers["ETag"] == old
    (directory(bucket) / "k").write_bytes(b"edited")
    assert "ETag" not in rename(bucket, "d/k", "k", compare).headers


def test_a_replaced_file_passes_on_its_mode(bucket):
    bucket.put("new", b"new")
    bucket.put("k", b"old")
    (directory(bucket) / "k").chmod(0o600)
    assert rename(bucket, "new", "k").status == 200
    assert (bucket.get("k"), (directory(bucket) / "k").stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_directory_moves_with_all_below_it(bucket):
    keys = ["a/b/", "a/b/c/k", "a/b/k"]
    for key in [*keys, "a/b0", "x/y/", "x/y/void/k"]:
        bucket.put(key, Metadata={"was": key})
    (directory(bucket) / "x/y/void/k").unlink()
    before = [described(bucket, key) for key in keys]
    assert rename(bucket, "a/b/", "x/y/").status == 200
    assert bucket.keys() == ["a/b0", *(moved := [key.replace("a/b", "x/y") for key in keys])]
    assert [described(bucket, key) for key in moved] == before


def test_a_refused_rename_changes_nothing(bucket):
    for key in "d/k", "old", "full/k", "void/k", "long/" + "/".join(["x" * 200] * 5):
        bucket.put(key, b"data")
    (directory(bucket) / "void/k").unlink()
    before = {key: described(bucket, key) for key in bucket.keys()}
    source, old = before["d/k"]["etag"], before["old"]["etag"]
    for origin, key, headers, error in [
        ("d/k", "old", {"x-amz-rename-source-if-match": old}, FAILED),
        ("d/k", "old", {"x-amz-rename-source-if-none-match": source}, FAILED),
        ("d/k", "old", {"If-Match": source}, FAILED),
        ("d/k", "old", {"If-None-Match": "*"}, FAILED),
        ("d/k", "new", {"If-Match": old}, ABSENT),
        ("absent", "old", {}, ABSENT),
        ("void/", "new/", {}, ABSENT),
        (f"../{bucket.name}/old", "new", {}, ABSENT),
        ("d/k", "old/new", {NEW_TYPE: "text/x-new"}, (409, "KeyConflict")),
        ("d/k", "full", {}, (409, "KeyConflict")),
        ("d/", "old/", {}, (409, "KeyConflict")),
        ("d/", "full/", {}, FAILED),
        ("d/", "d/e/", {}, INVALID),
        ("d/", "new", {}, INVALID),
        ("d/k", "new/", {}, INVALID),
        ("d/k", "d/k", {}, INVALID),
        ("d/", "new/", {NEW_TYPE: "text/x-new"}, INVALID),
        ("d/", "new/", {"x-amz-storage-class": "COLD"}, INVALID),
        ("d/k", "new", {"x-amz-storage-class": "<cold>"}, (400, "InvalidStorageClass")),
        ("d/k", "k", {NEW_TYPE: "text/x-new"}, MUST_COPY),
        ("d/k", "../out", {}, (400, "InvalidArgument")),
        ("%ff", "new", {}, (400, "InvalidArgument")),
        ("long/", "n" * 20 + "/", {}, (400, "KeyTooLongError")),
    ]:
        assert rename(bucket, origin, key, headers).error == error, (origin, key, headers)
    assert {key: described(bucket, key) for key in bucket.keys()} == before
    both = {"x-amz-rename-source-if-match": source, "If-Match": old}
    assert rename(bucket, "d/k", "old", both).status == 200


@pytest.mark.parametrize("source, target", [("a/k", "b/k"), ("a/", "b/")])
def test_a_repeat_succeeds_and_moves_nothing_more(bucket, source, target):
    token = {"x-amz-client-token": "one", "If-None-Match": "*"}
    bucket.put("a/k", b"first")
    assert rename(bucket, source, target, token).status == 200
    bucket.put("a/k", b"second")
    assert rename(bucket, source, target, token).status == 200
    assert rename(bucket, source, target, {**token, "x-amz-client-token": "two"}).error == FAILED
    assert (bucket.get("a/k"), bucket.get("b/k")) == (b"second", b"first")


@pytest.mark.threads
def test_one_of_many_racing_renames_wins(bucket):
    bucket.put("k", b"data")
    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(lambda key: rename(bucket, "k", key).status, "abcd"))
    assert statuses.count(200) == 1 and set(statuses) <= {200, 404, 503}
    assert bucket.keys() == ["abcd"[statuses.index(200)]]


def test_new_metadata_leaves_the_file_alone_whatever_its_size(bucket):
    path = directory(bucket) / "k"
    path.touch()
    os.truncate(path, 6 * GiB)
    os.utime(path, (1e9, 1e9))
    before, old = path.stat(), bucket.head("k")
    assert relabel(bucket, "k", "1").text("ETag") == old["ETag"]
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    new = bucket.head("k")
    assert new["Metadata"] == {"a": "1"} and new["LastModified"] > old["LastModified"]
    os.link(path, path.with_name("link"))
    assert relabel(bucket, "k", "2").error == INVALID


def test_a_hard_link_keeps_its_own_metadata(bucket):
    bucket.put("k", b"data", Metadata={"a": "old"})
    os.link(directory(bucket) / "k", directory(bucket) / "link")
    assert rename(bucket, "k", "new").error == MUST_COPY
    assert relabel(bucket, "k", "new").status == 200
    assert [bucket.head(key)["Metadata"]["a"] for key in ("k", "link")] == ["new", "old"]
