"""The gateway's ucx initiator, against a passive peer that the test controls."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB, wait_until
from harness.daemon import TCP_LISTEN
from harness.servers import free_port
from support.gateway_process import expect_holdings, expect_sleep, expect_spinning, holdings
from support.raw_s3 import b64, call, connect, crc32, directory, private, sign
from support.rdma_peers import (DECLINED, FAILED, REPLY, SHARED_MEMORY, SIZE, TCP, TOKEN, WITH_TCP,
                                Window, kill_in_mid_transfer, on_each_path)

DATA = os.urandom(SIZE)


@pytest.fixture
def new_window(tmp_path, cleanup):
    return lambda transport=SHARED_MEMORY, **env: cleanup.enter_context(
        Window(tmp_path / "window", transport, env))


@pytest.fixture
def bucket(tcp_gateway, new_bucket):
    bucket = new_bucket(tcp_gateway)
    bucket.put("k", DATA)
    return bucket


@on_each_path
def test_a_range_lands_in_its_window_and_nowhere_else(bucket, new_window, transport):
    window, length = new_window(transport), 3 * MiB + 1
    reply = call(bucket, "GET", "k", {**window.token(4 * MiB, 7), "Range": f"bytes=5-{length + 4}"})
    assert (reply.status, reply.body, reply.headers[REPLY]) == (206, b"", f"206:{length:016x}")
    assert reply.headers["Content-Range"] == f"bytes 5-{length + 4}/{SIZE}"
    assert window.content() == (bytes(7) + DATA[5:length + 5]).ljust(SIZE, b"\0")


@on_each_path
@pytest.mark.threads
def test_parallel_transfers_share_a_peer(bucket, new_window, transport):
    window = new_window(transport)

    def copy(number):
        token = window.token(MiB, number * MiB)
        span = {"Range": f"bytes={number * MiB}-{(number + 1) * MiB - 1}"}
        return (call(bucket, "GET", "k", {**token, **span}).headers[REPLY],
                call(bucket, "PUT", str(number), token).headers[REPLY])

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(copy, range(8))) == {(f"206:{MiB:016x}", f"200:{MiB:016x}")}
    assert b"".join(bucket.get(str(number)) for number in range(8)) == DATA


@on_each_path
def test_a_put_is_held_to_its_checksum(bucket, new_window, transport):
    window = new_window(transport)
    window.load(DATA)
    checksum = {"x-amz-checksum-crc32": b64(crc32(DATA[1:]))}
    reply = call(bucket, "PUT", "new", {**window.token(SIZE - 1, 1), **checksum})
    assert (reply.status, reply.headers[REPLY]) == (200, f"200:{SIZE - 1:016x}")
    reply = call(bucket, "PUT", "new", {**window.token(SIZE - 1, 0), **checksum})
    assert reply.error == (400, "BadDigest") and REPLY not in reply.headers
    assert bucket.get("new") == DATA[1:]


def test_the_checksum_covers_what_is_stored_while_the_window_changes(bucket, new_window):
    window, zeros = new_window(), bytes(4096)
    window.command(b"c")
    headers = {**window.token(len(zeros)), "x-amz-checksum-crc32": b64(crc32(zeros))}
    seen = []

    def put():
        seen.append(call(bucket, "PUT", "new", headers).status)
        assert seen[-1] == 400 or (directory(bucket) / "new").read_bytes() == zeros
        return len(seen) > 100 and set(seen) == {200, 400}

    wait_until(put, "both outcomes")


def test_bad_tokens(bucket, new_window):
    window, invalid = new_window(), (400, "InvalidRdmaToken")
    good = window.token()[TOKEN]
    beyond = [window.token(1, 1 << 40), window.token(SIZE, SIZE), window.token(2, -(1 << 30))]
    *head, key, worker = good.split(":")
    malformed = [{TOKEN: text} for text in (
        "2" + good[1:], good[:40], ":".join([*head, key[:16], worker]),
        ":".join([*head, key, b64(b"not an address")]))]
    # The ranges beyond the window are tried twice: with a remote key that is new to the gateway,
    # and with one that it has cached.
    for token in [*beyond, *malformed, window.token(0), *beyond]:
        assert call(bucket, "GET", "k", {**token, "Range": "bytes=0-0"}).error == invalid
        assert call(bucket, "PUT", "k", token).error == invalid
        assert REPLY in call(bucket, "GET", "k", window.token()).headers
    assert call(bucket, "GET", "k", window.token(SIZE - 1)).error == (400, "InvalidRequest")
    assert call(bucket, "PUT", "k", window.token(), b"and a body").error == invalid
    assert call(bucket, "DELETE", "k", window.token()).error == invalid
    assert bucket.get("k") == DATA


def test_a_wrong_address_never_reaches_another_client(bucket, new_window):
    first, second = new_window(), new_window()
    assert REPLY in call(bucket, "PUT", "zeros", first.token()).headers
    for offset in [*range(SIZE + MiB, 8 * SIZE, 3 * MiB), *range(-8 * SIZE, -MiB, 3 * MiB)]:
        reply = call(bucket, "GET", "k", {**second.token(1, offset), "Range": "bytes=0-0"})
        assert reply.error == (400, "InvalidRdmaToken")
    assert first.content() == bytes(SIZE)


def test_a_put_whose_client_has_hung_up_stores_nothing(bucket, new_window):
    window, target = new_window(TCP), f"/{bucket.name}/k"
    assert REPLY in call(bucket, "PUT", "zeros", window.token()).headers
    window.process.send_signal(signal.SIGSTOP)
    with connect(bucket.server) as connection:
        connection.request("PUT", target, None, sign(bucket.server, "PUT", target, window.token()))
        wait_until(lambda: private(bucket.server, "tmp"), "the gateway to start writing")
    window.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not private(bucket.server, "tmp"), "the request to end")
    assert bucket.get("k") == DATA


def test_a_peer_out_of_reach_is_declined(new_gateway, new_bucket, new_window):
    bucket, window = new_bucket(new_gateway()), new_window(TCP)
    bucket.put("k", b"data")
    assert call(bucket, "PUT", "k", window.token()).error == (501, "NotImplemented")
    reply = call(bucket, "GET", "k", window.token())
    assert (reply.status, reply.body) == (200, b"data") and REPLY not in reply.headers
    assert "without --ucx-transports there is only shared memory" in bucket.server.log()
    assert window.fields[-1] not in bucket.server.log()


@pytest.mark.parametrize("arguments", [[], WITH_TCP], ids=["default", "with_tcp"])
def test_a_token_that_comes_after_its_memory_was_freed_is_declined(new_gateway, new_bucket,
                                                                   new_window, arguments):
    bucket, window = new_bucket(new_gateway(arguments=arguments)), new_window()
    bucket.put("k", DATA)
    window.command(b"f")
    reply = call(bucket, "PUT", "k", window.token())
    assert reply.error == (501, "NotImplemented") and "is gone" in reply.text("Message")
    assert call(bucket, "GET", "k", window.token()).body == DATA


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "silent"])
@pytest.mark.threads
def test_a_lost_peer_fails_alone(new_gateway, new_bucket, new_window, fate):
    bucket = new_bucket(new_gateway(arguments=WITH_TCP))
    lost, other = new_window(TCP), new_window(TCP)
    bucket.put("k", DATA)
    assert REPLY in call(bucket, "GET", "k", lost.token()).headers
    lost.process.send_signal(fate)
    os.waitid(os.P_PID, lost.process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    with ThreadPoolExecutor(2) as pool:
        puts = [pool.submit(call, bucket, "PUT", "new", lost.token()) for _ in range(2)]
        assert REPLY in call(bucket, "GET", "k", other.token()).headers
        errors = {put.result().error for put in puts}
    assert errors <= {FAILED, DECLINED}
    assert bucket.keys() == ["k"] and private(bucket.server, "tmp") == []
    assert other.content() == DATA


@pytest.fixture
def own_bucket(new_gateway, new_bucket):
    def make(*arguments, **env):
        bucket = new_bucket(new_gateway(arguments=[*WITH_TCP, *arguments], env=env))
        bucket.put("k", DATA)
        bucket.s3.close()
        return bucket
    return make


@on_each_path
def test_an_idle_peer_costs_no_wakeup_and_is_let_go_when_it_dies(own_bucket, new_window, transport):
    bucket, window = own_bucket(), new_window(transport)
    before = holdings(bucket.server)
    assert REPLY in call(bucket, "GET", "k", window.token()).headers
    expect_sleep(bucket.server)
    assert holdings(bucket.server)["descriptors"] > before["descriptors"]
    window.kill()
    expect_holdings(bucket.server, before)
    assert bucket.server.log().count("dropping a peer") == 1
    late = call(bucket, "PUT", "k", window.token())
    assert late.error == (FAILED if transport == TCP else DECLINED)
    assert "shmat" not in bucket.server.log()


@pytest.mark.parametrize("busy", [False, True], ids=["by-event", "busy-poll"])
@pytest.mark.threads
def test_waiting_for_a_completion(own_bucket, new_window, busy):
    bucket, window = own_bucket(*["--busy-poll"] * busy), new_window(TCP)
    assert REPLY in call(bucket, "GET", "k", window.token()).headers
    window.stop()
    with ThreadPoolExecutor(1) as pool:
        put = pool.submit(call, bucket, "PUT", "copy", window.token())
        wait_until(lambda: private(bucket.server, "tmp"), "the gateway to start writing")
        expect_spinning(bucket.server, busy)
        window.process.send_signal(signal.SIGCONT)
        assert REPLY in put.result().headers
    expect_spinning(bucket.server, False)
    assert bucket.get("copy") == DATA


@pytest.mark.threads
def test_a_peer_dies_under_many_transfers(own_bucket, new_window):
    bucket, window = own_bucket(), new_window(TCP)
    before = holdings(bucket.server)
    assert REPLY in call(bucket, "GET", "k", window.token()).headers
    window.stop()
    with ThreadPoolExecutor(8) as pool:
        puts = [pool.submit(call, bucket, "PUT", "new", window.token()) for _ in range(8)]
        wait_until(lambda: len(private(bucket.server, "tmp")) == 8, "all to be under way")
        window.kill()
        assert {put.result().error for put in puts} == {FAILED}
    expect_holdings(bucket.server, before)
    assert bucket.keys() == ["k"]


def test_a_peer_that_saw_no_step_is_not_kept(own_bucket, new_window):
    bucket, window = own_bucket(), new_window(TCP)
    before = holdings(bucket.server)
    assert call(bucket, "GET", "k", window.token(1)).error == (400, "InvalidRequest")
    expect_holdings(bucket.server, before)


@pytest.fixture
def dead_worker(new_window):
    """A peer that has died, and the environment with which the next peer takes over its TCP
    port."""
    same_port = {"UCX_TCP_PORT_RANGE": str(free_port())}
    dead = new_window(TCP, **same_port)
    dead.kill()
    return dead, same_port


def expect_another_worker(bucket, method, window):
    reply = call(bucket, method, "k", window.token())
    assert reply.error == FAILED and "another worker" in reply.text("Message")


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_dead_peers_port_leads_to_another_client(bucket, new_window, dead_worker, method):
    dead, same_port = dead_worker
    heir = new_window(TCP, **same_port)
    dead.fields[2] = heir.fields[2]  # as if the two had their memory at one address
    expect_another_worker(bucket, method, dead)
    assert heir.content() == bytes(SIZE) and bucket.get("k") == DATA
    assert REPLY in call(bucket, "GET", "k", heir.token()).headers
    assert heir.content() == DATA


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_dead_peers_port_leads_back_to_the_gateway(own_bucket, dead_worker, method):
    dead, same_port = dead_worker
    bucket = own_bucket(**same_port)
    expect_another_worker(bucket, method, dead)
    assert call(bucket, "GET", "k").body == DATA


def test_its_workers_keep_off_the_ports_that_mounts_are_given(own_bucket, new_window):
    bucket, window = own_bucket(), new_window(TCP)
    assert REPLY in call(bucket, "GET", "k", window.token()).headers
    holdings(bucket.server)  # wait for the gateway's descriptors to settle
    assert min(set(bucket.server.tcp_ports(TCP_LISTEN)) - {bucket.server.port}) >= 61000


def test_a_thousand_failures_leave_nothing(own_bucket, new_window):
    bucket, dead, freed = own_bucket(), new_window(TCP), new_window()
    before = holdings(bucket.server)
    dead.kill()
    freed.command(b"f")
    requests = [("GET", dead), ("PUT", dead)] * 500 + [("PUT", freed)] * 50
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda each: call(bucket, each[0], "k", each[1].token()), requests)
        assert [reply.error for reply in replies] == [FAILED] * 1000 + [DECLINED] * 50
    expect_holdings(bucket.server, before)
    # A transfer still works, so the failures have leaked none of the few bounce buffers.
    window = new_window(TCP)
    assert REPLY in call(bucket, "GET", "k", window.token()).headers
    assert window.content() == DATA


@on_each_path
@pytest.mark.parametrize("direction", ["get", "put"])
def test_it_outlives_a_killed_mount(own_bucket, mount, transport, direction):
    kill_in_mid_transfer(own_bucket(), mount, direction, rdma="ucx", ucx_transports=transport)


def test_with_a_list_the_http_peer_must_be_in_it(own_bucket, new_window):
    bucket, window = own_bucket("--rdma-allow", "127.0.0.2,::1"), new_window(TCP)
    before = holdings(bucket.server)
    for _ in range(3):
        assert call(bucket, "PUT", "k", window.token()).error == DECLINED
    assert call(bucket, "GET", "k", window.token()).body == DATA
    expect_holdings(bucket.server, before)
    assert bucket.server.log().count("127.0.0.1 is not in --rdma-allow") == 1
    bucket = own_bucket("--rdma-allow", "127.0.0.0/8", "--rdma-allow", "::1")
    assert REPLY in call(bucket, "GET", "k", window.token()).headers
