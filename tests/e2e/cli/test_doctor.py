"""s3rdmafs doctor: what it says, its exit status, and that it leaves nothing behind."""

import dataclasses
import email.utils
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import SECRET_KEY, Bucket, MiB, faults, free_port, personalities, program, run
from harness.faults import edit_reply
from harness.nic import Port
from harness.proxy import Response
from harness.uring import WITHOUT_URING
from support.mounts import blocks_in, conditional, noise

LINE = re.compile(r"(ok  |warn|FAIL|skip)  (\S.{15}) (\S.*)| {23}-> (\S.*)")
FENCED = 64 << 10  # the size of the transfers before and after the fence
WRITES = ("put", "create", "part", "complete")


class Findings:
    """findings["topic"] is the grade, a colon, and the text with its advice."""

    def __init__(self, result):
        *lines, blank, self.verdict = result.stdout.splitlines()
        self.status, self.output, self.lines = result.returncode, result.stdout + result.stderr, []
        print(self.output)
        assert not blank and SECRET_KEY not in self.output
        for line in lines:
            grade, topic, text, advice = LINE.fullmatch(line).groups()
            if advice:
                self.lines[-1][1] += f" -> {advice}"
            else:
                self.lines.append([topic.strip(), f"{grade.strip()}: {text}"])
        assert self.status == bool(self.graded("FAIL")) == ("would not work" in self.verdict)

    def __getitem__(self, wanted):
        return "\n".join(text for topic, text in self.lines if topic == wanted)

    def graded(self, grade):
        return [topic for topic, text in self.lines if text.startswith(grade)]


def command(bucket, prefix="", **options):
    options = {"endpoint": bucket.server.endpoint, "mem": "32M", "part_size": "5M", **options}
    words = [name if value is True else f"{name}={value}" for name, value in options.items()]
    return [program("s3rdmafs"), "doctor", f"s3://{bucket.name}/{prefix}", "-o", ",".join(words)]


def doctor(bucket, env=None, **options):
    keys = bucket.keys()
    findings = Findings(run(*command(bucket, **options), env=env, check=False, timeout=150))
    assert (bucket.keys(), bucket.uploads()) == (keys, [])
    return findings


@pytest.fixture
def front(gateway, proxy):
    return proxy(gateway)


@pytest.fixture
def on_dc(gateway_bucket, new_nic, vendor):
    def examine(personality, nic=None, **options):
        nic = nic or new_nic()
        server = vendor(personality, nic)
        return doctor(gateway_bucket, env=nic.env, endpoint=server.endpoint, **options), server
    return examine


@pytest.mark.smoke
def test_all_is_well_on_the_gateway(gateway_bucket, tmp_path):
    found = doctor(gateway_bucket, prefix="a/b", rdma="ucx", env={"TMPDIR": str(tmp_path)})
    assert found.verdict == "A mount would work, by ucx."
    assert set(found.graded("skip")) <= {"RDMA ports"}
    assert found["round trip"] == ("ok: wrote 15.1 MiB (15.1 MiB by token), "
                                   "read and compared 15.1 MiB (15.1 MiB by token)")
    assert not os.listdir(tmp_path)


def test_a_cache_dir_is_tried_and_nothing_in_it_is_evicted(gateway_bucket, mount, cache_dir):
    gateway_bucket.put("f", noise(20 * MiB))
    mounted = mount(gateway_bucket, cache_dir=cache_dir)
    run(mounted.program, "warm", mounted.path)
    found = doctor(gateway_bucket, cache_dir=cache_dir, cache_size="16M", io_uring="off")
    assert re.match(f"ok: {cache_dir} holds 20\\.. MiB, has .* free", found["disk"])
    assert found["io_uring"] == "ok: plain reads and writes, as io_uring=off"
    assert len(blocks_in(cache_dir)) == 20


def test_passthrough_needs_privileges(gateway_bucket, cache_dir):
    words = command(gateway_bucket, ro=True, ttl="inf", cache_dir=cache_dir, rdma="off")
    assert Findings(run(*words))["passthrough"].startswith("ok: allowed")
    found = Findings(run("setpriv", "--bounding-set=-sys_admin", *words, check=False))
    assert found["passthrough"].startswith("warn: not available: it needs CAP_SYS_ADMIN")


