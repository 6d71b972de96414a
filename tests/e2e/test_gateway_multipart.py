"""The gateway's multipart uploads."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB, digest, random_file
from test_gateway_client import b64, call, crc32, private, sha256

PARTS = {1: os.urandom(5 * MiB), 2: os.urandom(5 * MiB + 1), 3: b"tail"}
WHOLE = b"".join(PARTS.values())


class Upload:
    def __init__(self, bucket, key="d/k", headers=None):
        self.bucket, self.etags = bucket, {}
        self.id = call(bucket, "POST", f"{key}?uploads", headers).text("UploadId")
        self.target = f"{key}?uploadId={self.id}"

    def send(self, number, data, headers=None):
        reply = call(self.bucket, "PUT", f"{self.target}&partNumber={number}", headers, data)
        if reply.status == 200:
            self.etags[number] = reply.headers["ETag"]
        return reply

    def complete(self, numbers=None, headers=None, extra=""):
        parts = "".join(f"<Part><ETag>{self.etags[number]}</ETag>{extra}"
                        f"<PartNumber>{number}</PartNumber></Part>"
                        for number in numbers or sorted(self.etags))
        return call(self.bucket, "POST", self.target, headers,
                    f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode())


@pytest.fixture
def bucket(gateway_bucket):
    return gateway_bucket


def test_boto3_uploads_a_file(bucket, tmp_path):
    source = random_file(tmp_path / "source", 20 * MiB + 1)
    bucket.s3.upload_file(str(source), bucket.name, "k")
    assert bucket.digest("k") == digest(source)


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
