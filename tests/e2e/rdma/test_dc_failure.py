"""The dc fabric under failure: it rests, comes back, shuts late transfers out and leaks nothing."""

import contextlib
import itertools
import os
import time

import pytest

from harness import MiB, Port, WireError, faults, wait_until
from harness.daemon import TCP_ESTABLISHED
from harness.dc import await_tokens, by_token, moved, read_new, tokens_work, write_new
from harness.nic import roce_gids
from harness.personalities import Standard
from harness.token_rules import token_of
from harness.vendor import Call
from support.mounts import noise

FIRST_REST = 2  # seconds
KEPT_CONNECTIONS = 64  # the idle connections that each I/O thread may keep
TRANSFER_FAILED = faults.error(500, "RDMATransferFailed")


def transport(mounted):
    return mounted.status()["transport"]


def read_from_the_pool(path):
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()


def await_fences(mounted):
    """A fence may wait until its block is wanted, so keep the pool busy."""
    def done():
        if mounted.status()["quarantined_bytes"]:
            for _ in range(8):
                read_new(mounted, 4 * MiB)
        return not mounted.status()["quarantined_bytes"]

    wait_until(done, "every fence", timeout=30)


def hold_back(server, op, key):
    """Keep the next token request for a key, as a queue in the server would, and hang up."""
    held = []

    def hold(exchange):
        held.append(Call.of(exchange))
        exchange.reset()

    server.inject(hold, op, times=1, when=lambda request: request.has_token and request.key == key)
    return held


def test_a_first_token_does_not_have_the_virtual_address(dc_mount):
    """One random address in 2^15 is as low as a real virtual address, so the test looks at the
    highest of three."""
    servers = [dc_mount(Standard())[1] for _ in range(3)]
    addresses = {server.moved[0][1].address for server in servers}
    assert len(addresses) == 3 and 1 << 48 < max(addresses) < 1 << 63


@pytest.mark.parametrize("op, other", [("get", "put"), ("put", "get")])
def test_three_failures_rest_one_operation_for_a_while(dc_mount, op, other):
    move = {"get": read_new, "put": write_new}
    mounted, server = dc_mount(Standard())
    rule = server.inject(TRANSFER_FAILED, op, when=by_token)
    start = time.monotonic()
    keys = [move[op](mounted) for _ in range(10)]
    assert 3 <= rule.fired <= 3 + (time.monotonic() - start) // FIRST_REST
    assert [request.has_token for request in server.seen(op) if request.key == keys[0]] == [
        True, False]
    assert mounted.status()["token_failures"] == rule.fired
    assert moved(server, move[other](mounted), other)
    assert mounted.log().count("RDMATransferFailed") >= 1
    server.heal()
    await_tokens(mounted, server)
    assert tokens_work(mounted, server)
    assert transport(mounted) == "dc"


def test_one_request_ends_a_rest_and_the_next_rest_is_longer(dc_mount):
    mounted, server = dc_mount(Standard())
    times = []

    def fail(exchange):
        times.append(time.monotonic())
        TRANSFER_FAILED(exchange)

    def rest_shows():
        read_new(mounted)
        status = mounted.status()
        return status["transport"] == "http" and status["token_limits"]["get"] == 0 and (
            "RDMATransferFailed" in status["transport_reason"])

    server.inject(fail, "get", when=by_token)
    wait_until(rest_shows, "the status to explain the rest", timeout=30)
    wait_until(lambda: read_new(mounted) and len(times) >= 5, "two more tries", timeout=30)
    assert times[3] - times[2] >= 0.9 * FIRST_REST
    assert times[4] - times[3] >= 1.8 * FIRST_REST


def test_a_missing_object_or_lost_race_is_no_failure_of_the_fabric(dc_mount):
    mounted, server = dc_mount(Standard(), ttl="inf")
    for number in range(4):
        mounted.bucket.put(key := f"gone{number}", b"data")
        (mounted.path / key).stat()
        mounted.bucket.delete(key)
        with pytest.raises(OSError):
            (mounted.path / key).read_bytes()
        with pytest.raises(OSError), open(mounted.path / f"race{number}", "wb") as file:
            file.write(b"ours")
            mounted.bucket.put(f"race{number}", b"theirs")
        assert mounted.bucket.get(f"race{number}") == b"theirs"
    assert tokens_work(mounted, server)