def test_a_bad_cache_dir_fails_alone(gateway_bucket, tmp_path):
    (tmp_path / "file").touch()
    found = doctor(gateway_bucket, rdma="ucx", cache_dir=tmp_path / "file" / "cache")
    assert found.graded("FAIL") == ["disk"] and "Not a directory" in found["disk"]
    assert found["round trip"].startswith("ok")


def test_a_small_disk_and_a_blocked_io_uring_are_warnings(gateway_bucket, small_disk, tmp_path):
    disk = small_disk(tmp_path / "disk", "20M")
    found = Findings(run(*WITHOUT_URING, *command(gateway_bucket, cache_dir=disk, cache_size="1G")))
    assert found.graded("warn")[:2] == ["io_uring", "disk"]
    assert "Operation not permitted" in found["io_uring"]


def test_http_alone_is_a_warning_and_no_version_is_left(minio_bucket):
    s3, name = minio_bucket.s3, minio_bucket.name
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    found = doctor(minio_bucket)
    assert found.verdict.startswith("A mount would work, by http (")
    assert found["transport"].startswith("warn") and found["conditions"].startswith("ok")
    assert found["round trip"].count("(0 B by token)") == 2
    assert not {"Versions", "DeleteMarkers"} & s3.list_object_versions(Bucket=name).keys()


def test_it_says_what_to_do_with_a_nic_that_carries_nothing(minio_bucket, new_nic):
    found = doctor(minio_bucket, env=new_nic().env, rdma="dc")
    for advice in "dc needs a ConnectX", "rc needs an IP address", "give ucx_transports=ib":
        assert advice in found["transport"]


def test_a_named_fabric_that_cannot_be_had_fails(minio_bucket):
    found = doctor(minio_bucket, rdma="ucx")
    assert found.graded("FAIL") == ["transport"] and "ignored the token" in found["transport"]
    assert found["round trip"] == "skip: the transport check failed"
    assert found["write"].startswith("ok")


@pytest.mark.parametrize("env, topic, cause", [
    ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "list", "check AWS_SECRET_ACCESS_KEY"),
    ({"AWS_ACCESS_KEY_ID": None}, "credentials", "set AWS_ACCESS_KEY_ID"),
])
def test_bad_keys_stop_only_what_needs_them(gateway_bucket, env, topic, cause):
    found = doctor(gateway_bucket, env=env)
    assert found.graded("FAIL") == [topic] and cause in found[topic]
    assert {"FUSE", "endpoint", "clock"} <= set(found.graded("ok"))
    assert found["fence"] == f"skip: the {topic} check failed"


def test_a_dead_endpoint(gateway_bucket):
    found = doctor(gateway_bucket, endpoint=f"http://127.0.0.1:{free_port()}")
    assert found.graded("FAIL") == ["endpoint"]
    assert found["list"] == found["clock"] == "skip: the endpoint check failed"


def test_a_password_in_the_endpoint_is_not_repeated(gateway_bucket, gateway):
    found = doctor(gateway_bucket, endpoint=f"http://me:hunter2@{gateway.address}")
    assert found.graded("FAIL") == ["endpoint"] and "hunter2" not in found.output


def test_a_pool_larger_than_the_host(gateway_bucket):
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert doctor(gateway_bucket, rdma="off", mem=ram + MiB).graded("FAIL") == ["memory"]


def test_a_missing_bucket(gateway):
    found = Findings(run(*command(Bucket(gateway, "absent")), check=False))
    assert found.graded("FAIL") == ["list"] and "NoSuchBucket" in found["list"]


@pytest.mark.parametrize("refuses, grade", [(True, "FAIL"), (False, "warn")])
def test_a_skewed_clock_fails_only_if_the_store_minds(gateway_bucket, front, refuses, grade):
    if refuses:
        front.inject(faults.error(403, "RequestTimeTooSkewed"), "list")
    front.inject(edit_reply(lambda response: response.headers.update(
        date=email.utils.formatdate(time.time() + 3600, usegmt=True))))
    found = doctor(gateway_bucket, endpoint=front.endpoint, rdma="off", ro=True)
    assert found["clock"].startswith(f"{grade}: 60 min behind") and found.status == refuses


