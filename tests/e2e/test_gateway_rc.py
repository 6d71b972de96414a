"""How the gateway's rc initiator fails and recovers, in the Soft-RoCE guest."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import KiB, random_file
from test_gateway_client import call, private

pytestmark = pytest.mark.guest

TOKEN, REPLY = "x-amz-rc-rdma-token", "x-amz-rc-rdma-reply"


def test_failures_end_a_connection_and_no_more(new_gateway, new_bucket, proxy, mount, tmp_path):
    bucket = new_bucket(new_gateway())
    data = random_file(tmp_path / "data", 64 * KiB).read_bytes()
    bucket.put("k", data)
    tap = proxy(bucket.server)
    mounted = mount(bucket, endpoint=tap.endpoint, rdma="rc", mem="64M")
    assert (mounted.path / "k").read_bytes() == data
    token = tap.seen("get")[-1].headers[TOKEN]  # its window still holds the data
    ip, port, rkey, address, length = token.split(":")
    wrong_key = ":".join([ip, port, f"{int(rkey, 16) ^ 0x55:08x}", address, length])

    assert call(bucket, "GET", "k", {TOKEN: token[1:]}).error == (400, "InvalidRdmaToken")
    with ThreadPoolExecutor(4) as pool:
        errors = pool.map(lambda method: call(bucket, method, "k", {TOKEN: wrong_key}).error,
                          ["GET", "PUT"] * 2)
        assert set(errors) == {(502, "RdmaTransferFailed")}
    assert call(bucket, "PUT", "copy", {TOKEN: token}).headers[REPLY] == f"200:{length}"
    assert bucket.get("copy")[:len(data)] == data

    mounted.kill()
    call(bucket, "PUT", "k", {TOKEN: token})  # may come before the news of the death
    assert call(bucket, "PUT", "k", {TOKEN: token}).error == (501, "NotImplemented")
    reply = call(bucket, "GET", "k", {TOKEN: token})
    assert reply.body == data and REPLY not in reply.headers
    assert private(bucket.server, "tmp") == []