@pytest.mark.threads
def test_a_port_goes_down_and_up(dc_mount):
    mounted, server = dc_mount(Standard())
    before = server.nic.counts()
    server.nic.change(active=False)
    wait_until(lambda: transport(mounted) == "http", "the event to be noticed", timeout=30)
    assert "down" in mounted.status()["transport_reason"]
    assert not tokens_work(mounted, server)
    assert server.wire_errors == []
    server.nic.change(active=True)
    await_tokens(mounted, server)
    assert (transport(mounted), server.nic.counts()) == ("dc", before)


def test_another_ports_trouble_is_ignored(new_nic, dc_mount):
    mounted, server = dc_mount(Standard(), new_nic(Port(), Port(number=2, gids=roce_gids())))
    server.nic.change(1, active=False)
    assert all(tokens_work(mounted, server) for _ in range(5))


CHANGES = {
    "new-address": (Port(), {"gids": roce_gids("127.0.0.2")}),
    "moved-entry": (Port(), {"gids": roce_gids("2001:db8::5", "127.0.0.1")}),
    "new-lid": (Port(link="infiniband", lid=3, gids=("ib=fe80::c",)), {"lid": 4}),
}


@pytest.mark.parametrize("case", CHANGES)
def test_tokens_follow_the_ports_address(new_nic, dc_mount, case):
    port, changes = CHANGES[case]
    mounted, server = dc_mount(Standard(), new_nic(port))
    before = server.nic.counts()
    server.nic.change(**changes)
    await_tokens(mounted, server)
    wait_until(lambda: server.nic.counts() == before, "the old target to go", timeout=30)


def test_a_link_that_loses_its_address_while_down_comes_back(dc_mount):
    """As `ip link set down` and `up` do: the port is active again before it has its GIDs."""
    mounted, server = dc_mount(Standard())
    server.nic.change(active=False, gids=("-",))
    wait_until(lambda: transport(mounted) == "http", "the event to be noticed", timeout=30)
    server.nic.change(active=True)
    assert not tokens_work(mounted, server)
    server.nic.change(gids=roce_gids("127.0.0.1"))
    await_tokens(mounted, server)


@pytest.mark.threads
def test_a_failed_target_is_replaced(dc_mount):
    mounted, server = dc_mount(Standard())
    before, numbers = server.nic.counts(), {await_tokens(mounted, server).dct}
    for _ in range(5):
        server.nic.inject("qp-fatal")
        numbers.add(await_tokens(mounted, server).dct)
    assert len(numbers) == 6
    server.nic.inject("qp-access-error")
    await_tokens(mounted, server)
    wait_until(lambda: server.nic.counts() == before, "the old targets to go", timeout=30)


@pytest.mark.parametrize("event", ["qp-fatal", "device-fatal"])
@pytest.mark.threads
def test_a_failure_in_the_middle_of_a_copy_costs_no_data(dc_mount, event):
    mounted, server = dc_mount(Standard())

    def fail_first(exchange):
        server.nic.inject(event)
        server.answer(exchange)

    rules = [server.inject(fail_first, op, times=1, when=by_token) for op in ("part", "get")]
    write_new(mounted, 25 * MiB), read_new(mounted, 25 * MiB)
    assert rules[0].fired and server.wire_errors
    if event == "qp-fatal":
        await_tokens(mounted, server)


def test_a_dead_device_is_not_offered_to_the_server(dc_mount):
    mounted, server = dc_mount(Standard())
    server.nic.inject("device-fatal")
    wait_until(lambda: transport(mounted) == "http" or tokens_work(mounted, server),
               "the event to be noticed", timeout=30)
    server.wire_errors.clear()
    tokens_work(mounted, server)
    assert server.wire_errors == []


