"""The dc fabric gets what it can from each cuObject server, and none of them costs a byte."""

import errno

import pytest

from harness import KiB, MiB, faults, wait_until
from harness import personalities as servers
from harness.dc import PROBE, by_token, moved, read_new, tokens_work, write_new
from harness.proxy import Response
from harness.token_rules import token_of
from support.mounts import noise

PART = 5 * MiB  # the smallest, to save time
BLOCK = 16 * MiB  # of the pool, at mem=64M
SIZES = 0, 1, 20_000, PART - 1, PART, PART + 1, 2 * PART + 12_345

WILLING = [servers.Standard, servers.Versitygw, servers.Aistor, servers.CephStaged,
           servers.CephOsdDirect, servers.Noobaa, servers.FlashBlade, servers.Dell,
           servers.DellWithoutReply, servers.Cloudian, servers.Ddn, servers.Elbencho,
           servers.ElbenchoWithoutContentRange]
UNWILLING = [servers.VersitygwWithoutRdmaIp, servers.AistorStandardBuild, servers.CephStagedOff,
             servers.CephOsdDirectDeclining, servers.NoobaaOff, servers.FlashBladeRefusing,
             servers.Oblivious]


class DellIgnoring(servers.DellWithoutReply):
    ops = ()


class Garbling(servers.Standard):
    def received(self, data):
        return data[:-1] + bytes([data[-1] ^ 1])


def options_for(kind):
    return {"part_size": "5M", "rdma_header": kind.header if kind.header == "x-rdma-info" else None}


def round_trip(mounted):
    """Return the status after writing every size, and after reading them on a new mount."""
    bucket, data = mounted.bucket, memoryview(noise(max(SIZES) + len(SIZES)))
    files = {str(size): data[start:start + size].tobytes() for start, size in enumerate(SIZES)}
    for key, content in files.items():
        (mounted.path / key).write_bytes(content)
        assert bucket.get(key) == content, key
    written = mounted.status()
    mounted.remount()
    assert [key for key, content in files.items()
            if (mounted.path / key).read_bytes() != content] == []
    assert (bucket.keys(), bucket.uploads()) == (sorted(files), [])
    return written, mounted.status()


def token_uploads(server):
    return [request for request in server.seen("put", "part") if by_token(request)]


@pytest.mark.parametrize("kind", WILLING)
def test_files_go_by_token_where_the_server_allows(dc_mount, kind):
    mounted, server = dc_mount(kind(), rdma="auto", **options_for(kind))
    written, read = round_trip(mounted)
    assert (written["transport"], read["transport"]) == ("dc", "dc")
    assert (written["rdma_put_bytes"], written["http_put_bytes"]) == (sum(SIZES), 0)
    assert (read["rdma_get_bytes"], read["http_get_bytes"]) == (sum(SIZES), 0)
    assert [moved(server, str(size), "put", "part") for size in SIZES] == list(SIZES)
    assert {op: limit > 0 for op, limit in written["token_limits"].items()} == {
        "get": True, "put": True, "upload_part": "part" in kind.ops}
    assert server.wire_errors == []
    assert not any(request.has_token for request in server.requests if request.key == "0")
    if kind.header == "x-rdma-info":
        assert all("range" in get.headers for get in server.seen("get")
                   if kind.header in get.headers)


@pytest.mark.parametrize("kind", UNWILLING)
def test_files_go_by_http_where_it_does_not(dc_mount, kind):
    mounted, server = dc_mount(kind(), rdma="auto", **options_for(kind))
    for status in round_trip(mounted):
        assert status["transport"] == "http" and "dc" in status["transport_reason"]
        assert status["token_limits"] == {"get": 0, "put": 0, "upload_part": 0}
        assert status["registered_bytes"] == 0
    assert token_uploads(server) == []
    assert not any(server.nic.counts().values())


def test_a_server_that_ends_puts_short_gets_none_of_a_users(dc_mount):
    mounted, server = dc_mount(servers.NoobaaEndingShort(), rdma="auto", part_size="5M")
    round_trip(mounted)
    assert token_uploads(server) == []


