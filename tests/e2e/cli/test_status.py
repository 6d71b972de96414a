"""`s3rdmafs status`, for people, for scripts and for Prometheus."""

import errno
import json
import os
import pty
import re
import subprocess
import threading
import time

import pytest

from harness import KiB, MiB, REPO, faults, program, run, wait_until
from harness.service import checked_metrics
from support.mounts import Gate, fails_with, noise, on_key


def status(mounted, *flags):
    return run(program("s3rdmafs"), "status", *flags, mounted.path).stdout


def rows(mounted):
    return {line[:11].strip(): line[11:] for line in status(mounted).splitlines()}


def await_calls(mounted, name, count):
    """A call is counted just after its reply. Gives all the calls."""
    def calls():
        return json.loads(status(mounted, "--json"))["calls"]
    wait_until(lambda: calls().get(name, {}).get("count") == count, f"{count} of {name}")
    return calls()


def test_status_for_people(gateway_bucket, mount):
    mounted = mount(gateway_bucket, mem="64M")
    (mounted.path / "f").write_bytes(noise(3 << 19))
    assert rows(mounted).items() >= {
        "transport": "ucx", "written": "1.5 MiB by RDMA, 0 B by HTTP", "unsaved": "0 B",
        "memory": "2.0 MiB of 64.0 MiB", "cache hits": "nothing has been read",
        "last error": "none"}.items()


