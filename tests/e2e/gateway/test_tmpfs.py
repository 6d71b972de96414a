"""A root on tmpfs, where the gateway allocates huge pages ahead of the data."""

import mmap

import pytest

from harness import MiB, wait_until
from support.mounts import noise
from support.raw_s3 import Upload, call, connect, directory, sign


@pytest.fixture
def bucket(bucket_on_tmpfs):
    return bucket_on_tmpfs("32M")


def expect(bucket, key, data):
    """The object has these bytes, and takes no more space than they need."""
    assert bucket.get(key) == data
    assert (directory(bucket) / key).stat().st_blocks * 512 < len(data) + mmap.PAGESIZE


@pytest.mark.parametrize("size", [2 * MiB - 1, 2 * MiB, 11 * MiB + 1])
def test_an_object_takes_only_its_own_size(bucket, size):
    data = noise(size, 1)
    assert call(bucket, "PUT", "k", body=data).status == 200
    expect(bucket, "k", data)


def test_parts_that_meet_inside_a_huge_page_keep_their_bytes(bucket):
    step, upload = 5 * MiB + 1, Upload(bucket, "k")
    data = noise(3 * step - 7, 2)
    for index in 2, 0, 1:
        assert upload.send(index + 1, data[index * step:][:step],
                           {"x-s3rdma-part-offset": str(index * step)}).status == 200
    assert upload.complete().status == 200
    expect(bucket, "k", data)


def test_a_body_that_never_comes_takes_one_step_and_gives_it_back(bucket):
    temps, target = bucket.server.root / ".s3rdma/v1/tmp", f"/{bucket.name}/k"
    with connect(bucket.server) as connection:
        connection.request("PUT", target, b"x",
                           sign(bucket.server, "PUT", target, {"Content-Length": str(30 * MiB)}))
        wait_until(lambda: [file.stat().st_size for file in temps.iterdir()] == [8 * MiB],
                   "the first step to be allocated")
    wait_until(lambda: not any(temps.iterdir()), "the file to be removed")
