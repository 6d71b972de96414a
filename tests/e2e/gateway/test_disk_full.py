"""The gateway on a filesystem of its own, which really fills up."""

import contextlib
import errno
import itertools

import pytest

from harness import MiB
from support.mounts import fails_with
from support.raw_s3 import call, directory, private

FULL = (507, "InsufficientStorage")


@pytest.fixture
def bucket(bucket_on_tmpfs):
    return bucket_on_tmpfs("16M,nr_inodes=64")


def fill(root, what):
    with fails_with(errno.ENOSPC):
        if what == "bytes":
            (root / "filler").write_bytes(bytes(17 * MiB))
        for number in itertools.count():
            (root / f"filler{number}").touch()


@pytest.mark.parametrize("what", ["bytes", "inodes"])
def test_a_full_disk_refuses_writes_and_can_be_emptied(bucket, what):
    server, data = bucket.server, b"x" * 5000
    etag = bucket.put("dir/k", data)["ETag"]
    bucket.put("marker/")
    (directory(bucket) / "by-hand").mkdir()
    upload = "k?uploadId=" + call(bucket, "POST", "k?uploads").text("UploadId")
    part = call(bucket, "PUT", f"{upload}&partNumber=1", body=data).headers["ETag"]
    parts = ("<CompleteMultipartUpload><Part><PartNumber>1</PartNumber>"
             f"<ETag>{part}</ETag></Part></CompleteMultipartUpload>")
    source = {"x-amz-copy-source": f"{bucket.name}/dir/k"}
    fill(server.root, what)
    files = set(server.root.rglob("*"))
    for _ in range(2):
        for request in [("PUT", "dir/k", {}, b"new"), ("PUT", "a/b/k", {}, bytes(8 * MiB)),
                        ("PUT", "copy", source), ("POST", "other?uploads"),
                        ("PUT", f"{upload}&partNumber=1", {}, b"new"),
                        ("PUT", f"{upload}&partNumber=2", source), ("POST", upload, {}, parts)]:
            assert call(bucket, *request).error == FULL
        assert bucket.get("dir/k", IfMatch=etag) == data
        assert bucket.keys() == ["by-hand/", "dir/k", "marker/"]
        assert set(server.root.rglob("*")) == files
        server.restart()
    for number, key in enumerate(["by-hand/", "marker/", "dir/k"]):
        assert call(bucket, "DELETE", key).status == 204
        if what == "inodes" and key != "dir/k":
            with contextlib.suppress(OSError):
                (server.root / f"refill{number}").touch()
    assert list(directory(bucket).iterdir()) == []
    assert call(bucket, "POST", upload, {}, parts).status == 200 and bucket.get("k") == data


@pytest.mark.parametrize("rdma", ["ucx", "off"])
def test_a_program_sees_enospc(bucket, mount, rdma):
    bucket.put("k", b"old")
    mounted = mount(bucket, rdma=rdma, mem="64M")
    with fails_with(errno.ENOSPC):
        (mounted.path / "k").write_bytes(bytes(24 * MiB))
    fill(bucket.server.root, "bytes")
    with fails_with(errno.ENOSPC):
        (mounted.path / "small").write_bytes(bytes(MiB))
    assert bucket.keys() == ["k"] and bucket.get("k") == b"old"
    (bucket.server.root / "filler").unlink()
    (mounted.path / "later").write_bytes(b"fits")
    mounted.unmount()
    assert bucket.get("later") == b"fits"
    assert private(bucket.server, "tmp") == private(bucket.server, "uploads") == []
