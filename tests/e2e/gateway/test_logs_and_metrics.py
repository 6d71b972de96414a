"""The gateway's access log, and its routes for health and metrics."""

import json
import os
import shutil
import socket
import time
from datetime import datetime

import pytest

from harness import ACCESS_KEY, KiB, MiB, wait_until
from harness.daemon import PATIENCE
from harness.service import checked_metrics
from support.gateway_process import expect_sleep
from support.raw_s3 import call, connect, half_sent, send
from support.rdma_peers import FAILED, SHARED_MEMORY, TCP, TOKEN, WITH_TCP, Window

LONG_PATH = "/" + "x" * 3000


def entries(path, count):
    """A line follows its reply, so it may be a moment late."""
    wait_until(lambda: path.exists() and path.read_text().count("\n") >= count, f"{count} lines")
    return [json.loads(line) for line in path.read_text("ascii").splitlines()]


def scrape(server):
    return send(server, "GET", "/-/metrics", {})


def dropped(server):
    return int(scrape(server).body.rpartition(b"access_log_dropped_total ")[2])


def ask_often(server, count):
    with connect(server) as connection:
        for _ in range(count):
            connection.request("DELETE", LONG_PATH, headers={"Authorization": "malformed"})
            (reply := connection.getresponse()).read()
            assert reply.status == 400


