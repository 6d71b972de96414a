"""The limits that docs/reference/gateway.md states, and what happens just past them."""

import contextlib
import http.client
import os
import socket
import time

import pytest

from harness import GiB, KiB, MiB, wait_until
from harness.daemon import PATIENCE
from harness.service import checked_metrics
from support.gateway_process import clients
from support.raw_s3 import (TOO_LARGE, call, directory, head, private, reply_on, send, sign,
                            was_closed)

BAD_HEADERS = 400, "RequestHeaderSectionTooLarge"


@pytest.fixture
def bucket(gateway_bucket):
    """Whatever a test sends, the gateway goes on serving this object, and keeps nothing else."""
    gateway_bucket.put("k", b"data")
    yield gateway_bucket
    assert gateway_bucket.keys() == ["k"] and gateway_bucket.get("k") == b"data"
    assert private(gateway_bucket.server, "tmp") == []


@pytest.fixture
def dial(cleanup):
    """dial(server, data=b"", source=None): a socket on which that much has been sent."""
    def make(server, data=b"", source=None):
        client = cleanup.enter_context(socket.create_connection(
            (server.host, server.port), PATIENCE, source and (source, 0)))
        client.sendall(data)
        return client
    return make


def metric(reply, name):
    return checked_metrics(reply.body.decode())[f"s3rdma_gateway_{name}"]


def test_the_target(bucket):
    room = 16 * KiB - len(f"/{bucket.name}/k?x-id=")
    assert call(bucket, "GET", "k?x-id=" + "x" * room).body == b"data"
    reply = call(bucket, "GET", "k?x-id=" + "x" * (room + 1))
    assert reply.error == (400, "InvalidURI") and "16 KiB" in reply.text("Message")


def test_the_headers(bucket):
    target = f"/{bucket.name}/k"
    signed = sign(bucket.server, "GET", target) | {"Accept-Encoding": "identity"}

    def get(more):
        return send(bucket.server, "GET", target, signed | more)

    count = 512 - len(signed)
    assert get({f"h{number}": "" for number in range(count)}).body == b"data"
    assert get({f"h{number}": "" for number in range(count + 1)}).error == BAD_HEADERS
    room = 64 * KiB - sum(len(name + value) for name, value in signed.items()) - len("h")
    assert get({"h": "x" * room}).body == b"data"
    assert get({"h": "x" * (room + 1)}).error == BAD_HEADERS


@pytest.mark.parametrize("start, filler, status", [
    (b"GET /", b"x", 414), (b"GET / HTTP/1.1\r\nh: ", b"x", 431),
    (b"GET / HTTP/1.1\r\n", b"h: x\r\n", 431)], ids=["line", "header", "headers"])
