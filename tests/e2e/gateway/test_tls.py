"""The gateway with --tls-cert and --tls-key."""

import contextlib
import http.client
import os
import socket
import ssl

import pytest

from harness import Gateway, GiB, MiB, run, wait_until, serving
from harness.daemon import PATIENCE
from harness.servers import certify
from support.gateway_process import complaint
from support.raw_s3 import TOO_LARGE, call, directory, head, reply_on, send, trust, was_closed


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(Gateway(tmp_path_factory.mktemp("tls"), tls=True)) as started:
        yield started


@pytest.fixture
def bucket(server, new_bucket):
    return new_bucket(server)


def dial(server):
    """Connect from 127.0.0.2, so that the harness's own connections do not count against the limit
    per address."""
    return socket.create_connection((server.host, server.port), PATIENCE, ("127.0.0.2", 0))


def shake_hands(server, context=None):
    return (context or trust(server)).wrap_socket(dial(server), server_hostname=server.host)


def test_objects_by_https(bucket):
    data = os.urandom(MiB + 1)
    bucket.put("k", data)
    assert bucket.get("k") == data
    assert bucket.get("k", Range="bytes=7-300000") == data[7:300001]
    assert call(bucket, "HEAD", "k").headers["Content-Length"] == str(len(data))
    assert send(bucket.server, "GET", "/-/health", {}).body == b"ok\n"
    assert f"on https://{bucket.server.address}" in bucket.server.log()


def test_tokens_work_through_a_mount(bucket, mount):
    data = os.urandom(MiB)
    bucket.put("old", data)
    mounted = mount(bucket, mem="64M")
    (mounted.path / "new").write_bytes((mounted.path / "old").read_bytes())
    status = mounted.status()
    assert min(status["rdma_get_bytes"], status["rdma_put_bytes"]) >= len(data)
    assert (directory(bucket) / "new").read_bytes() == data


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1 is deprecated")
def test_only_tls_from_1_2_on(server):
    def agreed(version):
        context = trust(server)
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        with shake_hands(server, context) as client:
            return client.version()

    assert agreed(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
    assert agreed(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    with pytest.raises((ssl.SSLError, ConnectionError), match="EOF|reset|ALERT"):
        agreed(ssl.TLSVersion.TLSv1_1)
    with dial(server) as plain, pytest.raises((http.client.BadStatusLine, ConnectionError)):
        plain.sendall(b"GET /-/health HTTP/1.1\r\n\r\n")
        reply_on(plain)


def test_a_long_body_is_refused_while_it_comes(bucket):
    with shake_hands(bucket.server) as client:
        client.sendall(head(bucket, "PUT", "k", {"Content-Length": str(6 * GiB)}) + bytes(8 * MiB))
        assert reply_on(client).error == TOO_LARGE and was_closed(client)


def test_a_reply_ends_when_its_file_is_truncated(bucket):
    (long := directory(bucket) / "long").touch()
    os.truncate(long, GiB)
    with shake_hands(bucket.server) as client:
        client.sendall(head(bucket, "GET", "long"))
        (reply := http.client.HTTPResponse(client)).begin()
        os.truncate(long, 0)
        with pytest.raises((http.client.IncompleteRead, OSError)):
            reply.read()
    assert "cutting off the reply" in bucket.server.log()


def test_handshakes_count_as_connections_and_have_a_deadline(new_gateway):
    server = new_gateway(tls=True, arguments=["--idle-timeout", 2, "--max-connections", 4])

    def trickle():
        with contextlib.suppress(ConnectionError):
            slow.sendall(b"\1")
            return False
        return True

    with dial(server) as silent, dial(server) as slow, dial(server) as third:
        slow.sendall(b"\x16\x03\x01\x3f\xff")  # the head of a record that takes minutes to fill
        assert was_closed(third) and "refusing a connection" in server.log()
        before = server.cpu_seconds()
        wait_until(trickle, "the handshake to be cut off", 30)
        assert was_closed(silent) and server.cpu_seconds() - before < 0.5


def test_bad_files(tmp_path):
    certify(tmp_path)
    run("openssl", "pkey", "-in", tmp_path / "private.key", "-aes128", "-passout", "pass:test",
        "-out", tmp_path / "locked.key")
    (tmp_path / "cut.crt").write_bytes((tmp_path / "public.crt").read_bytes()[:200])
    (tmp_path / "empty").touch()
    for cert, key, cause in [
        ("absent", "private.key", "--tls-cert absent: cannot open it: No such file"),
        ("public.crt", ".", "--tls-key .: cannot read it: Is a directory"),
        ("cut.crt", "private.key", "--tls-cert cut.crt: it holds no valid certificate"),
        ("private.key", "public.crt", "--tls-cert private.key: it holds no valid certificate"),
        ("public.crt", "empty", "--tls-key empty: it holds no valid private key"),
        ("public.crt", "locked.key", "--tls-key locked.key: it has a passphrase"),
        ("public.crt", "ca.key", "--tls-cert public.crt and --tls-key ca.key: they do not match"),
    ]:
        line = complaint(tmp_path, "--tls-cert", f"{tmp_path}/{cert}",
                         "--tls-key", f"{tmp_path}/{key}")
        assert cause in line.replace(f"{tmp_path}/", "")
