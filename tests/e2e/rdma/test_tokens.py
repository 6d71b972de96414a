"""Tokens are sent only where they are proved, and cost no data however they are treated."""

import errno
import itertools

import pytest

from harness import MiB, faults, wait_until
from harness.proxy import Response
from support.mounts import PART, fails_with, noise, token_share

REPLY = "x-amz-ucx-rdma-reply"
LARGE = 3 * PART + 1
# Of five bytes that were sent, two arrive: the stored object, and the server's reply.
SHORT = b"fi\0\0\0", {REPLY: f"200:{2:016x}"}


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


@pytest.mark.smoke
def test_auto_takes_ucx_and_leaves_no_litter(gateway_bucket, mount):
    expect_tokens_both_ways(mount(gateway_bucket, rdma="auto"))
    assert (gateway_bucket.keys(), gateway_bucket.uploads()) == (["f"], [])


# UCX will not run TCP on ::1, so test_rc_mount.py tests TCP over IPv6 in the guest.
@pytest.mark.parametrize("host, transports", [("127.0.0.1", "sm"), ("::1", "sm"),
                                              ("127.0.0.1", "tcp")])
def test_ucx_works_on_each_family_and_transport(new_gateway, new_bucket, mount, host, transports):
    server = new_gateway(host=host, arguments=["--ucx-transports", transports])
    expect_tokens_both_ways(mount(new_bucket(server), ucx_transports=transports))


def test_auto_never_takes_ucx_over_tcp_unasked(new_gateway, new_bucket, mount):
    server = new_gateway(arguments=["--ucx-transports", "tcp"])
    mounted = mount(new_bucket(server), env={"UCX_TLS": "tcp"}, rdma="auto")
    assert round_trip(mounted)[1]["transport"] == "http"


@pytest.mark.smoke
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


@pytest.mark.parametrize("size, puts, parts", [(4 * PART, 1, 0), (6 * PART, 0, 6)])
def test_without_token_parts_what_fits_an_extent_goes_whole(gateway_bucket, mount, front, size,
                                                            puts, parts):
    front.inject(faults.error(501, "NotImplemented"), "part",
                 when=lambda request: request.has_token)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, mem=16 * PART)
    front.requests.clear()
    (mounted.path / "f").write_bytes(noise(size))
    assert gateway_bucket.get("f") == noise(size)
    assert (len(front.seen("put")), len(front.seen("part"))) == (puts, parts)
    assert token_share(mounted.status(), "put") == puts


def test_reads_shrink_to_a_servers_limit(gateway_bucket, mount, front):
    def too_large(request):
        first, _, last = request.headers.get("range", "bytes=0-0")[6:].partition("-")
        return request.has_token and int(last) - int(first) >= 2 * MiB

    front.inject(faults.error(503, "SlowDown"), "get", when=too_large)
    gateway_bucket.put("f", noise(20 * PART))
    mounted = mount(gateway_bucket, endpoint=front.endpoint, mem="32M")
    assert (mounted.path / "f").read_bytes() == noise(20 * PART)
    status = mounted.status()
    assert (status["transport"], status["token_limits"]["get"]) == ("ucx", 2 * MiB)
    assert "get goes by HTTP above 2048 KiB: HTTP 503" in status["transport_reason"]
    assert token_share(status, "get") > 0.5


def mishandle(bucket, stored, reply):
    def fault(exchange):
        meta = {"s3rdmafs-write": exchange.seen.headers["x-amz-meta-s3rdmafs-write"]}
        etag = bucket.put("f", stored, Metadata=meta)["ETag"]
        exchange.reply(Response(200, {"etag": etag, **reply}))
    return fault


def test_a_repair_that_fails_fails_close(gateway_bucket, mount, front):
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    front.inject(mishandle(gateway_bucket, *SHORT), "put", when=by_token)
    front.inject(faults.error(507, "InsufficientStorage"), "put",
                 when=lambda request: "if-match" in request.headers)
    with fails_with(errno.ENOSPC):
        (mounted.path / "f").write_bytes(b"first")


def test_a_server_that_claims_a_transfer_it_did_not_make_gets_no_more(gateway_bucket, mount, front):
    def pretend(exchange):
        exchange.reply(Response(200, {"etag": exchange.seen.headers["if-match"],
                                      REPLY: f"200:{4:016x}", "x-amz-checksum-crc32c": "AAAAAQ=="}))

    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    rule = front.inject(pretend, "get", when=by_token)
    for name in "ab":
        gateway_bucket.put(name, b"data")
        assert (mounted.path / name).read_bytes() == b"data"
    assert rule.fired == 1
    assert "does not match its checksum" in mounted.status()["transport_reason"]


@pytest.mark.parametrize("stored, reply", [(b"", {}), SHORT], ids=["ignored", "short"])
def test_a_put_whose_token_is_mishandled_is_repaired(gateway_bucket, mount, front, stored, reply):
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    rule = front.inject(mishandle(gateway_bucket, stored, reply), "put", when=by_token)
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


@pytest.mark.parametrize("status, code", [(502, "RdmaTransferFailed"), (403, "AccessDenied")])
def test_repeated_failures_rest_the_fabric_for_a_while(gateway_bucket, mount, front, status, code):
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    names = (str(number) for number in itertools.count())

    def write():
        (mounted.path / next(names)).write_bytes(b"data")
        return mounted.status()

    front.inject(faults.error(status, code), when=by_token)
    puts = len(front.seen("put"))
    rested = [write() for _ in range(3)][-1]
    assert [request.has_token for request in front.seen("put")[puts:]] == [True, False] * 3
    assert (rested["transport"], rested["token_limits"]["put"]) == ("http", 0)
    assert f"keep failing: HTTP {status} {code}" in rested["transport_reason"]
    wait_until(lambda: write()["token_failures"] == 4, "a trial")
    front.heal()
    wait_until(lambda: write()["transport"] == "ucx", "the rest to end")
    assert mounted.log().count("keep failing") == 1


@pytest.mark.smoke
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
    mounted.wait_until_asleep()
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
