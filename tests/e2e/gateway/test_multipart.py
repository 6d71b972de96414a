"""The gateway's multipart uploads."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from harness import MiB, digest, random_file
from support.raw_s3 import Upload, b64, call, crc32, private, sha256

PARTS = {1: os.urandom(5 * MiB), 2: os.urandom(5 * MiB + 1), 3: b"tail"}
WHOLE = b"".join(PARTS.values())


@pytest.fixture
def bucket(gateway_bucket):
    return gateway_bucket


@pytest.mark.smoke
def test_boto3_uploads_a_file(bucket, tmp_path):
    source = random_file(tmp_path / "source", 20 * MiB + 1)
    bucket.s3.upload_file(str(source), bucket.name, "k")
    assert bucket.digest("k") == digest(source)


@pytest.mark.parametrize("hint", [{}, {"x-s3rdma-part-offset": "0"}], ids=["copied", "in place"])
def test_a_loser_is_told_of_the_same_bytes_if_it_asks(bucket, hint):
    def same_as(headers):
        reply = upload.complete(headers={"If-None-Match": "*", **headers})
        assert reply.error == (412, "PreconditionFailed")
        return reply.headers["x-s3rdma-same-as"]

    compare, upload = {"x-s3rdma-compare": "true"}, Upload(bucket)
    upload.send(1, b"data", hint)
    etag = bucket.put("d/k", b"data")["ETag"]
    assert (same_as({}), same_as(compare)) == (None, etag)
    for other in b"dat4", b"data and more":
        bucket.put("d/k", other)
        assert same_as(compare) is None
    assert upload.complete(headers=compare).status == 200 and bucket.get("d/k") == b"data"
    assert private(bucket.server, "uploads") == private(bucket.server, "tmp") == []


@pytest.mark.threads
def test_parts_come_in_any_order_and_outlast_a_restart(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway())
    upload = Upload(bucket, headers={"x-amz-meta-a": "b"})
    upload.send(2, b"to be sent again")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(upload.send, [3, 2, 1], [PARTS[3], PARTS[2], PARTS[1]]))
    upload.send(9, b"to be left out")
    bucket.server.kill()
    bucket.server.start()
    assert bucket.keys() == []
    etag = upload.complete([1, 2, 3]).text("ETag")
    assert bucket.get("d/k", IfMatch=etag) == WHOLE
    assert bucket.head("d/k")["Metadata"] == {"a": "b"}
    assert private(bucket.server, "uploads") == private(bucket.server, "tmp") == []


@pytest.mark.parametrize("name, function, kind", [
    ("CRC32", crc32, "COMPOSITE"), ("CRC32", crc32, "FULL_OBJECT"),
    ("SHA256", sha256, "COMPOSITE")])
def test_checksums_add_up(bucket, name, function, kind):
    header = f"x-amz-checksum-{name.lower()}"
    upload = Upload(bucket, headers={"x-amz-checksum-algorithm": name, "x-amz-checksum-type": kind})
    assert upload.send(1, PARTS[1]).error == (400, "InvalidRequest")
    for number, data in PARTS.items():
        upload.send(number, data, {header: b64(function(data))})
    wrong = b64(function(b""))
    assert upload.complete(extra=f"<Checksum{name}>{wrong}</Checksum{name}>").error == (
        400, "InvalidPart")
    assert upload.complete(headers={header: wrong}).error == (400, "BadDigest")
    expected = (b64(function(WHOLE)) if kind == "FULL_OBJECT" else
                b64(function(b"".join(map(function, PARTS.values())))) + "-3")
    assert upload.complete(headers={header: expected}).text(f"Checksum{name}") == expected
    headers = call(bucket, "HEAD", "d/k", {"x-amz-checksum-mode": "ENABLED"}).headers
    assert (headers[header], headers["x-amz-checksum-type"]) == (expected, kind)


def test_a_late_copy_of_a_part_keeps_its_etag(bucket):
    upload = Upload(bucket)
    etags = [upload.send(1, data, {"x-amz-checksum-crc32": b64(crc32(data))}).headers["ETag"]
             for data in (b"same", b"same", b"else")]
    assert etags[0] == etags[1] != etags[2]


def test_a_refused_completion_leaves_the_upload_intact(bucket):
    upload = Upload(bucket)
    for number, data in {**PARTS, 4: b"more"}.items():
        upload.send(number, data)
    assert upload.complete([1, 2, 3, 4]).error == (400, "EntityTooSmall")
    assert upload.complete([2, 1]).error == (400, "InvalidPartOrder")
    upload.etags[4] = upload.etags[5] = upload.etags[3]
    assert upload.complete([4]).error == upload.complete([5]).error == (400, "InvalidPart")
    assert upload.complete([3], {"x-amz-mp-object-size": "5"}).error == (400, "InvalidRequest")
    assert call(bucket, "POST", upload.target, body=b"<a/>").error == (400, "MalformedXML")
    assert upload.complete([3], {"If-Match": "*"}).error == (404, "NoSuchKey")
    etag = bucket.put("d/k", b"other")["ETag"]
    for condition in {"If-None-Match": "*"}, {"If-Match": '"stale"'}:
        assert upload.complete([3], condition).error == (412, "PreconditionFailed")
    assert bucket.get("d/k") == b"other"
    assert upload.complete([1, 2, 3], {"If-Match": etag}).status == 200
    assert bucket.get("d/k") == WHOLE


@pytest.mark.threads
def test_an_upload_is_completed_once(bucket):
    upload = Upload(bucket)
    upload.send(1, WHOLE)
    with ThreadPoolExecutor(4) as pool:
        replies = sorted(pool.map(lambda _: upload.complete(), range(4)), key=lambda r: r.status)
    assert [reply.status for reply in replies] == [200, 404, 404, 404]
    assert bucket.head("d/k")["ETag"] == replies[0].text("ETag")


def test_an_upload_belongs_to_its_key_until_it_is_aborted(bucket):
    upload, gone = Upload(bucket), (404, "NoSuchUpload")
    upload.send(1, b"data")
    assert upload.send(10001, b"data").error == (400, "InvalidArgument")
    assert call(bucket, "DELETE", f"other?uploadId={upload.id}").error == gone
    assert call(bucket, "DELETE", "d/k?uploadId=..").error == gone
    assert call(bucket, "DELETE", upload.target).status == 204
    assert upload.send(1, b"data").error == upload.complete().error == gone
    assert not [path for path in private(bucket.server, "uploads") if path.name == upload.id]


def test_uploads_and_parts_are_listed_in_pages(bucket, new_bucket):
    def paged(operation, field, **arguments):
        pages = bucket.s3.get_paginator(operation).paginate(
            Bucket=bucket.name, PaginationConfig={"PageSize": 1}, **arguments)
        return [entry for page in pages for entry in page[field]]

    Upload(new_bucket(bucket.server), "a")
    late, first, second = (Upload(bucket, key) for key in ("b", "a%20%25", "a%20%25"))
    assert [(each["Key"], each["UploadId"]) for each in paged("list_multipart_uploads", "Uploads")
            ] == [("a %", first.id), ("a %", second.id), ("b", late.id)]
    assert [each["UploadId"] for each in bucket.uploads("b")] == [late.id]
    late.send(10000, b"12")
    late.send(7, b"1")
    assert [(each["PartNumber"], each["Size"], each["ETag"])
            for each in paged("list_parts", "Parts", Key="b", UploadId=late.id)
            ] == [(7, 1, late.etags[7]), (10000, 2, late.etags[10000])]


def boto3_copy(upload, number, source, key, **arguments):
    result = upload.bucket.s3.upload_part_copy(
        Bucket=upload.bucket.name, Key="d/k", UploadId=upload.id, PartNumber=number,
        CopySource={"Bucket": source.name, "Key": key}, **arguments)["CopyPartResult"]
    upload.etags[number] = result["ETag"]
    return result


def test_parts_are_copied_from_any_key_and_bucket(bucket, new_bucket):
    other, odd = new_bucket(bucket.server), "a b+c/%41?versionId=1&é#\t"
    other.put(odd, WHOLE)
    bucket.put("d/k", PARTS[2])
    upload = Upload(bucket)
    boto3_copy(upload, 1, other, odd, CopySourceRange=f"bytes=3-{len(WHOLE) - 1}")
    boto3_copy(upload, 2, bucket, "d/k")
    upload.send(3, PARTS[1])
    boto3_copy(upload, 4, other, odd, CopySourceRange="bytes=7-7")
    assert upload.complete().status == 200
    assert bucket.get("d/k") == WHOLE[3:] + PARTS[2] + PARTS[1] + WHOLE[7:8]
    assert private(bucket.server, "tmp") == []


@pytest.mark.parametrize("name, function", [("CRC32", crc32), ("SHA256", sha256)])
def test_a_copied_part_has_the_checksum_of_its_upload(bucket, name, function):
    bucket.put("source", WHOLE)
    upload = Upload(bucket, headers={"x-amz-checksum-algorithm": name})
    result = boto3_copy(upload, 1, bucket, "source", CopySourceRange=f"bytes=1-{MiB}")
    part = function(WHOLE[1:MiB + 1])
    assert result[f"Checksum{name}"] == b64(part)
    assert upload.complete().text(f"Checksum{name}") == b64(function(part)) + "-1"
    assert bucket.get("d/k") == WHOLE[1:MiB + 1]


def test_conditions_on_the_source(bucket):
    def holds(**conditions):
        try:
            return bool(boto3_copy(upload, 1, bucket, "source", **{
                f"CopySourceIf{name}": value for name, value in conditions.items()}))
        except ClientError as problem:
            assert problem.response["Error"]["Code"] == "PreconditionFailed"
            return False

    upload, etag = Upload(bucket), bucket.put("source", b"data")["ETag"]
    written = bucket.head("source")["LastModified"]
    before = written - timedelta(seconds=1)
    assert holds(Match=etag) and not holds(Match='"other"')
    assert holds(NoneMatch='"other"') and not holds(NoneMatch=etag)
    assert holds(ModifiedSince=before) and not holds(ModifiedSince=written)
    assert holds(UnmodifiedSince=written) and not holds(UnmodifiedSince=before)
    assert holds(Match=etag, UnmodifiedSince=before)
    assert not holds(NoneMatch=etag, ModifiedSince=before)


def test_a_refused_copy_leaves_the_part_as_it_was(bucket):
    bucket.put("k", b"data")
    upload, source, invalid = Upload(bucket), f"/{bucket.name}/k", (400, "InvalidArgument")
    assert upload.copy(1, f"{source}?versionId=null").status == 200
    for bad in ("bytes=0-4", "bytes=4-4", "bytes=2-1", "bytes=1-", "bytes=-1", "0-1",
                "bytes=0-1,2-3", f"bytes=0-{2**64 - 1}"):
        assert upload.copy(1, source, range=bad).error == invalid
    for bad in "/", bucket.name, f"/{bucket.name}/", f"{source}%00", f"{source}%ff", f"{source}%":
        assert upload.copy(1, bad).error == invalid
    assert upload.copy(0, source).error == invalid
    assert upload.copy(1, f"{source}2").error == (404, "NoSuchKey")
    assert upload.copy(1, "/absent/k").error == (404, "NoSuchBucket")
    assert upload.copy(1, source + "k" * 1024).error == (400, "KeyTooLongError")
    assert upload.copy(1, f"{source}?versionId=1").status == 501
    assert upload.copy(1, source, server_side_encryption_customer_key="a").status == 501
    assert upload.send(1, b"", {"x-amz-copy-source-range": "bytes=0-1"}).status == 501
    assert upload.send(1, b"body", {"x-amz-copy-source": source}).error == (400, "InvalidRequest")
    with open(bucket.server.root / bucket.name / "huge", "wb") as file:
        file.truncate(5 * 1024 * MiB + 1)
    assert upload.copy(1, f"/{bucket.name}/huge").error == (400, "InvalidRequest")
    assert upload.complete().status == 200
    assert bucket.get("d/k") == b"data"
    assert upload.copy(1, source).error == (404, "NoSuchUpload")


def test_a_copy_finds_no_way_out_of_its_bucket(bucket, tmp_path):
    (tmp_path / "secret").write_bytes(b"secret")
    (bucket.server.root / bucket.name / "link").symlink_to(tmp_path / "secret")
    (bucket.server.root / bucket.name / "door").symlink_to(tmp_path)
    upload = Upload(bucket)
    record = f".s3rdma/v1/uploads/{upload.id}/upload"
    for key in "link", "door/secret", f"../{record}", f"%2E%2E%2F{record}", f"{tmp_path}/secret":
        assert upload.copy(1, f"/{bucket.name}/{key}").error == (404, "NoSuchKey")
    for source in record, f"../{tmp_path.name}/secret", f"/{tmp_path}/secret":
        assert upload.copy(1, source).error == (400, "InvalidBucketName")


def test_a_repeated_copy_keeps_its_etag(bucket):
    upload, source = Upload(bucket), f"{bucket.name}/k"
    bucket.put("k", b"data")
    etags = [upload.copy(1, source, range=f"bytes={span}").text("ETag")
             for span in ("0-1", "0-1", "1-2")]
    bucket.put("k", b"else")
    etags.append(upload.copy(1, source, range="bytes=1-2").text("ETag"))
    assert etags[0] == etags[1] != etags[2] != etags[3]


@pytest.mark.parametrize("headers", [{}, {"x-amz-checksum-algorithm": "SHA256"}], ids=len)
@pytest.mark.threads
def test_a_copy_is_of_one_version(bucket, headers):
    def keep_replacing():
        while not enough.is_set():
            for version in versions:
                (directory / "new").write_bytes(version)
                (directory / "new").rename(directory / "source")

    versions, enough = (PARTS[1], PARTS[2]), threading.Event()
    directory = bucket.server.root / bucket.name
    bucket.put("source", versions[0])
    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(keep_replacing)
        try:
            for _ in range(8):
                upload = Upload(bucket, headers=headers)
                assert upload.copy(1, f"{bucket.name}/source").status == 200
                assert upload.complete().status == 200
                assert bucket.get("d/k") in versions
        finally:
            enough.set()
    replacing.result()
