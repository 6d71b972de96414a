"""The benchmark reports what it should, and is not fooled. Nothing here is about speed."""

import json
import os
import signal
import sys

import pytest

from harness import REPO, DaemonError, RivalMount, program, run, wait_until
from harness.faults import edit_reply


@pytest.fixture
def bench(tmp_path):
    return lambda *arguments: run(
        sys.executable, REPO / "contrib/bench/bench.py", "--size", 1, "--files", 5, "--runs", 1,
        "--cut-off", 0.05, "--scratch", tmp_path, *arguments, check=False,
        env={"PYTHONPATH": str(REPO / "tests")})


@pytest.mark.minio
@pytest.mark.full
def test_every_workload_and_target_is_reported(bench, tmp_path):
    result = bench("--contenders", "rdma,rdma-off,http,upstream,s3fs,curl,ceiling-direct",
                   "--output", tmp_path / "report")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "report/benchmark.md").read_text() == result.stdout

    cells = json.loads((tmp_path / "report/benchmark.json").read_text())["cells"]
    assert len({cell["workload"] for cell in cells}) == 18
    assert all(len(cell["samples"]) == 1 for cell in cells)
    verdicts = [line for line in result.stdout.splitlines() if "| ≥" in line or "| ≤" in line]
    assert len(verdicts) == 13  # all but the one against the page-cache ceiling
    assert all(line.endswith(("| yes |", "| yes, by `curl` |", "| **no** |")) for line in verdicts)

    costs = [line.split(" | ") for line in result.stdout.splitlines()
             if "| plain HTTP |" in line or "| `ucx` through the gateway |" in line]
    assert [bool(row[4]) for row in costs] == [False, True] * 5  # only the second has a gateway

    delayed = next(cell for cell in cells if cell["workload"] == "ordered")
    assert delayed["samples"][0]["seconds"] >= 0.02  # a listing, and then a file


def test_a_wrong_byte_is_caught_and_the_bucket_is_left_as_it_was(bench, gateway_bucket, proxy):
    def damage(response):
        response.body = response.body[:-1] + bytes([response.body[-1] ^ 1])

    gateway_bucket.put("precious", b"data")
    front = proxy(gateway_bucket.server)
    front.inject(edit_reply(damage), "get", when=lambda request: "probe" not in request.key)
    workloads = "read", "direct", "mmap", "write", "ordered", "create"
    result = bench("--endpoint", front.endpoint, "--bucket", gateway_bucket.name, "--options",
                   "checksum=off", "--contenders", "http", "--only", ",".join(workloads))

    assert result.returncode == 1
    for workload in workloads:
        assert f"Failed: {workload}: http: wrong bytes" in result.stdout
    assert all(request.key.startswith("s3rdmafs-bench-") for request in front.requests
               if request.key)
    assert gateway_bucket.keys() == ["precious"]


def test_a_rival_fails_only_by_dying_before_its_unmount(tmp_path, cleanup):
    ceiling, path = program("fuse-ceiling", release=True), tmp_path / "mnt"
    crashes_at_exit = RivalMount(path, ["sh", "-c", '"$@"; kill -KILL $$', "sh", ceiling, path])
    dies_early = RivalMount(path, [ceiling, path])
    cleanup.callback(crashes_at_exit.kill)
    cleanup.callback(dies_early.kill)

    crashes_at_exit.start()
    crashes_at_exit.unmount()

    dies_early.start()
    os.kill(dies_early.pid, signal.SIGKILL)
    wait_until(lambda: not dies_early.running, "it to die")
    with pytest.raises(DaemonError, match="died with status -9"):
        dies_early.unmount()
