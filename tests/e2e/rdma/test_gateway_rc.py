"""How the gateway's rc initiator fails and recovers, in the Soft-RoCE guest."""

import ipaddress
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import KiB, run, wait_until
from support.gateway_process import (BEFORE_EXPIRY, clients, expect_holdings, expect_sleep,
                                     expect_spinning, holdings)
from support.raw_s3 import call, connect, directory, private, sign
from support.rdma_peers import DECLINED, FAILED, Peer, kill_in_mid_transfer

pytestmark = pytest.mark.guest

TOKEN, REPLY = "x-amz-rc-rdma-token", "x-amz-rc-rdma-reply"
ADDRESS = "192.0.2.1"  # of rxe0
SIZE = 64 * KiB
DATA = os.urandom(SIZE)


class Window(Peer):
    def __init__(self, file):
        super().__init__("rc-window", SIZE, file, ADDRESS)

    def token(self, stale=False, ip=ADDRESS):
        _, port, rkey, *place = self.fields
        packed = ipaddress.ip_address(f"::ffff:{ip}").packed.hex()
        return {TOKEN: ":".join([packed, port, f"{int(rkey, 16) ^ 0x55 * stale:08x}", *place])}


def rdma(*words):
    return json.loads(run("rdma", "--json", *words).stdout)


def queue_pairs(server):
    threads = os.listdir(f"/proc/{server.pid}/task")  # the kernel lists a queue pair by its thread
    return {pair["lqpn"] for pair in rdma("resource", "show", "qp")
            if str(pair.get("pid")) in threads}


def packets_sent():
    return rdma("statistic", "show", "link", "rxe0/1")[0]["sent_pkts"]


def drops(server):
    return server.log().count("dropping a connection")


def expect_nothing_left(server, before):
    expect_holdings(server, before)
    assert not queue_pairs(server)
    assert "has not flushed" not in server.log()


@pytest.fixture
def window(tmp_path, cleanup):
    window = cleanup.enter_context(Window(tmp_path / "window"))
    window.load(DATA)
    return window


@pytest.fixture
def own_bucket(new_gateway, new_bucket):
    """On a gateway that has opened the device, which it then keeps, and has no connection."""
    def make(*arguments):
        bucket = new_bucket(new_gateway(arguments=arguments))
        (directory(bucket) / "k").write_bytes(DATA)
        bucket.s3.close()
        nobody = f"{0xffff << 32 | int(ipaddress.ip_address(ADDRESS)):032x}:0001:{1:08x}"
        assert call(bucket, "PUT", "k", {TOKEN: f"{nobody}:{1:016x}:{1:016x}"}).error == DECLINED
        wait_until(lambda: not queue_pairs(bucket.server), "the refused connection to go")
        return bucket
    return make


def copies(bucket, window):
    reply = call(bucket, "PUT", "copy", window.token())
    return REPLY in reply.headers and (directory(bucket) / "copy").read_bytes() == DATA


def stall(bucket, window, pool, tokens):
    """Start PUTs whose RDMA reads are posted, in order, on a connection whose peer has stopped
    answering."""
    assert copies(bucket, window)
    window.command(b"m")
    puts = []
    for number, token in enumerate(tokens):
        puts.append(pool.submit(call, bucket, "PUT", str(number), token))
        wait_until(lambda: len(private(bucket.server, "tmp")) == len(puts), "the PUT to start")
    return puts


def test_an_idle_connection_costs_no_wakeup_and_goes_with_its_peer(own_bucket, window):
    bucket = own_bucket()
    before = holdings(bucket.server)
    assert call(bucket, "GET", "k", {TOKEN: window.token()[TOKEN][1:]}).status == 400
    assert copies(bucket, window)
    expect_sleep(bucket.server)
    assert len(queue_pairs(bucket.server)) == 1
    window.kill()
    expect_nothing_left(bucket.server, before)
    assert call(bucket, "PUT", "k", window.token()).error == DECLINED
    reply = call(bucket, "GET", "k", window.token())
    assert reply.body == DATA and REPLY not in reply.headers


@pytest.mark.parametrize("busy", [False, True], ids=["by-event", "busy-poll"])
def test_stalled_work_moves_to_one_fresh_connection(own_bucket, window, busy):
    bucket = own_bucket(*["--busy-poll"] * busy)
    with ThreadPoolExecutor(4) as pool:
        puts = stall(bucket, window, pool, [window.token()] * 4)
        expect_spinning(bucket.server, busy)
        old = queue_pairs(bucket.server)
        window.command(b"d")
        assert all(REPLY in put.result().headers for put in puts), bucket.server.log()
    assert all((directory(bucket) / str(number)).read_bytes() == DATA for number in range(4))
    wait_until(lambda: not old & queue_pairs(bucket.server), "the old queue pair to go")
    assert len(queue_pairs(bucket.server)) == drops(bucket.server) == 1
    assert "has not flushed" not in bucket.server.log()
    expect_spinning(bucket.server, False)