def test_a_head_without_end(bucket, dial, start, filler, status):
    """The refusal is libmicrohttpd's, which may reset the connection before it has been read."""
    client = dial(bucket.server, start)
    with contextlib.suppress(ConnectionError):
        client.sendall(filler * (256 * KiB // len(filler)))
        assert reply_on(client).status == status
    assert was_closed(client)


def test_xml(bucket):
    def delete(inner="", prolog="", keys=1, size=0):
        objects = "<Object><Key>absent</Key></Object>" * keys
        body = f"{prolog}<Delete>{objects}{inner}</Delete>".ljust(size)
        return call(bucket, "POST", "?delete", body=body)

    assert delete("<a>" * 15 + "</a>" * 15, keys=1000, size=4 * MiB).status == 200
    assert delete(size=4 * MiB + 1).error == TOO_LARGE
    assert "nested over 16 deep" in delete("<a>" * 16 + "</a>" * 16).text("Message")
    assert delete(keys=1001).error == (400, "MalformedXML")
    assert delete("&e;", '<!DOCTYPE Delete [<!ENTITY e "x">]>').error == (400, "MalformedXML")


@pytest.mark.parametrize("method, rest, size, error", [
    ("PUT", "k", 5 * GiB + 1, TOO_LARGE),
    ("PUT", "k?uploadId=0&partNumber=1", 5 * GiB + 1, TOO_LARGE),
    ("POST", "?delete", 4 * MiB + 1, TOO_LARGE),
    ("PUT", "k?uploadId=0&partNumber=10001", GiB, (400, "InvalidArgument")),
    ("PUT", "k?uploadId=0&partNumber=10000", 5 * GiB, (404, "NoSuchUpload"))])
def test_a_long_body_is_refused_before_it_is_sent(bucket, dial, method, rest, size, error):
    client = dial(bucket.server, head(bucket, method, rest, {"Content-Length": str(size)}))
    assert reply_on(client).error == error and was_closed(client)


def test_a_body_of_unknown_length_is_refused_before_its_end(bucket, dial):
    client = dial(bucket.server, head(bucket, "POST", "?delete", {"Transfer-Encoding": "chunked"}))
    client.sendall(b"%x\r\n" % GiB + bytes(8 * MiB))
    assert reply_on(client).error == TOO_LARGE


def test_a_copy_of_over_5_gib(bucket):
    (huge := directory(bucket) / "huge").touch()
    os.truncate(huge, 5 * GiB + 1)
    reply = call(bucket, "PUT", "k", {"x-amz-copy-source": f"{bucket.name}/huge"})
    assert reply.error == (400, "InvalidRequest") and "5 GiB" in reply.text("Message")
    huge.unlink()


def test_connections_in_all_and_from_one_address(new_gateway, new_bucket, dial):
    bucket = new_bucket(new_gateway(arguments=["--max-connections", 4]))
    bucket.s3.close()

    def served(source):
        with contextlib.suppress(ConnectionError):
            client = dial(bucket.server, head(bucket, "GET", "?location"), source)
            assert reply_on(client).status == 200
            held.append(client)
            return True
        return False

    held = []
    wait_until(lambda: served("127.0.0.2") and len(held) == 2, "the fixtures' connections to go")
    assert not served("127.0.0.2")
    wait_until(lambda: served("127.0.0.3") and len(held) == 4, "another address to be served")
    assert not served("127.0.0.4")
    assert "refusing a connection from 127.0.0." in bucket.server.log()
    for client in held:
        client.sendall(head(bucket, "GET", "?location"))
        assert reply_on(client).status == 200
        client.close()
    wait_until(lambda: served("127.0.0.2"), "the room to be given back")
    held[-1].sendall(b"GET /-/metrics HTTP/1.1\r\nHost: h\r\n\r\n")
    assert metric(reply_on(held[-1]), "connections_refused_total") >= 2


def test_slow_clients_are_cut_off_and_a_steady_one_is_not(new_gateway, new_bucket, dial):
    bucket = new_bucket(new_gateway(arguments=["--idle-timeout", 2, "--request-timeout", 2]))
    server, step = bucket.server, bytes(64 * KiB)
    (directory(bucket) / "long").touch()
    os.truncate(directory(bucket) / "long", 64 * MiB)
    chunked = {"Transfer-Encoding": "chunked", "x-amz-decoded-content-length": "0",
               "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER"}
    trickles = {
        dial(server, b"GET /"): b"x",
        dial(server, b"GET / HTTP/1.1\r\n"): b"h: x\r\n",
        dial(server, head(bucket, "PUT", "slow", {"Content-Length": str(MiB)})): b"x",
        dial(server, head(bucket, "PUT", "refused", {"Content-Length": str(6 * GiB)})): step,
        dial(server, head(bucket, "PUT", "framing", chunked) + b"3\r\n0\r\n\r\n"): b"1\r\n\n\r\n",
    }
    unused, used = dial(server), dial(server, head(bucket, "GET", "?location"))
    assert reply_on(used).status == 200
    deaf = dial(server, head(bucket, "GET", "long"))
    steps = 200
    steady = dial(server, head(bucket, "PUT", "steady", {"Content-Length": str(steps * len(step))}))
    while trickles and steps:
        steady.sendall(step)
        steps -= 1
        for client, piece in list(trickles.items()):
            try:
                client.sendall(piece)
            except ConnectionError:
                del trickles[client]
        assert call(bucket, "HEAD", "long").status == 200
        time.sleep(0.1)
    steady.sendall(step * steps)
    assert not trickles and reply_on(steady).status == 200
    assert was_closed(unused) and was_closed(used)
    wait_until(lambda: not clients(server), "the reply that is not read to be given up")
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        reply_on(deaf)
    assert bucket.keys() == ["long", "steady"] and private(server, "tmp") == []
    assert "took over 2 s to send its headers" in server.log()
    assert "took over 2 s to send 64 KiB of its body" in server.log()
    assert metric(send(server, "GET", "/-/metrics", {}), "connections_cut_off_total") >= 3