def test_a_store_that_ignores_conditions_is_a_warning(gateway_bucket, front):
    front.inject(faults.ignore_conditions, "put", trials=True,
                 when=lambda request: "if-match" in request.headers)
    found = doctor(gateway_bucket, endpoint=front.endpoint, rdma="ucx")
    assert "\nwarn: the store ignores If-Match on put -> " in found["conditions"]
    assert found.status == 0


@pytest.mark.parametrize("op", ["put", "complete"])
def test_a_store_that_refuses_a_true_condition_is_a_warning(gateway_bucket, front, op):
    front.inject(faults.error(412, "PreconditionFailed"), op, when=conditional, trials=True)
    found = doctor(gateway_bucket, endpoint=front.endpoint, rdma="ucx")
    assert f"\nwarn: the store refuses If-None-Match on {op}" in found["conditions"]
    assert found.status == 0


def test_a_store_that_cannot_complete_an_upload_fails(gateway_bucket, front):
    front.inject(faults.error(400, "InvalidRequest"), "complete", when=conditional, trials=True)
    found = doctor(gateway_bucket, endpoint=front.endpoint, rdma="ucx")
    assert found.graded("FAIL") == ["conditions"]


@pytest.mark.parametrize("ro", [True, False], ids=["option", "keys"])
def test_read_only_writes_nothing(gateway_bucket, front, ro):
    gateway_bucket.put("small", b"x")
    gateway_bucket.put("large", noise(6 * MiB))
    front.inject(faults.error(403, "AccessDenied"), *WRITES, "delete", "abort")
    flag = {"ro" if ro else "rw": True}
    found = doctor(gateway_bucket, endpoint=front.endpoint, rdma="ucx", **flag)
    assert found.verdict.startswith("A mount would work for reading, by ucx")
    assert found["write"].startswith("skip" if ro else "warn")
    assert found["round trip"] == "ok: read and compared 6.0 MiB (6.0 MiB by token)"
    assert found["fence"].startswith("ok")
    assert not front.seen(*WRITES) and not (ro and front.seen("delete", "abort"))


def test_changed_bytes_fail_the_round_trip(gateway_bucket, front):
    front.inject(edit_reply(lambda response: setattr(response, "body", response.body[::-1])),
                 "get", when=lambda request: "range" in request.headers)
    found = doctor(gateway_bucket, endpoint=front.endpoint, rdma="off")
    assert found.graded("FAIL") == ["round trip"] and "came back changed" in found["round trip"]


@pytest.mark.parametrize("message, shown", [("a\nok\x9b2J", r"403: a\x0aok\xc2\x9b2J ->"),
                                            ("bad the-session-token", "403 ->")])
def test_the_store_can_neither_drive_the_terminal_nor_show_a_token(gateway_bucket, front, message,
                                                                   shown):
    body = f"<Error><Message>{message}</Message></Error>".encode()
    front.inject(lambda exchange: exchange.reply(Response(403, {}, body)), "list")
    found = doctor(gateway_bucket, endpoint=front.endpoint,
                   env={"AWS_SESSION_TOKEN": "the-session-token"})
    assert shown in found["list"] and "the-session-token" not in found.output


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_no_litter(gateway_bucket, front, number):
    reached, signalled = threading.Event(), threading.Event()

    def hold(exchange):
        reached.set()
        signalled.wait(60)
        exchange.relay()

    front.inject(hold, "part", times=1)
    with subprocess.Popen(command(gateway_bucket, endpoint=front.endpoint, rdma="off")) as child:
        assert reached.wait(60)
        child.send_signal(number)
        signalled.set()
    assert child.returncode == -number
    assert gateway_bucket.keys() == gateway_bucket.uploads() == []


@pytest.mark.parametrize("words", [[], ["/mnt"], ["s3://b", "/mnt"], ["s3://b", "-o", "rdma=x"]])
def test_bad_usage_is_status_2(gateway, words):
    result = run(program("s3rdmafs"), "doctor", *words, f"-oendpoint={gateway.endpoint}",
                 check=False)
    assert (result.returncode, result.stdout) == (2, "") and "error" in result.stderr


