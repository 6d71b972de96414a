"""Tokens are sent only where they are proved, and cost no data however they are treated."""

import errno
import http.client
import os
import time
from pathlib import Path

import pytest

from harness import MiB, faults, wait_until
from harness.proxy import Response
from support import PART, fails_with, noise, on_key, token_share

REPLY = "x-amz-ucx-rdma-reply"
LARGE = 3 * PART + 1


@pytest.fixture
def front(gateway, proxy):
    return proxy(gateway)


def by_token(request):
    return request.has_token and not request.key.startswith(".s3rdmafs-probe-")


def round_trip(mounted, size=LARGE):
    """Return the status after writing, and after reading on a new mount."""
    (mounted.path / "f").write_bytes(noise(size))
    assert mounted.bucket.get("f") == noise(size)
    written = mounted.status()
    mounted.remount()
    assert (mounted.path / "f").read_bytes() == noise(size)
    return written, mounted.status()


def expect_tokens_both_ways(mounted):
    written, read = round_trip(mounted)
    assert (written["transport"], token_share(written, "put"), token_share(read, "get")) == (
        "ucx", 1, 1)


def test_auto_takes_ucx_and_leaves_no_litter(gateway_bucket, mount):
    expect_tokens_both_ways(mount(gateway_bucket, rdma="auto"))
    assert (gateway_bucket.keys(), gateway_bucket.uploads()) == (["f"], [])


# UCX will not run TCP on ::1, so test_guest.py has that combination.
@pytest.mark.parametrize("host, transports", [("127.0.0.1", "sm"), ("::1", "sm"),
                                              ("127.0.0.1", "tcp")])
def test_ucx_works_on_each_family_and_transport(new_gateway, new_bucket, mount, host, transports):
    env = {"UCX_TLS": transports}
    expect_tokens_both_ways(mount(new_bucket(new_gateway(host=host, env=env)), env=env))


def test_auto_never_takes_ucx_over_tcp(new_gateway, new_bucket, mount):
    env = {"UCX_TLS": "tcp"}
    mounted = mount(new_bucket(new_gateway(env=env)), env=env, rdma="auto")
    assert round_trip(mounted)[1]["transport"] == "http"


def test_off_sends_no_token(gateway_bucket, mount, front):
    assert round_trip(mount(gateway_bucket, endpoint=front.endpoint, rdma="off"))[1][
        "transport"] == "http"
    assert not any(request.has_token for request in front.requests)


def test_a_store_that_ignores_tokens_gets_no_token_put(minio_bucket, mount, proxy):
    front = proxy(minio_bucket.server)
    _, status = round_trip(mount(minio_bucket, endpoint=front.endpoint, rdma="auto"))
    assert status["transport"] == "http"
    assert "ignored the token" in status["transport_reason"]
    assert {request.op for request in front.requests if request.has_token} == {"get"}
    assert minio_bucket.keys() == ["f"]


def test_a_named_fabric_that_cannot_be_had_fails_the_mount(minio_bucket, mount):
    for fabric in "ucx", "rc":
        result = mount(minio_bucket, start=False, rdma=fabric).attempt()
        assert result.returncode == 1
        assert f"cannot use rdma={fabric}: " in result.stderr
    assert minio_bucket.keys() == []


@pytest.mark.parametrize("op, size", [("put", 1000), ("part", LARGE)])
def test_each_kind_of_upload_is_proved_apart(gateway_bucket, mount, front, op, size):
    front.inject(faults.error(501, "NotImplemented"), op, when=lambda request: request.has_token)
    written, read = round_trip(mount(gateway_bucket, endpoint=front.endpoint, mem="64M"), size)
    assert (token_share(written, "put"), token_share(read, "get")) == (0, 1)
    assert not any(by_token(request) for request in front.seen(op))


@pytest.mark.parametrize("stored, reply", [(b"", {}), (b"fi\0\0\0", {REPLY: f"200:{2:016x}"})],
                         ids=["ignored", "short"])
def test_a_put_whose_token_is_mishandled_is_repaired(gateway_bucket, mount, front, stored, reply):
    def mishandle(exchange):
        meta = {"s3rdmafs-write": exchange.seen.headers["x-amz-meta-s3rdmafs-write"]}
        etag = gateway_bucket.put("f", stored, Metadata=meta)["ETag"]
        exchange.reply(Response(200, {"etag": etag, **reply}))

    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    rule = front.inject(mishandle, "put", when=by_token)
    for data in b"first", b"second":
        (mounted.path / "f").write_bytes(data)
        assert gateway_bucket.get("f") == data
    assert rule.fired == 1
    assert mounted.status()["transport"] == "http"


