"""The gateway's CopyObject."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB
from support.raw_s3 import Upload, b64, call, crc32, directory, private, sha256

REPLACE = {"x-amz-metadata-directive": "REPLACE"}
WITH_CHECKSUM = {"x-amz-checksum-mode": "ENABLED"}
FAILED = 412, "PreconditionFailed"


@pytest.fixture
def bucket(gateway_bucket):
    return gateway_bucket


def copy(bucket, source, key, headers=None):
    return call(bucket, "PUT", key,
                {"x-amz-copy-source": f"/{bucket.name}/{source}", **(headers or {})})


@pytest.mark.parametrize("source, key, size", [
    ("k", "a/b", MiB + 1), ("k", "new", 0), ("d/", "e/f/", 0), ("d/", "new", 0), ("k", "e/", 0)])
def test_a_copy_has_the_bytes_etag_metadata_and_checksum(bucket, new_bucket, source, key, size):
    other, data = new_bucket(bucket.server), os.urandom(size)
    etag = other.put(source, data, Metadata={"a": "b"}, ContentType="text/x-test",
                     ChecksumAlgorithm="CRC32", StorageClass="STANDARD_IA")["ETag"]
    result = bucket.s3.copy_object(Bucket=bucket.name, Key=key, Metadata={"is": "ignored"},
                                   CopySource=f"{other.name}/{source}")["CopyObjectResult"]
    other.delete(source)
    head = bucket.s3.head_object(Bucket=bucket.name, Key=key, ChecksumMode="ENABLED")
    (entry,) = bucket.s3.list_objects_v2(Bucket=bucket.name)["Contents"]
    assert result["ETag"] == head["ETag"] == entry["ETag"] == etag
    assert result["LastModified"] == head["LastModified"] == entry["LastModified"]
    assert result["ChecksumCRC32"] == head["ChecksumCRC32"] == b64(crc32(data))
    assert (head["Metadata"], head["ContentType"]) == ({"a": "b"}, "text/x-test")
    assert "StorageClass" not in head
    assert bucket.get(key, IfMatch=etag) == data
    assert call(bucket, "DELETE", key, {"If-Match": '"other"'}).error == FAILED
    assert call(bucket, "DELETE", key, {"If-Match": etag}).status == 204
    assert list(directory(bucket).iterdir()) == list(directory(other).iterdir()) == []


@pytest.mark.parametrize("key, data", [("k", b"data"), ("d/", b"")])
def test_a_copy_onto_itself_must_change_something(bucket, key, data):
    etag = bucket.put(key, data, Metadata={"a": "b"}, ContentType="text/x-test")["ETag"]
    assert copy(bucket, key, key, {"x-amz-meta-c": "d"}).error == (400, "InvalidRequest")
    assert copy(bucket, key, key, {"x-amz-storage-class": "GLACIER"}).status == 200
    assert [bucket.head(key)[name] for name in ("Metadata", "StorageClass")] == [
        {"a": "b"}, "GLACIER"]
    for condition in {"If-None-Match": "*"}, {"If-Match": '"other"'}:
        assert copy(bucket, key, key, REPLACE | condition).error == FAILED
    assert copy(bucket, key, key, {**REPLACE, "If-Match": etag, "x-amz-meta-c": "d"}).status == 200
    head = bucket.head(key)
    assert (head["Metadata"], head["ContentType"]) == ({"c": "d"}, "application/octet-stream")
    assert bucket.get(key, IfMatch=etag) == data


def test_a_checksum_is_computed_on_request(bucket):
    upload, checksum = Upload(bucket, "k", {"x-amz-checksum-algorithm": "CRC32"}), b64(crc32(b"x"))
    upload.send(1, b"x", {"x-amz-checksum-crc32": checksum})
    composite = upload.complete().text("ChecksumCRC32")
    assert copy(bucket, "k", "new").text("ChecksumCRC32") == composite != checksum
    for key, name, value in ("new", "CRC32", checksum), ("k", "SHA256", b64(sha256(b"x"))):
        assert copy(bucket, "k", key, {"x-amz-checksum-algorithm": name}).status == 200
        reply = call(bucket, "GET", key, WITH_CHECKSUM)
        assert (reply.body, reply.headers[f"x-amz-checksum-{name}"]) == (b"x", value)


def test_a_copy_that_is_edited_or_replaced_loses_its_etag(bucket):
    etag = bucket.put("k", b"old")["ETag"]
    for key in "edited", "replaced":
        assert copy(bucket, "k", key).text("ETag") == etag
    (directory(bucket) / "edited").write_bytes(b"new")
    bucket.put("replaced", b"new")
    entries = bucket.s3.list_objects_v2(Bucket=bucket.name)["Contents"]
    assert [entry["Key"] for entry in entries if entry["ETag"] == etag] == ["k"]
    assert call(bucket, "GET", "edited", {"If-Match": etag}).error == FAILED


def test_a_refused_copy_changes_nothing(bucket):
    source, old = bucket.put("d/k", b"data")["ETag"], bucket.put("old", b"old")["ETag"]
    with open(directory(bucket) / "huge", "wb") as file:
        file.truncate((5 << 30) + 1)
    for origin, key, headers, error in [
        ("d/k", "old", {"x-amz-copy-source-if-match": old}, FAILED),
        ("d/k", "old", {"x-amz-copy-source-if-none-match": source}, FAILED),
        ("d/k", "old", {"If-Match": source}, FAILED),
        ("d/k", "old", {"If-None-Match": "*"}, FAILED),
        ("d/k", "a/new", {"If-Match": old}, (404, "NoSuchKey")),
        ("d/k", "old", {"x-amz-metadata-directive": "MERGE"}, (400, "InvalidArgument")),
        ("d/k", "marker/", {}, (400, "InvalidArgument")),
        ("d/k", "../out", {}, (400, "InvalidArgument")),
        ("d/k", "old/k", {}, (409, "KeyConflict")),
        ("d/", "old", {}, (404, "NoSuchKey")),
        ("absent", "old", {}, (404, "NoSuchKey")),
        (f"../{bucket.name}/d/k", "old", {}, (404, "NoSuchKey")),
        ("huge", "old", {}, (400, "InvalidRequest")),
    ]:
        assert copy(bucket, origin, key, headers).error == error, (origin, key, headers)
    assert bucket.keys() == ["d/k", "huge", "old"] and private(bucket.server, "tmp") == []
    both = {"x-amz-copy-source-if-match": source, "If-Match": old}
    assert copy(bucket, "d/k", "old", both).status == 200
    assert bucket.get("old") == b"data"


@pytest.mark.threads
def test_one_of_many_racing_copies_wins(bucket):
    condition = {"If-None-Match": "*"}
    with ThreadPoolExecutor(8) as pool:
        for turn in range(3):
            sources = [f"{turn}-{number}" for number in range(8)]
            for source in sources:
                (directory(bucket) / source).write_bytes(source.encode() * 100_000)
            replies = list(pool.map(lambda source: copy(bucket, source, "k", condition), sources))
            statuses = [reply.status for reply in replies]
            assert sorted(statuses) == [200] + [412] * 7
            assert bucket.get("k") == sources[statuses.index(200)].encode() * 100_000
            condition = {"If-Match": replies[statuses.index(200)].text("ETag")}


@pytest.mark.threads
def test_a_copy_onto_itself_never_undoes_a_write(bucket):
    slowly = {"x-amz-checksum-algorithm": "SHA256"}
    with ThreadPoolExecutor(1) as pool:
        for _ in range(3):
            with open(directory(bucket) / "k", "wb") as file:
                file.truncate(32 * MiB)
            copied = pool.submit(copy, bucket, "k", "k", slowly)
            while not private(bucket.server, "tmp") and not copied.done():
                os.sched_yield()
            assert call(bucket, "PUT", "k", body=b"new").status == 200
            assert copied.result().status == 200
            assert bucket.head("k")["ContentLength"] == len(b"new")