@pytest.mark.threads
def test_a_late_get_changes_no_byte_that_a_reader_sees(dc_mount):
    """The test spans several fences, because the fake NIC soon reuses the first one's rkey."""
    mounted, server = dc_mount(Standard(), mem="32M", ttl="inf")
    tokens, files = [], {}

    def land_and_check():
        for token in tokens:
            with contextlib.suppress(WireError):
                server.nic.write(token, b"\xee" * token.size)
        assert [key for key, data in files.items()
                if read_from_the_pool(mounted.path / key) != data] == []

    for number in range(3):
        files = {key: noise(MiB, seed=key) for key in (f"{name}{number}" for name in "Labcd")}
        for key, data in files.items():
            mounted.bucket.put(key, data)
        held, fences = hold_back(server, "get", f"L{number}"), mounted.status()["fences"]
        land_and_check()
        tokens.append(token_of(held[0].request))
        land_and_check()
        await_fences(mounted)
        assert mounted.status()["fences"] > fences
        land_and_check()
        for token in tokens:
            with pytest.raises(WireError):
                server.nic.write(token, b"\xee")
    assert tokens_work(mounted, server)


@pytest.mark.parametrize("op, size", [("put", MiB), ("part", 6 * MiB)])
def test_a_late_put_reads_no_other_files_bytes(dc_mount, op, size):
    mounted, server = dc_mount(Standard(), mem="32M", checksum="off", part_size="5M")
    data, held = noise(size), hold_back(server, op, "late")
    (mounted.path / "late").write_bytes(data)
    assert mounted.bucket.get("late") == data
    (mounted.path / "late").unlink()  # which frees its memory, and lets If-None-Match pass
    token = token_of(held[0].request)

    for _ in range(8):
        write_new(mounted, size)
        with contextlib.suppress(WireError):
            assert server.nic.read(token, token.size) in data
        if server.serve(held[0]).status == 200 and op == "put":
            assert mounted.bucket.get("late") == data
            mounted.bucket.delete("late")
    await_fences(mounted)
    assert mounted.status()["fences"]
    with pytest.raises(WireError):
        server.nic.read(token, 1)


def test_a_fence_needs_no_spare_locked_memory(new_nic, dc_mount):
    mounted, server = dc_mount(Standard(), new_nic(memlock=32 * MiB), mem="32M")
    server.inject(faults.reset, "get", times=1, when=by_token)
    read_new(mounted)
    await_fences(mounted)
    status = mounted.status()
    assert (status["fences"], status["registered_bytes"]) == (1, 32 * MiB)


def test_a_thousand_failures_leak_nothing(gateway_bucket, dc_mount):
    """Every second token fails, so that the fabric never rests.

    The reads go backwards and far apart, as what is fetched ahead would fail in any order."""
    offsets = range(2000 * 4 * MiB, 0, -4 * MiB)
    with open(gateway_bucket.server.root / gateway_bucket.name / "sparse", "wb") as file:
        for offset in offsets:
            os.pwrite(file.fileno(), noise(100, seed=offset), offset)
    mounted, server = dc_mount(Standard(), mem="32M", ttl="inf", attrs="off")

    def lose_reply(exchange):
        server.serve(Call.of(exchange))
        exchange.reset()

    def cut_reply(exchange):
        exchange.reply(server.serve(Call.of(exchange)), cut=True)

    def holdings():
        status = mounted.status()
        live = len(mounted.tcp_ports(TCP_ESTABLISHED))
        assert live <= KEPT_CONNECTIONS
        return (server.nic.counts(), status["registered_bytes"], status["quarantined_bytes"],
                len(os.listdir(f"/proc/{mounted.pid}/fd")) - live)

    assert tokens_work(mounted, server)
    before = holdings()
    kinds = itertools.cycle([faults.reset, TRANSFER_FAILED, lose_reply, cut_reply])
    turns = {"get": itertools.cycle([True, False]), "put": itertools.cycle([True, False])}
    rule = server.inject(lambda exchange: next(kinds)(exchange), "get", "put", times=1000,
                         when=lambda request: by_token(request) and next(turns[request.op]))
    with open(mounted.path / "sparse", "rb", buffering=0) as file:
        for number, offset in enumerate(offsets):
            assert os.pread(file.fileno(), 100, offset) == noise(100, seed=offset)
            if number % 16 == 0:
                write_new(mounted)
            if rule.fired == 1000:
                break
    assert rule.fired == 1000
    await_fences(mounted)
    await_tokens(mounted, server)
    assert holdings() == before