def test_dc_is_verified_through_a_fence(on_dc, new_nic):
    nic = new_nic(Port(), Port("mlx5_1", active=False))
    found, server = on_dc(personalities.Versitygw(), nic, rdma="dc")
    assert found.verdict.startswith("A mount would work, by dc")
    assert re.match(r"ok: mlx5_0 .*GID 3 \(127.0.0.1\).*\nwarn: mlx5_1", found["RDMA ports"])
    assert found["dc upload_part"].startswith("warn")
    assert found["round trip"].startswith("ok: wrote 15.1 MiB (5.0 MiB by token)")
    before, put, get = (token.address for _, token in server.moved[-3:])
    assert abs(put - get) < 32 * MiB < abs(put - before)


def test_a_server_that_keeps_the_old_address_fails_the_fence(on_dc, new_nic):
    nic, addresses = new_nic(), []
    read = nic.read

    def read_with_stale_address(token, *rest):
        if token.size == FENCED:
            addresses.append(token.address)
            token = dataclasses.replace(token, address=addresses[0])
        return read(token, *rest)

    nic.read = read_with_stale_address
    found, _ = on_dc(personalities.Standard(), nic, rdma="dc")
    assert found.graded("FAIL") == ["fence"] and "after the fence" in found["fence"]


@pytest.mark.parametrize("rdma, grade", [("dc", "FAIL"), ("auto", "warn")])
def test_tokens_that_pass_only_the_probe(on_dc, rdma, grade):
    personality = personalities.Standard()
    personality.limit = 4096
    found, _ = on_dc(personality, rdma=rdma)
    assert found["round trip"].startswith(grade) and found.status == (rdma == "dc")


@pytest.mark.parametrize("memlock, rdma, memory, verdict", [
    (16 * MiB, "dc", "warn: dc registered 16.0 MiB of the pool's 32.0 MiB", "by dc"),
    (MiB, "auto", "warn: dc registered 0 B", "by http"),
    (MiB, "dc", "FAIL: cannot use rdma=dc", "would not work"),
])
def test_the_pool_is_really_registered(on_dc, new_nic, memlock, rdma, memory, verdict):
    found, _ = on_dc(personalities.Standard(), new_nic(memlock=memlock), rdma=rdma)
    assert found["memory"].startswith(memory) and verdict in found.verdict


@pytest.mark.guest
@pytest.mark.full
def test_rc_on_real_verbs(new_gateway, new_bucket):
    found = doctor(new_bucket(new_gateway(host="192.0.2.1")), mem="64M")
    assert found.verdict == "A mount would work, by rc."
    assert re.match(r"ok: rxe0 port 1: .*\(192.0.2.1\), no DC", found["RDMA ports"])
    assert found["ucx"] == "skip: not needed"
    assert found["round trip"].count("15.1 MiB (15.1 MiB by token)") == 2
    assert "new key" in found["fence"]


@pytest.mark.guest
def test_what_keeps_a_user_from_fuse(gateway_bucket, cleanup):
    """In the guest, where the device and its settings are ours to change."""
    device, settings, copy = Path("/dev/fuse"), Path("/etc/fuse.conf"), Path("/run/s3rdmafs")
    cleanup.callback(device.chmod, device.stat().st_mode)
    cleanup.callback(settings.write_text, settings.read_text())
    cleanup.callback(os.unlink, shutil.copy(program("s3rdmafs"), copy))

    def fuse():
        words = command(gateway_bucket, rdma="off", ro=True, allow_other=True)[1:]
        return Findings(run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", copy,
                            *words, check=False))["FUSE"]

    device.chmod(0o600)
    assert fuse().startswith("FAIL: cannot open /dev/fuse: Permission denied")
    device.chmod(0o666)
    settings.write_text("#user_allow_other\n")
    assert fuse().startswith("FAIL: only root may use allow_other")
    settings.write_text("user_allow_other\n")
    assert fuse().startswith("ok")


def test_what_ceph_cannot_promise_is_said(ceph_bucket, mount):
    found, mounted = doctor(ceph_bucket, rdma="off"), mount(ceph_bucket)
    assert found.status == 0 and found.graded("warn") == ["write", "conditions"]
    for size in 1, 9 * MiB:
        (mounted.path / f"f{size}").write_bytes(bytes(size))
    for output in found.output, run(mounted.program, "status", mounted.path).stdout:
        assert "the store ignores checksums" in output
        assert "the store ignores If-None-Match on complete_upload" in output