@pytest.mark.parametrize("reply", [None, "200:0000000000000001", "501:0000000000000000", "junk"])
@pytest.mark.parametrize("op", ["get", "part"])
def test_a_transfer_is_not_believed_without_the_right_reply(gateway_bucket, mount, front, op,
                                                            reply):
    def pretend(exchange):
        etag = exchange.seen.headers.get("if-match", '"made-up"')
        exchange.reply(Response(200, {"etag": etag, **({REPLY: reply} if reply else {})}))

    rule = front.inject(pretend, op, when=by_token)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    (mounted.path / "f").write_bytes(noise(LARGE))
    assert gateway_bucket.get("f") == noise(LARGE)
    gateway_bucket.put("g", noise(LARGE))
    assert (mounted.path / "g").read_bytes() == noise(LARGE)
    assert rule.fired


@pytest.mark.parametrize("transports", ["sm", "tcp"])
def test_a_late_write_reaches_no_other_file(new_gateway, new_bucket, mount, proxy, transports):
    env, held = {"UCX_TLS": transports}, []
    bucket = new_bucket(new_gateway(env=env))
    front = proxy(bucket.server)
    mounted = mount(bucket, endpoint=front.endpoint, mem="32M", env=env)
    files = {name: noise(2 * MiB, seed=name) for name in ("warm", "late", "a", "b", "c", "d")}
    for name, data in files.items():
        bucket.put(name, data)

    def hold_back(exchange):
        held.append((exchange.path, dict(exchange.headers)))
        exchange.reset()

    def deliver():
        connection = http.client.HTTPConnection(bucket.server.host, bucket.server.port, timeout=60)
        connection.request("GET", held[0][0], headers=held[0][1])
        connection.getresponse().read()
        connection.close()

    def read_from_the_pool(name):
        with open(mounted.path / name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return file.read()

    front.inject(hold_back, "get", when=on_key("late"), times=1)
    for _ in "before", "after":
        assert [name for name, data in files.items() if read_from_the_pool(name) != data] == []
        deliver()

    bucket.put("flood", noise(64 * MiB))
    with open(mounted.path / "flood", "rb"):  # a second reader, so that it is cached and evicts
        assert (mounted.path / "flood").read_bytes() == noise(64 * MiB)
    wait_until(lambda: mounted.status()["fences"] == 1, "the block to be replaced")
    assert mounted.status()["quarantined_bytes"] == 0
    for _ in "before", "after":
        assert [name for name, data in files.items() if read_from_the_pool(name) != data] == []
        deliver()


def test_a_mount_outlives_a_gateway_restart(new_gateway, new_bucket, mount):
    bucket = new_bucket(new_gateway())
    mounted = mount(bucket)
    bucket.put("f", noise(LARGE))
    bucket.server.restart()
    assert (mounted.path / "f").read_bytes() == noise(LARGE)
    assert token_share(mounted.status(), "get") == 1


def test_an_idle_mount_never_wakes(gateway_bucket, mount):
    mounted = mount(gateway_bucket, release=True)
    (mounted.path / "f").write_bytes(noise(LARGE))

    def wakeups():
        return [line for status in Path(f"/proc/{mounted.pid}/task").glob("*/status")
                for line in status.read_text().splitlines() if "ctxt_switches" in line]

    def quiet_for_a_second():
        before = wakeups()
        time.sleep(1)
        return wakeups() == before

    wait_until(quiet_for_a_second, "every thread to sleep")
    assert mounted.status()["transport"] == "ucx"


def test_no_token_is_logged(gateway_bucket, mount, front):
    def quote_it(exchange):
        token = exchange.seen.headers.get("x-amz-ucx-rdma-token")
        body = f"<Error><Code>AccessDenied</Code><Message>{token}</Message></Error>"
        exchange.reply(Response(403, {}, body.encode()))

    mounted = mount(gateway_bucket, endpoint=front.endpoint, debug=True)
    front.inject(quote_it, "put")
    with fails_with(errno.EACCES):
        (mounted.path / "f").write_bytes(b"data")
    assert "AccessDenied" in mounted.log()
    assert front.seen("put")[-2].headers["x-amz-ucx-rdma-token"][:40] not in mounted.log()
