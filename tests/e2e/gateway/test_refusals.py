"""What the gateway refuses."""

import pytest

from harness import ACCESS_KEY, MiB, SECRET_KEY
from support.raw_s3 import call, connect, directory, send, sign


@pytest.fixture
def bucket(gateway_bucket):
    """It holds one object, which nothing in these tests may change."""
    etag = gateway_bucket.put("k", b"data")["ETag"]
    yield gateway_bucket
    assert gateway_bucket.keys() == ["k"]
    assert gateway_bucket.get("k", IfMatch=etag) == b"data"


@pytest.mark.parametrize("keys, code", [(("nobody", SECRET_KEY), "InvalidAccessKeyId"),
                                        ((ACCESS_KEY, "wrong"), "SignatureDoesNotMatch")],
                         ids=["access key", "secret"])
def test_a_wrong_key(bucket, keys, code):
    target = f"/{bucket.name}/k"
    headers = sign(bucket.server, "PUT", target, keys=keys)
    assert send(bucket.server, "PUT", target, headers, b"other").error == (403, code)
    assert code in bucket.server.log() and SECRET_KEY not in bucket.server.log()


@pytest.mark.parametrize("change, error", [
    ({"Authorization": None}, (403, "AccessDenied")),
    ({"Authorization": "AWS a:b"}, (400, "InvalidRequest")),
    ({"Authorization": "AWS4-HMAC-SHA256 Credential=a/s3, SignedHeaders=host, Signature=0"},
     (400, "AuthorizationHeaderMalformed")),
    ({"X-Amz-Date": None}, (403, "AccessDenied")),
    ({"x-amz-content-sha256": None}, (400, "InvalidRequest")),
    ({"x-amz-meta-signed": "changed"}, (403, "SignatureDoesNotMatch")),
    ({"x-amz-meta-added": "1"}, (403, "AccessDenied")),
    ({"x-amz-ucx-rdma-token": "1"}, (403, "AccessDenied")),
    ({"x-amz-rc-rdma-token": "1"}, (403, "AccessDenied")),
])
def test_headers_changed_after_signing(bucket, change, error):
    target = f"/{bucket.name}/k"
    headers = {**sign(bucket.server, "PUT", target, {"x-amz-meta-signed": "1"}), **change}
    headers = {name: value for name, value in headers.items() if value}
    assert send(bucket.server, "PUT", target, headers).error == error


def test_a_stale_signature(bucket):
    target = f"/{bucket.name}/k"
    headers = sign(bucket.server, "DELETE", target)
    today = headers["X-Amz-Date"][:8]
    headers = {name: value.replace(today, "20200101") if name in ("X-Amz-Date", "Authorization")
               else value for name, value in headers.items()}
    assert send(bucket.server, "DELETE", target, headers).error == (403, "RequestTimeTooSkewed")


@pytest.mark.parametrize("method, rest, headers", [
    ("PUT", "k?acl", {}),
    ("PUT", "k?tagging", {}),
    ("PUT", "k?partNumber=1", {}),
    ("PUT", "k", {"x-amz-copy-source": "/bucket/other", "x-amz-copy-source-range": "bytes=0-1"}),
    ("PUT", "k", {"x-amz-write-offset-bytes": "4"}),
    ("PUT", "k", {"x-amz-server-side-encryption": "AES256"}),
    ("PUT", "k", {"x-amz-acl": "public-read"}),
    ("PUT", "k", {"x-amz-checksum-xxhash64": "AAAAAAAAAAA="}),
    ("PUT", "k", {"x-amz-rdma-token": "of another dialect"}),
    ("GET", "k?versionId=1", {}),
    ("GET", "?versions", {}),
    ("DELETE", "k?tagging", {}),
    ("DELETE", "?policy", {}),
    ("POST", "k", {}),
    ("PATCH", "k", {}),
])
def test_what_is_not_implemented_is_not_mistaken(bucket, method, rest, headers):
    assert call(bucket, method, rest, headers).error == (501, "NotImplemented")


@pytest.mark.parametrize("key, code", [
    ("../out", "InvalidArgument"), ("%2E%2E%2Fout", "InvalidArgument"), ("/k", "InvalidArgument"),
    ("./k", "InvalidArgument"), ("../.s3rdma/", "InvalidArgument"), ("x" * 256, "InvalidArgument"),
    ("x/" * 513, "KeyTooLongError"), ("k%00", "InvalidURI"), ("k%ff", "InvalidURI"),
    ("k%", "InvalidURI")], ids=range(10))
def test_keys_that_are_no_path(bucket, key, code):
    assert call(bucket, "PUT", key).error == (400, code)
    assert call(bucket, "GET", key).status in (400, 404)
    assert call(bucket, "DELETE", key).status in (204, 400)
    assert not (bucket.server.root / "out").exists()


@pytest.mark.parametrize("target", ["/.s3rdma/v1/", "/../", "/%2E%2E/k", "//k"])
def test_no_bucket_is_outside_the_root_or_private(gateway, target):
    reply = send(gateway, "GET", target, sign(gateway, "GET", target))
    assert reply.error == (400, "InvalidBucketName")


def test_links_lead_nowhere(bucket, tmp_path):
    (tmp_path / "outside").write_bytes(b"kept")
    (directory(bucket) / "dir").symlink_to(tmp_path)
    (directory(bucket) / "file").symlink_to(tmp_path / "outside")
    for key in "file", "dir/", "dir/outside":
        assert call(bucket, "GET", key).error == (404, "NoSuchKey")
        assert call(bucket, "PUT", key).error == (409, "KeyConflict")
        assert call(bucket, "DELETE", key).status == 204
    assert bucket.keys("dir/") == []
    (bucket.server.root / "linked").symlink_to(tmp_path)
    with pytest.raises(bucket.s3.exceptions.NoSuchBucket):
        bucket.s3.get_object(Bucket="linked", Key="outside")
    assert (tmp_path / "outside").read_bytes() == b"kept"


def test_sizes_are_bounded(bucket):
    assert call(bucket, "POST", "?delete", body=b" " * 5 * MiB).error == (400, "EntityTooLarge")
    assert call(bucket, "PUT", "k", body=iter([b"a"])).error == (411, "MissingContentLength")
    huge = {"Content-Length": str(6 << 30), "Expect": "100-continue"}
    assert call(bucket, "PUT", "k", huge).error == (400, "EntityTooLarge")


def test_a_connection_outlives_a_refusal(bucket):
    target = f"/{bucket.name}/k"
    with connect(bucket.server) as connection:
        for method, body, status in ("PUT", b"x" * MiB, 412), ("GET", None, 304):
            headers = sign(bucket.server, method, target, {"If-None-Match": "*"})
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            reply.read()
            assert (reply.status, reply.will_close) == (status, False)
