"""The gateway's objects and buckets, and the files and directories that they are."""

import hashlib
import http.client
import itertools
import os
import resource
import struct
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from harness import MiB, wait_until
from support.raw_s3 import (Upload, b64, call, connect, crc32, directory, half_sent, private,
                            sha256, sign)


@pytest.fixture
def bucket(gateway_bucket):
    return gateway_bucket


@pytest.mark.parametrize("size", [0, 1, 3 * MiB + 1])
def test_an_object_is_a_plain_file(bucket, size):
    data = os.urandom(size)
    etag = bucket.put("a/b/c", data)["ETag"]
    assert (directory(bucket) / "a/b/c").read_bytes() == data
    assert bucket.get("a/b/c") == data
    head = bucket.head("a/b/c")
    assert (head["ETag"], head["ContentLength"]) == (etag, size)


@pytest.mark.parametrize("key", ["a b+c%20", "<&>\"'", "é/日本", "line\nfeed\r\x01", "?#=;",
                                 ".s3rdma", "/".join(["x" * 204] * 5), "x" * 255 + "/" + "é" * 127,
                                 "\t\x1f\x7f/ %2F ", "k?versionId=null"], ids=range(10))
def test_names_stay_text(bucket, key):
    name = {"Bucket": bucket.name, "Key": key}
    bucket.put(key, b"data")
    assert bucket.keys() == bucket.keys(key) == [key]
    assert bucket.get(key) == b"data"

    upload = {**name, "UploadId": bucket.s3.create_multipart_upload(**name)["UploadId"]}
    assert len(bucket.s3.list_multipart_uploads(Bucket=bucket.name, Prefix=key,
                                                EncodingType="url")["Uploads"]) == 1
    bucket.s3.upload_part_copy(**upload, PartNumber=1, CopySource=name)
    etag = bucket.s3.list_parts(**upload)["Parts"][0]["ETag"]
    bucket.s3.complete_multipart_upload(
        **upload, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": etag}]})

    bucket.s3.copy_object(Bucket=bucket.name, Key="plain", CopySource=name)
    bucket.delete(key)
    assert bucket.head(key) is None and bucket.keys() == ["plain"]
    bucket.s3.copy_object(**name, CopySource=f"{bucket.name}/plain")
    assert bucket.get(key) == b"data"


def test_a_private_file_stays_private(bucket):
    path = directory(bucket) / "k"
    path.touch(0o600)
    bucket.put("k", b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_replaced_file_keeps_its_acl(bucket):
    """It lets user 77 read, so the mode shows 640, though the group may not."""
    name, path, nobody = "system.posix_acl_access", directory(bucket) / "k", 0xffffffff
    entries = [(0x01, 6, nobody), (0x02, 4, 77), (0x04, 0, nobody), (0x10, 4, nobody),
               (0x20, 0, nobody)]  # the owner, that user, the group, the mask and others
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    path.touch()
    os.setxattr(path, name, acl)
    bucket.put("k", b"new")
    assert (path.read_bytes(), os.getxattr(path, name)) == (b"new", acl)


def test_ranges(bucket):
    bucket.put("k", b"0123456789")
    reply = call(bucket, "GET", "k", {"Range": "bytes=7-100"})
    assert (reply.status, reply.body) == (206, b"789")
    assert reply.headers["Content-Range"] == "bytes 7-9/10"
    assert call(bucket, "GET", "k", {"Range": "bytes=10-"}).error == (416, "InvalidRange")


def test_metadata_and_etags_survive_a_restart(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway())
    metadata = {"mode": "0100644", "empty": "", "odd": "a:b  <c>"}
    for key in "file", "marker/":
        etag = bucket.put(key, Metadata=metadata, ContentType="text/x-test")["ETag"]
        bucket.server.restart()
        head = bucket.head(key)
        assert (head["ETag"], head["Metadata"]) == (etag, metadata)
        assert head["ContentType"] == "text/x-test"


def test_metadata_is_limited_to_2_kib(bucket):
    bucket.put("k", Metadata={"a": "v" * 2047})
    assert bucket.head("k")["Metadata"] == {"a": "v" * 2047}
    copy = {"x-amz-copy-source": f"{bucket.name}/k", "x-amz-metadata-directive": "REPLACE"}
    for headers in {"x-amz-meta-a": "v" * 2048}, {"Content-Type": "v" * 4000}:
        for method, rest, more in ("PUT", "k", {}), ("POST", "k?uploads", {}), ("PUT", "k", copy):
            assert call(bucket, method, rest, headers | more).error == (400, "MetadataTooLarge")


def test_each_way_to_write_keeps_the_headers(bucket):
    headers = {"Content-Type": "text/x-test", "Cache-Control": "no-cache, max-age=1",
               "Content-Disposition": 'attachment; filename="a b"', "Content-Encoding": "gzip",
               "Content-Language": "cy", "Expires": "Thu, 01 Dec 2044 16:00:00 GMT",
               "x-amz-storage-class": "STANDARD_IA", "x-amz-meta-mode": "0100644"}
    copy = {"x-amz-copy-source": f"{bucket.name}/plain", "x-amz-metadata-directive": "REPLACE"}
    bucket.put("plain", StorageClass="STANDARD")
    for key, more in ("put", {}), ("put-marker/", {}), ("copy", copy), ("copy-marker/", copy):
        assert call(bucket, "PUT", key, headers | more).status == 200
    upload = Upload(bucket, "upload", headers)
    upload.send(1, b"data")
    assert upload.complete().status == 200

    entries = bucket.s3.list_objects_v2(Bucket=bucket.name)["Contents"]
    classes = {entry["Key"]: entry["StorageClass"] for entry in entries}
    assert classes.pop("plain") == "STANDARD" and "StorageClass" not in bucket.head("plain")
    assert list(classes.values()) == ["STANDARD_IA"] * 5
    for key, method in itertools.product(classes, ["HEAD", "GET"]):
        reply = call(bucket, method, key)
        assert {name: reply.headers[name] for name in headers} == headers, key
    for bad in "", "cold", "X" * 32:
        assert call(bucket, "PUT", "k", {"x-amz-storage-class": bad}).error == (
            400, "InvalidStorageClass")


def test_a_file_with_a_damaged_record_can_be_listed_and_replaced(bucket):
    bucket.put("k", b"old")
    os.setxattr(directory(bucket) / "k", "user.s3rdma", b"damaged")
    assert call(bucket, "GET", "k").status == 500 and bucket.keys() == ["k"]
    bucket.put("k", b"new")
    assert bucket.get("k") == b"new"


def test_an_edit_by_hand_changes_the_etag_and_voids_the_metadata(bucket):
    etag = bucket.put("k", b"old", Metadata={"a": "b"}, ChecksumAlgorithm="CRC32")["ETag"]
    (directory(bucket) / "k").write_bytes(b"new")
    reply = call(bucket, "GET", "k", {"x-amz-checksum-mode": "ENABLED"})
    assert reply.body == b"new" and reply.headers["ETag"] != etag
    assert not [name for name in reply.headers if name.startswith("x-amz-")]


def test_only_the_same_bytes_keep_an_etag(bucket):
    data = bytes(300_000)
    etag = bucket.put("k", data)["ETag"]
    assert bucket.put("k", data, Metadata={"a": "b"})["ETag"] == etag
    assert bucket.head("k")["Metadata"] == {"a": "b"}
    assert bucket.put("k", data[:-1] + b"1")["ETag"] != etag
    assert (etag := bucket.put("k", data)["ETag"]) == bucket.head("k")["ETag"]
    assert call(bucket, "PUT", "k", {"If-Match": etag}, data).headers["ETag"] != etag


def test_conditions(bucket):
    failed = 412, "PreconditionFailed"
    assert call(bucket, "PUT", "k", {"If-Match": '"x"'}).error == (404, "NoSuchKey")
    first = call(bucket, "PUT", "k", {"If-None-Match": "*"}, b"1").headers["ETag"]
    assert call(bucket, "PUT", "k", {"If-None-Match": "*"}, b"x" * 8 * MiB).error == failed
    second = call(bucket, "PUT", "k", {"If-Match": first}, b"2").headers["ETag"]
    for method in "GET", "PUT", "DELETE":
        assert call(bucket, method, "k", {"If-Match": first}).error == failed
    assert call(bucket, "GET", "k", {"If-None-Match": second}).status == 304
    assert bucket.get("k", IfMatch=second) == b"2"
    assert call(bucket, "DELETE", "k", {"If-Match": second}).status == 204
    assert bucket.keys() == []


@pytest.mark.threads
def test_one_of_many_racing_writers_wins(bucket):
    condition = {"If-None-Match": "*"}
    with ThreadPoolExecutor(8) as pool:
        for _ in range(5):
            replies = list(pool.map(
                lambda n: call(bucket, "PUT", "d/k", condition, bytes([n]) * MiB), range(8)))
            statuses = [reply.status for reply in replies]
            assert sorted(statuses) == [200] + [412] * 7
            assert bucket.get("d/k") == bytes([statuses.index(200)]) * MiB
            condition = {"If-Match": replies[statuses.index(200)].headers["ETag"]}


@pytest.mark.parametrize("header, value, code", [
    ("x-amz-checksum-crc32", b64(crc32(b"123456789")), "BadDigest"),
    ("x-amz-checksum-crc32c", "4waSgw==", "BadDigest"),
    ("x-amz-checksum-crc64nvme", "rosUhgp5mIg=", "BadDigest"),
    ("x-amz-checksum-sha1", b64(hashlib.sha1(b"123456789").digest()), "BadDigest"),
    ("x-amz-checksum-sha256", b64(sha256(b"123456789")), "BadDigest"),
    ("Content-MD5", b64(hashlib.md5(b"123456789").digest()), "BadDigest"),
    ("x-amz-content-sha256", sha256(b"123456789").hex(), "XAmzContentSHA256Mismatch"),
])
def test_digests_are_verified(bucket, header, value, code):
    assert call(bucket, "PUT", "k", {header: value}, b"123456789").status == 200
    for wrong in b"123456780", b"":
        assert call(bucket, "PUT", "k", {header: value}, wrong).error == (400, code)
    assert bucket.get("k") == b"123456789"
    assert private(bucket.server, "tmp") == []


def test_a_checksum_comes_back_for_the_whole_object_when_asked_for(bucket):
    header, ask = "x-amz-checksum-crc32c", {"x-amz-checksum-mode": "ENABLED"}
    call(bucket, "PUT", "k", {header: "4waSgw=="}, b"123456789")
    assert call(bucket, "GET", "k", ask).headers[header] == "4waSgw=="
    assert header not in call(bucket, "GET", "k").headers
    assert header not in call(bucket, "GET", "k", {**ask, "Range": "bytes=1-"}).headers


@pytest.mark.parametrize("http_chunked", [False, True])
def test_aws_chunked_framing_is_not_stored(bucket, http_chunked):
    def put(data, trailer, length):
        body = b"%x\r\n%s\r\n0\r\n%s\r\n\r\n" % (len(data), data, trailer.encode())
        return call(bucket, "PUT", "k", {
            "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
            "Content-Encoding": "gzip,aws-chunked",
            "x-amz-decoded-content-length": str(length),
            "x-amz-trailer": "x-amz-checksum-crc32",
        }, iter([body[:5], body[5:]]) if http_chunked else body)

    data = os.urandom(MiB)
    trailer = f"x-amz-checksum-crc32:{b64(crc32(data))}"
    assert put(data, trailer, MiB).status == 200
    assert put(bytes(MiB), trailer, MiB).error == (400, "BadDigest")
    assert put(bytes(MiB), "", MiB).error == (400, "InvalidRequest")
    assert put(data, trailer, MiB + 1).error == (400, "IncompleteBody")
    assert put(data, trailer, MiB - 1).error == (400, "InvalidRequest")
    assert (directory(bucket) / "k").read_bytes() == data
    assert bucket.head("k")["ContentEncoding"] == "gzip"


def test_an_abandoned_put_leaves_nothing(bucket):
    bucket.put("k", b"old")
    with half_sent(bucket, "k", b"newer"):
        assert bucket.get("k") == b"old"
    wait_until(lambda: not private(bucket.server, "tmp"), "the temporary file to go")
    assert bucket.get("k") == b"old"


def test_a_failed_write_is_an_error_and_keeps_the_old_object(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway())
    bucket.put("k", b"old")
    resource.prlimit(bucket.server.pid, resource.RLIMIT_FSIZE, (MiB, MiB))
    assert call(bucket, "PUT", "k", body=bytes(2 * MiB)).error == (400, "EntityTooLarge")
    assert bucket.get("k") == b"old"
    assert private(bucket.server, "tmp") == []


def test_a_file_that_is_truncated_while_it_is_sent_ends_the_reply(bucket):
    path, target = directory(bucket) / "k", f"/{bucket.name}/k"
    path.touch()
    os.truncate(path, 1024 * MiB)
    with connect(bucket.server) as connection:
        connection.request("GET", target, headers=sign(bucket.server, "GET", target))
        reply = connection.getresponse()
        os.truncate(path, 0)
        with pytest.raises(http.client.IncompleteRead):
            reply.read()
    assert bucket.get("k") == b""


def test_a_directory_made_for_a_key_goes_with_it(bucket):
    bucket.put("a/b/c")
    assert bucket.head("a/") is None and bucket.head("a") is None
    bucket.delete("a/b/c")
    assert list(directory(bucket).iterdir()) == []


def test_a_marker_is_an_object_of_its_own(bucket):
    etag = bucket.put("a/d/")["ETag"]
    bucket.put("a/d/k")
    bucket.delete("a/d/k")
    assert bucket.keys("a/d/") == ["a/d/"] and bucket.head("a/d/")["ETag"] == etag
    bucket.put("a/d/k")
    bucket.delete("a/d/")
    assert bucket.keys() == ["a/d/k"]
    bucket.delete("a/d/k")
    assert list(directory(bucket).iterdir()) == []
    assert call(bucket, "PUT", "d/", body=b"data").error == (400, "InvalidArgument")


def test_a_directory_made_by_hand_stays_until_it_is_deleted(bucket):
    (directory(bucket) / "d").mkdir()
    bucket.put("d/k")
    bucket.delete("d/k")
    assert bucket.keys() == ["d/"]
    bucket.delete("d/")
    assert list(directory(bucket).iterdir()) == []


def test_a_directory_emptied_by_hand_is_out_of_the_way(bucket):
    for key in "a/b/k", "c/k":
        bucket.put(key)
        (directory(bucket) / key).unlink()
    assert call(bucket, "GET", "?list-type=2&delimiter=%2F").text("KeyCount") == "0"
    bucket.put("a", b"file")
    bucket.delete("a")
    bucket.s3.delete_bucket(Bucket=bucket.name)
    assert not directory(bucket).exists()
    directory(bucket).mkdir()


def test_a_file_and_a_directory_cannot_share_a_name(bucket):
    bucket.put("file")
    bucket.put("dir/k")
    for key in "file/k", "file/", "dir":
        assert call(bucket, "PUT", key).error == (409, "KeyConflict")
        assert call(bucket, "GET", key).error == (404, "NoSuchKey")
        assert call(bucket, "DELETE", key).status == 204
    assert bucket.keys() == ["dir/k", "file"]


@pytest.mark.threads
def test_writers_and_removers_share_directories(bucket):
    def churn(number):
        return {call(bucket, method, f"a/b/{number}").status
                for _ in range(25) for method in ("PUT", "HEAD", "DELETE")}

    with ThreadPoolExecutor(4) as pool:
        assert set().union(*pool.map(churn, range(4))) == {200, 204}
    assert list(directory(bucket).iterdir()) == []


def test_delete_objects(bucket):
    for key in "a", "d/<b>", "kept":
        bucket.put(key)
    doomed = [{"Key": key} for key in ("a", "d/<b>", "absent")]
    assert bucket.s3.delete_objects(Bucket=bucket.name,
                                    Delete={"Objects": doomed})["Deleted"] == doomed
    assert call(bucket, "POST", "?delete", body=b"<Delete><Object><Key>kept</Key></Object>"
                ).error == (400, "MalformedXML")
    assert bucket.keys() == ["kept"]


@pytest.mark.parametrize("relayed", [False, True], ids=["root", "upstream"])
def test_delete_objects_checks_each_etag(bucket, relay, relayed):
    etags = {key: bucket.put(key)["ETag"] for key in ("same", "other", "any")}
    asked = {"same": etags["same"], "other": etags["same"], "any": "*", "absent": "*"}
    body = "".join(f"<Object><Key>{key}</Key><ETag>{etag}</ETag></Object>"
                   for key, etag in asked.items())
    reply = call(relay(bucket.server).view(bucket) if relayed else bucket, "POST", "?delete",
                 body=f"<Delete><Quiet>true</Quiet>{body}</Delete>".encode())
    assert {each.findtext("{*}Key"): each.findtext("{*}Code")
            for each in ElementTree.fromstring(reply.body)} == {
                "other": "PreconditionFailed", "absent": "NoSuchKey"}
    assert bucket.keys() == ["other"]


def test_buckets(new_gateway):
    server = new_gateway()
    bucket = server.make_bucket("made")
    (server.root / "by_hand").mkdir()
    (server.root / "file").touch()
    assert [each["Name"] for each in server.s3.list_buckets()["Buckets"]] == ["by_hand", "made"]
    assert call(bucket, "PUT").error == (409, "BucketAlreadyOwnedByYou")
    bucket.put("k")
    assert call(bucket, "DELETE").error == (409, "BucketNotEmpty")
    bucket.delete("k")
    server.s3.create_multipart_upload(Bucket="made", Key="k")
    assert call(bucket, "DELETE").status == 204
    assert private(server, "uploads") == []
    assert call(bucket, "HEAD").status == 404
    for method, rest in ("GET", "k"), ("PUT", "k"), ("DELETE", "k"), ("GET", "?list-type=2"):
        assert call(bucket, method, rest).error == (404, "NoSuchBucket")


def test_bare_client_agrees_with_boto3(gateway_bucket):
    etag = call(gateway_bucket, "PUT", "a%20b%2B", body=b"data").headers["ETag"]
    assert gateway_bucket.get("a b+", IfMatch=etag) == b"data"