@pytest.mark.threads
def test_each_request_is_logged_and_counted(new_gateway, new_bucket, tmp_path, cleanup):
    log = tmp_path / "access.log"
    bucket = new_bucket(server := new_gateway(arguments=["--access-log", log, *WITH_TCP]))
    window = cleanup.enter_context(Window(tmp_path / "window", SHARED_MEMORY, {}))
    dead = cleanup.enter_context(Window(tmp_path / "dead", TCP, {}))
    dead.kill()
    seen = entries(log, 1)

    def logged(*fields):
        seen[:] = entries(log, len(seen) + 1)
        assert [seen[-1][name] for name in (
            "operation", "status", "error", "received", "sent", "transport", "token")] == [*fields]

    call(bucket, "PUT", "hidden", body=bytes(1000))
    logged("PutObject", 200, "", 1000, 0, "http", "")
    call(bucket, "GET", "hidden", {"Range": "bytes=0-9"})
    logged("GetObject", 206, "", 0, 10, "http", "")
    call(bucket, "HEAD", "hidden")
    logged("HeadObject", 200, "", 0, 0, "http", "")
    listing = call(bucket, "GET", "?list-type=2").body
    logged("ListObjectsV2", 200, "", 0, len(listing), "http", "")
    call(bucket, "GET", "hidden", window.token())
    logged("GetObject", 200, "", 0, 1000, "ucx", "moved")
    call(bucket, "PUT", "hidden", window.token(MiB))
    logged("PutObject", 200, "", MiB, 0, "ucx", "moved")
    call(bucket, "GET", "absent", window.token())
    logged("GetObject", 404, "NoSuchKey", 0, 0, "http", "unused")
    call(bucket, "GET", "hidden", {TOKEN: "junk"})
    logged("GetObject", 400, "InvalidRdmaToken", 0, 0, "http", "malformed")
    call(bucket, "GET", "hidden", {"x-amz-rdma-token": "foreign"})
    logged("GetObject", 200, "", 0, MiB, "http", "declined")
    assert call(bucket, "PUT", "hidden", dead.token()).error == FAILED
    logged("PutObject", *FAILED, 0, 0, "ucx", "failed")
    with half_sent(bucket, "hidden", b"data"):
        pass
    logged("PutObject", 0, "ConnectionClosed", 3, 0, "http", "")
    send(server, "GET", f"/{bucket.name}/hidden", {})
    logged("Unknown", 403, "AccessDenied", 0, 0, "http", "")

    last = seen[-1]
    assert [last["peer"], last["method"], last["path"]] == [
        "127.0.0.1", "GET", f"/{bucket.name}/hidden"]
    ended = datetime.strptime(last["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
    assert abs(ended - time.time()) < PATIENCE and 0 < last["seconds"] < PATIENCE
    assert max(window.fields, key=len) not in log.read_text() and ACCESS_KEY not in log.read_text()

    reply = scrape(server)
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert bucket.name.encode() not in reply.body and b"hidden" not in reply.body
    values = checked_metrics(reply.body.decode())
    expected = {
        'requests_total{operation="GetObject",status="200"}': 2,
        'requests_total{operation="PutObject",status="0"}': 1,
        'requests_total{operation="Unknown",status="403"}': 1,
        'request_duration_seconds_count{operation="GetObject"}': 5,
        'object_bytes_total{direction="get",transport="http"}': MiB + 10,
        'object_bytes_total{direction="put",transport="http"}': 1003,
        'object_bytes_total{direction="get",transport="ucx"}': 1000,
        'object_bytes_total{direction="put",transport="ucx"}': MiB,
        'tokens_total{fabric="ucx",outcome="moved"}': 2,
        'tokens_total{fabric="ucx",outcome="failed"}': 1,
        'tokens_total{fabric="other",outcome="declined"}': 1,
        'fabric_peers{fabric="ucx"}': 1,
        "staging_used_bytes": 0,
        "connections_limit": 2048,
        "access_log_dropped_total": 0,
    }
    assert {name: values[f"s3rdma_gateway_{name}"] for name in expected} == expected
    assert values["s3rdma_gateway_connections"] >= 1 and values["s3rdma_gateway_staging_bytes"]


def test_no_request_forges_a_line_or_leaks_a_secret_and_the_log_rotates(new_gateway, tmp_path):
    log = tmp_path / "access.log"
    server = new_gateway(arguments=["--access-log", log, "--log-level", "debug"])
    cases = [
        (b"GET /b/caf%C3%A9%0A?X-Amz-Signature=SECRET", "GET", "/b/caf%C3%A9%0A"),
        (b'G"T /b/"},\\\x1b\xff\xc3\xa9', "G%22T", "/b/%22},%5C%1B%FF%C3%A9"),
        (b"GET http://user:SECRET@127.0.0.1/b", "GET", ""),
        (b"GET /" + b"x" * 20 * KiB, "GET", "/" + "x" * 3199 + " ..."),
    ]
    for count, (line, method, path) in enumerate(cases, 1):
        with socket.create_connection((server.host, server.port), PATIENCE) as client:
            client.sendall(line + b" HTTP/1.1\r\nHost: h\r\nAuthorization: SECRET\r\n"
                           b"x-amz-security-token: SECRET\r\n\r\n")
            entry = entries(log, count)[-1]
        assert (entry["method"], entry["path"]) == (method, path)
    assert "SECRET" not in log.read_text() + server.log()

    old = log.rename(tmp_path / "access.log.1")
    scrape(server)
    assert [entry["operation"] for entry in entries(log, 1)] == ["Metrics"]
    os.truncate(log, 0)
    send(server, "GET", "/-/health", {})
    server.stop()
    assert [entry["operation"] for entry in entries(log, 1)] == ["Health"]
    assert len(entries(old, 0)) == len(cases)


def test_a_full_disk_costs_only_lines(new_gateway, small_disk, tmp_path):
    disk = small_disk(tmp_path / "disk", "16k")
    (disk / "ballast").write_bytes(bytes(8 * KiB))
    server = new_gateway(arguments=["--access-log", disk / "log"])
    ask_often(server, 5)
    wait_until(lambda: dropped(server) >= 3, "lines to be dropped")
    (disk / "ballast").unlink()
    send(server, "GET", "/-/health", {})
    server.stop()
    lines = (disk / "log").read_text().splitlines()
    assert [line.endswith("}") for line in lines].count(False) == 1, "one line is torn, alone"
    assert "Health" in [json.loads(line)["operation"] for line in lines if line.endswith("}")]
    assert "dropping lines of the access log: No space left" in server.log()


def test_a_stalled_or_closed_pipe_costs_only_lines(new_gateway, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")

    def reader():
        return open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb")

    with reader():
        server = new_gateway(arguments=["--access-log", pipe])
    ask_often(server, 1)
    wait_until(lambda: "access log: Broken pipe" in server.log(), "a warning")
    with reader():
        # Over twice the log's backlog, as the thread that writes the log may hold one backlog
        # itself.
        ask_often(server, 800)
        assert dropped(server) > 50
        server.stop()


def test_health_sleep_and_a_log_on_standard_output(new_gateway):
    server = new_gateway(arguments=["--access-log", "-"])
    with connect(server) as connection:
        for method, body in ("GET", b"ignored"), ("HEAD", None):
            connection.request(method, "/-/health?probe", body)
            reply = connection.getresponse()
            assert (reply.status, reply.read()) == (200, b"ok\n" if body else b"")
    assert send(server, "PUT", "/-/health", {}).error == (403, "AccessDenied")
    for name in "health", "metrics":
        assert call(server.make_bucket(name), "GET").text("Name") == name
    expect_sleep(server)

    shutil.rmtree(server.root)
    server.root.mkdir()
    reply = send(server, "GET", "/-/health", {})
    assert (reply.status, reply.body) == (
        503, b"cannot write in the root: No such file or directory\n")
    server.stop()
    assert '"operation":"Health","status":503' in server.log()
