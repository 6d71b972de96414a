"""Starting and stopping the gateway."""

import os
import signal

import pytest

from harness import program, run, wait_until
from test_gateway_client import directory, half_sent, private


def attempt(*arguments, **env):
    return run(program("s3rdma-gateway"), *arguments, env=env, check=False)


def test_help_and_version():
    assert "--listen ADDRESS:PORT" in run(program("s3rdma-gateway"), "--help").stdout
    assert run(program("s3rdma-gateway"), "--version").stdout.startswith("s3rdma-gateway 0.")


@pytest.mark.parametrize("arguments, cause", [
    ("", "--listen is required"),
    ("--listen", "--listen needs a value"),
    ("--bogus", "unknown option --bogus"),
    ("--listen 127.0.0.1:0 extra", "unexpected argument extra"),
    ("--listen 127.0.0.1", "must end in :PORT"),
    ("--listen 127.0.0.1:65536", "must end in :PORT"),
    ("--listen localhost:0", "must be numeric"),
    ("--listen ::1:0", "IPv6 in brackets"),
    ("--listen 127.0.0.1:0 --rdma-allow 127.0.0.0/33", "must be a list of ADDRESS[/BITS]"),
    ("--listen 127.0.0.1:0 --rdma-allow=", "must be a list of ADDRESS[/BITS]"),
    ("--listen 127.0.0.1:0 --max-connections 1", "--max-connections 1: it must be a number from 2"),
    ("--listen 127.0.0.1:0 --idle-timeout 0", "--idle-timeout 0: it must be a number from 1"),
    ("--listen 127.0.0.1:0 --request-timeout 5s", "--request-timeout 5s: it must be a number"),
])
def test_bad_arguments(tmp_path, arguments, cause):
    result = attempt("--root", tmp_path, *arguments.split())
    assert result.returncode == 2 and cause in result.stderr


def test_bad_surroundings(gateway, tmp_path):
    def complaint(root, listen="127.0.0.1:0", **env):
        result = attempt("--listen", listen, "--root", root, **env)
        assert result.returncode
        return result.stderr

    assert "AWS_SECRET_ACCESS_KEY is not set" in complaint(tmp_path, AWS_SECRET_ACCESS_KEY="")
    assert "No such file or directory" in complaint(tmp_path / "absent")
    assert "another gateway is serving it" in complaint(gateway.root)
    assert "Address already in use" in complaint(tmp_path, gateway.address)
    (tmp_path / ".s3rdma/v2").mkdir()
    assert "has format v2" in complaint(tmp_path)


def test_ipv6(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway(host="::1"))
    bucket.put("k", b"data")
    assert bucket.get("k") == b"data"


def test_sigterm_refuses_new_work_and_finishes_the_old(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway())
    with half_sent(bucket, "k", b"data") as connection:
        os.kill(bucket.server.pid, signal.SIGTERM)
        wait_until(lambda: not bucket.server.ready(), "the gateway to stop listening")
        connection.send(b"a")
        assert connection.getresponse().status == 200
        bucket.server.expect_exit()
    assert (directory(bucket) / "k").read_bytes() == b"data"


def test_sighup_stops_it_too(new_gateway):
    server = new_gateway()
    os.kill(server.pid, signal.SIGHUP)
    server.expect_exit()


def test_a_damaged_upload_hides_no_other(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway())
    bucket.s3.create_multipart_upload(Bucket=bucket.name, Key="damaged")
    (private(bucket.server, "uploads")[0] / "upload").write_text("junk")
    bucket.s3.create_multipart_upload(Bucket=bucket.name, Key="sound")
    assert [upload["Key"] for upload in bucket.uploads()] == ["sound"]


def test_a_restart_clears_what_a_crash_left(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway())
    bucket.put("k", b"old")
    bucket.s3.create_multipart_upload(Bucket=bucket.name, Key="k")
    with half_sent(bucket, "k", b"newer"):
        bucket.server.kill()
    (private(bucket.server, "uploads")[0] / "upload").rename(
        private(bucket.server, "uploads")[0] / "00001")  # as when a removal is cut short
    bucket.server.start()
    assert private(bucket.server, "tmp") == private(bucket.server, "uploads") == []
    assert bucket.get("k") == b"old"