@pytest.mark.full
def test_stale_keys_fail_alone_and_leave_nothing(own_bucket, window):
    bucket = own_bucket()
    before = holdings(bucket.server)

    def attempt(number):
        method, stale = ["GET", "PUT"][number // 4 % 2], number % 4 != 0
        reply = call(bucket, method, "k", window.token(stale))
        assert reply.error == FAILED if stale else REPLY in reply.headers, reply.body

    with ThreadPoolExecutor(8) as pool:
        window.command(b"h")  # so that the first eight surely meet on one connection
        first = pool.map(attempt, range(8))
        wait_until(lambda: clients(bucket.server) == 8, "all to arrive")
        window.command(b"s")
        list(first)
        for start in range(8, 200, 8):
            list(pool.map(attempt, range(start, start + 8)))
    assert drops(bucket.server) == 150
    assert window.content() == (directory(bucket) / "k").read_bytes() == DATA
    window.kill()
    expect_nothing_left(bucket.server, before)


@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_step_is_not_repeated_for_a_client_that_has_hung_up(own_bucket, window, moment):
    """The client goes before the gateway dials again, or during that."""
    bucket = own_bucket()
    server, target = bucket.server, f"/{bucket.name}/other"
    before = holdings(server)
    (directory(bucket) / "other").write_bytes(bytes(SIZE))
    assert copies(bucket, window)
    window.command(b"m")
    old, sent = queue_pairs(server), packets_sent()
    with connect(server) as connection:
        connection.request("GET", target, None, sign(server, "GET", target, window.token()))
        wait_until(lambda: packets_sent() > sent, "the write to be posted")
        if moment == "during":
            window.command(b"h")
            wait_until(lambda: queue_pairs(server) - old, "the gateway to dial again")
    window.command(b"d" if moment == "before" else b"s")
    holdings(server)  # waits for the request to end
    assert window.content() == DATA
    window.kill()
    expect_nothing_left(server, before)


def test_a_port_goes_down_and_up(own_bucket, window, cleanup):
    def link(state):
        run("ip", "link", "set", "dummy0", "carrier", state)

    bucket = own_bucket()
    server, before = bucket.server, holdings(bucket.server)
    cleanup.callback(link, "on")
    with ThreadPoolExecutor(2) as pool:
        puts = stall(bucket, window, pool, [window.token()] * 2)
        link("off")
        replies = [put.result() for put in puts]
    replies.append(call(bucket, "PUT", "k", window.token()))
    assert [reply.error for reply in replies] == [FAILED, FAILED, DECLINED]
    assert all("port 1 of rxe0 is down" in reply.text("Message") for reply in replies)
    assert call(bucket, "GET", "k", window.token()).body == DATA
    link("on")
    wait_until(lambda: "is up" in server.log(), "the news", BEFORE_EXPIRY)
    expect_nothing_left(server, before)
    assert copies(bucket, window)
    assert [server.log().count(f"rc: port 1 of rxe0 is {way}") for way in ("down", "up")] == [1, 1]


@pytest.mark.parametrize("direction", ["get", "put"])
def test_it_outlives_a_killed_mount(own_bucket, mount, direction):
    bucket = own_bucket()
    kill_in_mid_transfer(bucket, mount, direction, rdma="rc")
    assert not queue_pairs(bucket.server)


def test_it_dials_only_the_http_peer_and_its_rdma_subnets(own_bucket, window, cleanup):
    run("ip", "link", "add", "plain0", "type", "dummy")
    cleanup.callback(run, "ip", "link", "delete", "plain0")
    run("ip", "address", "add", "198.51.100.1/24", "dev", "plain0")
    run("ip", "link", "set", "plain0", "up")
    bucket = own_bucket()
    assert copies(bucket, window)  # on the subnet, and not the HTTP peer, which is 127.0.0.1
    for _ in range(3):
        assert call(bucket, "PUT", "k", window.token(ip="198.51.100.1")).error == DECLINED
    [line] = [line for line in bucket.server.log().splitlines() if "--rdma-allow" in line]
    assert "198.51.100.1" in line
    reply = call(bucket, "PUT", "k", window.token(ip="127.0.0.1"))
    assert "has no RDMA device" in reply.text("Message")  # so the address itself was allowed


def test_a_list_replaces_both(new_gateway, new_bucket, window):
    def gateway(allowed):
        return new_bucket(new_gateway(host=ADDRESS, arguments=["--rdma-allow", allowed]))

    bucket, sent = gateway("192.0.2.2/31"), packets_sent()
    assert call(bucket, "PUT", "k", window.token()).error == DECLINED
    assert packets_sent() == sent
    assert f"{ADDRESS} is not in --rdma-allow" in bucket.server.log()
    assert copies(gateway(f"::1,{ADDRESS}"), window)
