"""Starting and stopping the gateway."""

import os
import re
import signal
from string import Template

import pytest

from harness import REPO, program, run, wait_until
from harness.service import Notifications
from support.gateway_process import attempt, complaint
from support.raw_s3 import call, connect, directory, half_sent, private


def test_help_and_version():
    flags = re.findall(r'{ "([a-z-]+)", \w+_argument',
                       (REPO / "gateway/arguments.c").read_text())
    text = run(program("s3rdma-gateway"), "--help").stdout
    assert flags and set(flags) == set(re.findall(r"^  --(\S+)", text, re.MULTILINE))
    assert run(program("s3rdma-gateway"), "--version").stdout.startswith("s3rdma-gateway 0.")


@pytest.mark.parametrize("arguments, cause", [
    ("", "--listen is required"),
    ("--listen", "--listen needs a value"),
    ("--bogus=secret", "unknown option --bogus (see --help)"),
    ("--acess_log=-", "unknown option --acess_log; did you mean --access-log?"),
    ("-listen 127.0.0.1:0", "unknown option -listen; did you mean --listen?"),
    ("--busy-poll=yes", "--busy-poll takes no value"),
    ("--log-level loud", "--log-level loud: it must be error, warning, info or debug"),
    ("--listen 127.0.0.1:0 --tls-cert file", "--tls-cert and --tls-key go together"),
    ("--listen 127.0.0.1:0 extra", "unexpected argument extra"),
    ("--listen 127.0.0.1", "must end in :PORT"),
    ("--listen 127.0.0.1:65536", "must end in :PORT"),
    ("--listen localhost:0", "must be numeric"),
    ("--listen ::1:0", "IPv6 in brackets"),
    ("--listen 127.0.0.1:0 --rdma-allow 127.0.0.0/33", "must be a list of ADDRESS[/BITS]"),
    ("--listen 127.0.0.1:0 --rdma-allow=", "must be a list of ADDRESS[/BITS]"),
    ("--listen 127.0.0.1:0 --ucx-transports ^posix", "it must name UCX's transports"),
    ("--listen 127.0.0.1:0 --max-connections 1", "--max-connections 1: it must be a number from 2"),
    ("--listen 127.0.0.1:0 --idle-timeout 0", "--idle-timeout 0: it must be a number from 1"),
    ("--listen 127.0.0.1:0 --request-timeout 5s", "--request-timeout 5s: it must be a number"),
])
def test_bad_arguments(tmp_path, arguments, cause):
    result = attempt("--root", tmp_path, *arguments.split())
    assert result.returncode == 2 and cause in result.stderr


def test_bad_surroundings(gateway, tmp_path):
    assert "AWS_SECRET_ACCESS_KEY is not set; make up a key pair" in complaint(
        tmp_path, AWS_SECRET_ACCESS_KEY="")
    assert "No such file or directory; name a directory" in complaint(tmp_path / "absent")
    assert "another gateway is serving it; stop that one" in complaint(gateway.root)
    assert "Address already in use; stop the program" in complaint(tmp_path, listen=gateway.address)
    assert "absent/log: No such file or directory; name a file" in complaint(
        tmp_path, "--access-log", tmp_path / "absent/log")
    (tmp_path / ".s3rdma/v2").mkdir()
    assert "has format v2" in complaint(tmp_path)


def test_the_unit_does_not_restart_it_for_want_of_keys():
    def settings(name):
        text = (REPO / "contrib/packaging/systemd" / name).read_text()
        return dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))

    unit, sample = settings("s3rdma-gateway.service"), settings("gateway.conf")
    defaults = dict(word.split("=") for word in unit["Environment"].split())
    _, *arguments = Template(unit["ExecStart"]).substitute(defaults, OPTIONS="").split()
    result = attempt(*arguments, **sample)
    assert result.returncode == int(unit["RestartPreventExitStatus"])
    assert "AWS_ACCESS_KEY_ID is not set" in result.stderr
    assert unit["EnvironmentFile"] in result.stderr
    assert (unit["Type"], unit["LimitMEMLOCK"]) == ("notify", "infinity")


def test_ipv6(new_gateway, new_bucket):
    bucket = new_bucket(new_gateway(host="::1"))
    bucket.put("k", b"data")
    assert bucket.get("k") == b"data"


def test_sigterm_refuses_new_work_and_finishes_the_old(new_gateway, new_bucket, cleanup):
    manager = cleanup.enter_context(Notifications())
    bucket = new_bucket(new_gateway(env=manager.env))
    manager.wait_for("READY=1")

    def health():
        monitor.request("GET", "/-/health")
        return (reply := monitor.getresponse()).status, reply.read()

    with half_sent(bucket, "k", b"data") as connection, connect(bucket.server) as monitor:
        assert health() == (200, b"ok\n")
        os.kill(bucket.server.pid, signal.SIGTERM)
        manager.wait_for("STOPPING=1")
        assert manager.states == ["READY=1", "STOPPING=1"]
        wait_until(lambda: not bucket.server.ready(), "the gateway to stop listening")
        assert health() == (503, b"the gateway is stopping\n")
        connection.send(b"a")
        assert connection.getresponse().status == 200
        bucket.server.expect_exit()
    assert (directory(bucket) / "k").read_bytes() == b"data"


@pytest.mark.parametrize("level, lines", [("error", []), ("debug", ["serving", "404 NoSuchKey"])])
def test_log_level(new_gateway, new_bucket, level, lines):
    bucket = new_bucket(new_gateway(arguments=["--log-level", level]))
    assert call(bucket, "GET", "absent").status == 404
    bucket.server.stop()
    assert set(re.findall("serving|404 NoSuchKey", bucket.server.log())) == set(lines)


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
