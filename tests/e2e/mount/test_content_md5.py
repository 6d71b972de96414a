"""An upload over plain HTTP is guarded by something that the store checks."""

import os

import pytest

from harness import MiB
from support.mounts import PART, noise


def damage(exchange):
    exchange.body = exchange.body[:-1] + bytes([exchange.body[-1] ^ 1])
    exchange.relay()


def with_md5(front):
    return [request for request in front.seen("put", "part") if "content-md5" in request.headers]


@pytest.mark.each_store
def test_an_upload_that_is_damaged_on_the_way_is_sent_again(bucket, front, mount):
    root = mount(bucket, endpoint=front.endpoint, rdma="off").path
    for op, data in ("part", noise(PART + MiB)), ("put", noise(1000)), ("put", noise(MiB)):
        rule = front.inject(damage, op, times=1)
        (root / str(len(data))).write_bytes(data)
        assert rule.fired and bucket.get(str(len(data))) == data
    assert with_md5(front) == ([] if bucket.server.keeps_checksums else front.seen("put", "part"))


@pytest.mark.ceph
def test_so_is_a_part_that_is_sent_from_the_disk(ceph_bucket, proxy, mount):
    front, part = proxy(ceph_bucket.server), b"<" + bytes(PART - 2) + b">"
    mounted = mount(ceph_bucket, endpoint=front.endpoint, mem="32M")
    rule = front.inject(damage, "part", times=2)
    with open(mounted.path / "f", "wb", buffering=0) as file:
        for start in range(0, 5 * PART, PART):  # unfinished parts, more than the pool holds
            os.pwrite(file.fileno(), b"<", start)
            os.pwrite(file.fileno(), b">", start + PART - 1)
        assert mounted.status()["spill_write_bytes"]
    assert rule.fired and ceph_bucket.get("f") == 5 * part
    assert with_md5(front) == front.seen("put", "part")


@pytest.mark.ceph
def test_and_one_that_a_gateway_passes_on(ceph_bucket, proxy, relay, mount):
    behind = proxy(ceph_bucket.server)
    mounted = mount(relay(behind).view(ceph_bucket), mem="64M")
    rule = behind.inject(damage, "put", times=1)
    (mounted.path / "f").write_bytes(noise(MiB))
    assert rule.fired and ceph_bucket.get("f") == noise(MiB)
    assert with_md5(behind)[-2:] == behind.seen("put")[-2:]