@pytest.mark.parametrize("kind", [servers.CephStagedOff, servers.Oblivious, servers.Dell])
def test_naming_dc_fails_the_mount_where_no_token_works(dc_mount, kind):
    mounted, _ = dc_mount(kind(), start=False)
    result = mounted.attempt()
    assert result.returncode == 1
    assert "cannot use rdma=dc: " in result.stderr
    assert (mounted.bucket.keys(), mounted.bucket.uploads()) == ([], [])


def test_a_missing_reply_is_not_taken_for_a_transfer(dc_mount):
    mounted, server = dc_mount(DellIgnoring(), rdma="auto", **options_for(DellIgnoring))
    read_new(mounted), write_new(mounted)
    assert mounted.status()["transport"] == "http"
    assert token_uploads(server) == []


@pytest.mark.parametrize("size", [20_000, PART + 1], ids=["put", "parts"])
@pytest.mark.parametrize("before, after, for_good", [
    (servers.Standard, servers.Oblivious, True),
    (servers.Noobaa, servers.NoobaaEndingShort, True),
    (servers.DellWithoutReply, DellIgnoring, True),
    (servers.Versitygw, servers.VersitygwWithoutRdmaIp, False),
    (servers.Standard, servers.FlashBladeRefusing, False),
    (servers.Standard, Garbling, False),
])
def test_a_server_that_turns_after_the_probes_costs_no_data(dc_mount, before, after, for_good,
                                                            size):
    mounted, server = dc_mount(before(), **options_for(before))
    mounted.bucket.put("old", b"old")
    server.personality = after()
    (mounted.path / "old").write_bytes(noise(size))
    assert mounted.bucket.get("old") == noise(size)
    assert token_uploads(server)
    seen = len(server.requests)
    write_new(mounted, size), read_new(mounted, size)
    assert mounted.bucket.uploads() == []
    if for_good:
        assert not any(request.has_token for request in server.requests[seen:])
        assert mounted.status()["transport"] == "http"


@pytest.mark.parametrize("before, after", [(servers.Standard, servers.Oblivious),
                                           (servers.Standard, servers.FlashBladeRefusing),
                                           (servers.Aistor, servers.AistorStandardBuild),
                                           (servers.DellWithoutReply, DellIgnoring)])
def test_a_get_that_is_declined_after_the_probes_still_reads(dc_mount, before, after):
    mounted, server = dc_mount(before(), **options_for(before))
    assert tokens_work(mounted, server)
    counted = mounted.status()["rdma_get_bytes"]
    server.personality = after()
    read_new(mounted), read_new(mounted, PART)
    assert mounted.status()["rdma_get_bytes"] == counted


@pytest.mark.parametrize("kind", [servers.DellWithoutReply, servers.Elbencho,
                                  servers.ElbenchoWithoutContentRange])
def test_a_replaced_object_is_never_padded_with_stale_memory(dc_mount, kind):
    mounted, _ = dc_mount(kind(), ttl="inf", **options_for(kind))
    mounted.bucket.put("f", noise(20_000))
    (mounted.path / "f").stat()
    mounted.bucket.put("f", b"short")
    try:
        assert (mounted.path / "f").read_bytes() == b"short"
    except OSError as problem:
        assert problem.errno == errno.ESTALE


@pytest.mark.parametrize("count", ["2500", "5001", "0", "", "-1", "5000x"])
def test_a_get_with_the_wrong_count_is_not_believed(dc_mount, count):
    mounted, server = dc_mount(servers.Noobaa())

    def write_half(exchange):
        server.nic.write(token_of(exchange.seen), b"\xee" * 2500)
        etag = mounted.bucket.head(exchange.seen.key)["ETag"]
        exchange.reply(Response(200, {"etag": etag, servers.REPLY: "200", servers.COUNT: count}))

    rule = server.inject(write_half, "get", when=by_token)
    read_new(mounted, 5000)
    assert rule.fired == 1


def test_without_token_parts_a_file_of_one_block_is_one_put(dc_mount):
    mounted, server = dc_mount(servers.Versitygw())
    fits, larger = write_new(mounted, BLOCK), write_new(mounted, BLOCK + 1)
    assert [(request.op, request.key) for request in token_uploads(server)] == [("put", fits)]
    assert moved(server, fits, "put") == BLOCK
    assert [request.key for request in server.seen("complete")
            if PROBE not in request.key] == [larger]