def test_hits_are_reads_that_found_their_bytes_in_memory(gateway_bucket, mount):
    gateway_bucket.put("cold", noise(MiB // 16))
    mounted = mount(gateway_bucket, attrs="off")
    (mounted.path / "warm").write_bytes(noise(3 * MiB // 16))
    for name in ("cold", "warm"):
        (mounted.path / name).read_bytes()
    assert rows(mounted)["cache hits"] == "75% of 256.0 KiB cached or read ahead, and 0 B from disk"


def test_calls_are_counted_and_timed_until_their_replies(gateway_bucket, mount, proxy):
    gateway_bucket.put("f", noise(5000))
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", attrs="off", ttl="inf")
    front.inject(faults.delay(0.11), "get", when=on_key("f"))
    with fails_with(errno.EPERM):
        os.mkfifo(mounted.path / "fifo")
    with fails_with(errno.EOPNOTSUPP):
        os.getxattr(mounted.path / "f", "user.absent")
    with open(mounted.path / "f", "r+b") as file:  # otherwise it is the open that fetches
        file.read()
    calls = await_calls(mounted, "read", 1)
    assert {name: (calls[name]["count"], calls[name]["errors"])
            for name in ("lookup", "mknod", "open", "read")} == {
        "lookup": (2, 1), "mknod": (1, 1), "open": (1, 0), "read": (1, 0)}
    assert calls["getxattr"]["errors"] >= 1 and "write" not in calls
    assert calls["read"]["microseconds"] >= 110_000 and sum(calls["read"]["counts"][9:]) == 1
    assert re.search(r"^ +read +1 +0 +[\d.]+ m?s ", status(mounted), re.M)


@pytest.mark.parametrize("option, field, text, metric", [
    ("100ms", 0.1, "0.1 s", "0.1"), ("inf", "inf", "inf", "+Inf")])
def test_the_ttl_in_force(gateway_bucket, mount, option, field, text, metric):
    mounted = mount(gateway_bucket, ttl=option)
    assert json.loads(status(mounted, "--json"))["ttl"] == field and rows(mounted)["ttl"] == text
    metrics = status(mounted, "--prometheus")
    assert f'_ttl_seconds{{mountpoint="{mounted.path}"}} {metric}\n' in metrics


def test_a_page_is_unread_until_its_first_read(gateway_bucket, mount):
    gateway_bucket.put("f", noise(100_000))
    mounted = mount(gateway_bucket)
    (mounted.path / "written").write_bytes(noise(50_000))
    with open(os.open(mounted.path / "f", os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        for offset, length, unread in [(8192, 4096, 95_904), (8192, 4096, 95_904),
                                       (98_304, 4096, 94_208), (0, 100_000, 0)]:
            os.pread(file.fileno(), length, offset)
            assert mounted.status().items() >= {"unread_bytes": unread,
                                                "unread_dropped_bytes": 0}.items()


def test_what_is_fetched_in_vain_shows_beside_a_high_hit_rate(gateway_bucket, mount):
    """Each file is fetched whole for its first page, and only an eighth of it is read."""
    size, count = 512 * KiB, 128
    gateway_bucket.fill({f"d{i}/f": bytes(size) for i in range(count)})
    mounted = mount(gateway_bucket, mem="32M", attrs="off", ttl="inf")
    for i in range(count):
        with open(os.open(mounted.path / f"d{i}/f", os.O_RDONLY | os.O_DIRECT), "rb", 0) as file:
            for _ in range(16):
                file.read(4 * KiB)
    report, shown = mounted.status(), rows(mounted)
    assert report["unread_bytes"] + report["unread_dropped_bytes"] == count * size * 7 // 8
    assert report["unread_dropped_bytes"] >= count * size * 7 // 16
    assert shown["cache hits"].startswith("94% of 8.0 MiB")
    assert shown["fetched"] == "8.00 times the 8.0 MiB that programs have read"
    assert "fetched was dropped unread" in status(mounted)


def test_throughput_is_that_of_the_last_seconds(gateway_bucket, mount):
    mounted = mount(gateway_bucket)
    wait_until(lambda: (mounted.path / "f").write_bytes(bytes(5000)) and
               mounted.status()["put_bytes_per_second"], "a rate")
    report = mounted.status()
    assert report["put_bytes_per_second"] <= report["rdma_put_bytes"] / 5
    assert report["get_bytes_per_second"] == 0
    wait_until(lambda: rows(mounted)["throughput"] == "0 B/s read, 0 B/s written" or
               time.sleep(1), "the rate to fall")


def test_failures_are_shown_as_text(gateway_bucket, mount, proxy):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off")
    front.inject(faults.error(503, "SlowDown"), "put", when=on_key("a"), times=1)
    (mounted.path / "a").write_bytes(b"data")
    shown = rows(mounted)
    assert re.match(r'\d+ s ago: put "a": HTTP 503 SlowDown', shown["last error"])
    assert shown["requests"].endswith("1 retried, 0 failed") and "NOT STORED" not in shown

    front.inject(faults.error(403, "AccessDenied"), "put")
    with fails_with(errno.EACCES):
        (mounted.path / "b\n\x1b[2J").write_bytes(b"data")
    shown = rows(mounted)
    assert r'put "b\x0a\x1b[2J": HTTP 403' in shown["last error"]
    assert shown["NOT STORED"] == r'1, the last "b\x0a\x1b[2J": Permission denied'
    assert shown["requests"].endswith(" 1 failed")


@pytest.mark.smoke
def test_status_as_json(gateway_bucket, mount):
    mounted = mount(gateway_bucket)
    (mounted.path / "f").write_bytes(b"12345")
    report = json.loads(status(mounted, "--json"))
    assert report.keys() == mounted.status().keys() | {"calls"}
    assert report.items() >= {
        "transport": "ucx", "rdma_get_bytes": 0, "rdma_put_bytes": 5, "http_get_bytes": 0,
        "http_put_bytes": 0, "dirty_bytes": 0, "spill_write_bytes": 0, "spill_read_bytes": 0,
        "errors": 0, "last_error": "", "failed_files": 0,
    }.items()
    assert report["requests"].keys() >= {"get", "put", "head", "list"}
    page = (REPO / "docs/reference/status.md").read_text()
    assert [field for field in report if f"`{field}`" not in page] == []


def test_status_for_prometheus(gateway_bucket, mount, proxy):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, prefix='a"b\\c', endpoint=front.endpoint, rdma="off")
    front.inject(faults.delay(0.11), "put", when=lambda seen: seen.key.endswith("/f"))
    (mounted.path / "f").write_bytes(b"12345")
    await_calls(mounted, "flush", 1)
    text = status(mounted, "--prometheus")
    metrics = checked_metrics(text)

    def value(name, labels=""):
        return metrics[f's3rdmafs_{name}{{mountpoint="{mounted.path}"{labels}}}']
    assert f'source="s3://{gateway_bucket.name}/a\\"b\\\\c"' in text
    assert value("transferred_bytes_total", ',direction="put",by="http"') == 5
    assert value("requests_total", ',operation="put"') == 1
    assert value("request_duration_seconds_bucket", ',operation="put",le="0.1"') == 0
    assert value("request_duration_seconds_bucket", ',operation="put",le="+Inf"') == 1
    assert value("request_duration_seconds_sum", ',operation="put"') >= 0.11
    assert value("calls_total", ',call="flush"') == 1
    assert value("call_errors_total", ',call="flush"') == 0
    assert value("call_duration_seconds_bucket", ',call="flush",le="0.1"') == 0
    assert value("ttl_seconds") == 1 and value("unread_dropped_bytes_total") == 0
    assert value("unsaved_bytes") == 0 and value("pool_bytes") == mounted.status()["pool_bytes"]


def test_watching_shows_changes_and_keeps_nothing_busy(gateway_bucket, mount, cleanup):
    mounted = mount(gateway_bucket)
    screen, terminal = pty.openpty()
    command = [program("s3rdmafs"), "status", "--watch", mounted.path]
    drawing = subprocess.Popen(command, stdout=terminal, stderr=terminal)
    lines = subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE)
    for undo in (drawing.kill, lines.kill, lambda: os.close(screen), lambda: os.close(terminal)):
        cleanup.callback(undo)
    assert os.read(screen, 12) == b"\x1b[H\x1b[Jsource"
    assert json.loads(lines.stdout.readline())["rdma_put_bytes"] == 0
    (mounted.path / "f").write_bytes(b"12345")
    assert any(json.loads(line)["rdma_put_bytes"] == 5 for line in lines.stdout)
    run(program("s3rdmafs"), "umount", mounted.path)
    assert lines.wait(60) == 1


def test_it_answers_while_hundreds_wait_for_a_silent_store(gateway_bucket, mount, proxy, cleanup):
    front, gate = proxy(gateway_bucket.server), Gate()
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", timeout=3600, ttl=0)
    front.inject(gate)
    waiters = [threading.Thread(target=(mounted.path / str(i)).exists) for i in range(300)]
    for waiter in waiters:
        waiter.start()
        cleanup.callback(waiter.join)
    cleanup.callback(gate.open)
    wait_until(lambda: len(os.listdir(f"/proc/{mounted.pid}/task")) > 300, "all to be waiting")
    assert rows(mounted)["transport"].startswith("http")


def test_status_of_something_else(tmp_path):
    for arguments, cause in {(tmp_path,): "is not an s3rdmafs mount",
                             ("--wacth", tmp_path): "did you mean --watch?",
                             ("--json", "--prometheus", tmp_path): "not both"}.items():
        result = run(program("s3rdmafs"), "status", *arguments, check=False)
        assert result.returncode == 1 and cause in result.stderr
