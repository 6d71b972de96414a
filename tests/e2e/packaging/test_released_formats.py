"""What a release has stored opens whole: its bucket, cache, kept changes and gateway root."""

import os
import stat

import pytest

from harness import Bucket, run, wait_until
from released import ARCHIVE, BUCKET, HOST, LARGE, PORT, SMALL, TAR
from support.mounts import causes, moved


@pytest.fixture
def mounted(new_gateway, mount, tmp_path):
    run(*TAR, "--no-same-owner", "-xf", ARCHIVE, "-C", tmp_path)
    [home] = (tmp_path / "cache").iterdir()
    home.rename(home.with_name(f"s3rdmafs-v1-{os.geteuid()}"))
    gateway = new_gateway(host=HOST, port=PORT)
    gateway.stop()
    run("rm", "-r", gateway.root)
    (tmp_path / "root").rename(gateway.root)
    gateway.start()
    bucket = Bucket(gateway, BUCKET)
    assert [upload["Key"] for upload in bucket.uploads()] == ["crashed"]
    return mount(bucket, cache_dir=tmp_path / "cache")


def test_all_that_7a7de6e_stored_opens(mounted, tmp_path):
    """This is all one test, since the stored cache names one endpoint, and only one gateway can
    listen there."""
    top, bucket = mounted.path, mounted.bucket
    assert sorted(os.listdir(top)) == ["d", "large", "patched", "whole"]
    info = (top / "d/small").stat()
    assert (info.st_mode, info.st_uid, info.st_gid, info.st_mtime_ns) == (
        stat.S_IFREG | 0o640, 1234, 5678, 1_700_000_000_123_456_789)
    assert os.getxattr(top / "d/small", "user.tag") == b"\0value"
    assert (top / "d").stat().st_mode == stat.S_IFDIR | 0o750
    assert (top / "d/link").read_bytes() == bucket.get("d/small") == SMALL

    before = moved(mounted, "get")
    assert (top / "large").read_bytes() == bucket.get("large") == LARGE
    assert moved(mounted, "get") == before and mounted.status()["damaged_blocks"] == 0

    wait_until(lambda: not bucket.uploads(), "the recorded upload to be aborted")

    assert causes(mounted) == [("patched", "unknown"), ("whole", "unknown")]
    ids = {change["key"]: change["id"] for change in mounted.kept()}
    (tmp_path / "copy").write_bytes(LARGE)
    mounted.recover("--extract", ids["patched"], tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == LARGE[:7] + b"the loser" + LARGE[16:]
    assert mounted.recover("--store", ids["whole"], check=False).returncode == 1
    mounted.recover("--store", "--replace", ids["whole"])
    mounted.recover("--discard", ids["patched"])
    assert (bucket.get("whole"), mounted.kept()) == (b"the loser", [])