@pytest.mark.parametrize("option, algorithm", [(None, "crc64nvme"), ("crc32c", "crc32c"),
                                               ("off", None)])
@pytest.mark.smoke
def test_uploads_carry_crc64nvme_unless_told_otherwise(dc_mount, option, algorithm):
    mounted, server = dc_mount(servers.Aistor(), checksum=option, part_size="5M")
    write_new(mounted), write_new(mounted, PART + 1)
    assert sorted((request.op, request.status) for request in token_uploads(server)) == [
        ("part", 200), ("part", 200), ("put", 200)]
    for request in token_uploads(server):
        assert [name for name in request.headers if name.startswith("x-amz-checksum-")] == (
            [f"x-amz-checksum-{algorithm}"] if algorithm else [])
    assert server.seen("create")[-1].headers.get("x-amz-checksum-algorithm") == (
        algorithm and algorithm.upper())


def test_probes_are_small_and_stay_under_the_prefix(dc_mount):
    mounted, server = dc_mount(servers.Standard(), prefix="team/a")
    assert {(request.op, token.size) for request, token in server.moved} == {
        ("get", 4 * KiB), ("put", 4 * KiB), ("part", 4 * KiB)}
    assert all(request.key.startswith(f"team/a/{PROBE}")
               for request in server.requests if request.method not in ("GET", "HEAD"))
    assert (mounted.bucket.keys(), mounted.bucket.uploads()) == ([], [])


def test_a_read_only_mount_proves_get_and_writes_nothing(gateway_bucket, dc_mount):
    gateway_bucket.put("f", b"tiny")
    mounted, server = dc_mount(servers.Standard(), rdma="auto", ro=True)
    assert moved(server, read_new(mounted), "get")
    assert {request.method for request in server.requests} <= {"GET", "HEAD"}


def test_read_only_credentials_still_read_by_token(gateway_bucket, dc_mount):
    gateway_bucket.put("f", b"tiny")
    mounted, server = dc_mount(servers.Standard(), rdma="auto", start=False)
    server.inject(faults.error(403, "AccessDenied"), "put", "create", "delete")
    mounted.start()
    assert moved(server, read_new(mounted), "get")
    assert mounted.status()["token_limits"]["put"] == 0


@pytest.mark.smoke
def test_reads_shrink_to_the_servers_limit(dc_mount):
    small = servers.CephStaged()
    small.limit = 2 * MiB
    mounted, server = dc_mount(small)

    def learnt():
        read_new(mounted, 24 * MiB)
        return 0 < mounted.status()["token_limits"]["get"] <= small.limit

    wait_until(learnt, "the limit to be learnt", timeout=30)
    before = mounted.status()
    read_new(mounted, 24 * MiB)
    after = mounted.status()
    assert (after["transport"], after["token_limits"]["get"]) == ("dc", small.limit)
    assert [after[name] - before[name] for name in ("http_get_bytes", "token_failures")] == [0, 0]


def test_parts_above_the_servers_limit_go_by_http(dc_mount):
    mounted, server = dc_mount(servers.CephStaged(), part_size="9M")
    write_new(mounted, 27 * MiB)
    assert mounted.status()["token_limits"]["upload_part"] == 8 * MiB
    assert mounted.status()["throttled"] == 0  # the server's 503 was not taken for throttling
    key = write_new(mounted, 19 * MiB)
    assert [request.status for request in token_uploads(server) if request.key == key] == [200]
    assert moved(server, key, "part") == MiB
    assert tokens_work(mounted, server)


def test_whole_files_above_the_servers_limit_stop_being_tried(dc_mount):
    small = servers.Versitygw()
    small.limit = 2 * MiB
    mounted, server = dc_mount(small)
    for _ in range(4):
        write_new(mounted, 3 * MiB)
    assert [request.status for request in token_uploads(server)] == [500] * 3
    assert mounted.status()["token_limits"]["put"] == 2 * MiB
    assert moved(server, write_new(mounted, 2 * MiB), "put") == 2 * MiB
