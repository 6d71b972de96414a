"""The benchmark reports what it should, and is not fooled. Nothing here is about speed."""

import json
import os
import signal
import sys

import pytest

from harness import REPO, DaemonError, RivalMount, faults, program, run, wait_until


@pytest.fixture
def bench(tmp_path):
    return lambda *arguments: run(
        sys.executable, REPO / "contrib/bench/bench.py", "--size", 1, "--files", 5, "--runs", 1,
        "--cut-off", 0.05, "--scratch", tmp_path, "--disk", tmp_path, *arguments, check=False,
        env={"PYTHONPATH": str(REPO / "tests")})


def verdicts(report):
    return [line.strip("| ").split(" | ") for line in report.splitlines()
            if "| ≥" in line or "| ≤" in line]


@pytest.mark.minio
@pytest.mark.full
def test_every_workload_and_target_is_reported(bench, tmp_path):
    """Only a file of 8 MiB or more is served by passthrough, and /var/tmp is on a disk."""
    result = bench("--contenders", "rdma,rdma-off,http,upstream,s3fs,curl,ceiling-direct,local,"
                   "background,bare,previous",
                   "--previous", program("s3rdmafs", release=True).parents[1],
                   "--size", 8, "--disk", "/var/tmp", "--output", tmp_path / "report")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "report/benchmark.md").read_text() == result.stdout

    cells = json.loads((tmp_path / "report/benchmark.json").read_text())["cells"]
    assert len({cell["workload"] for cell in cells} | {"stock-loader"}) == 38  # it comes from PyPI
    assert all(len(cell["samples"]) == 1 for cell in cells)
    rows = [row for row in verdicts(result.stdout) if "stock" not in row[2]]
    assert len(rows) == 31  # all but those against Mountpoint, GeeseFS and the page-cache ceiling
    excused = [row[0] for row in rows if row[-1] not in ("yes", "**no**")]
    for work in excused:  # a tree has two targets, of which it must meet one
        assert sorted(row[-1] for row in rows if row[0] == work) == ["not needed", "yes"]

    costs = [line.split(" | ") for line in result.stdout.splitlines()
             if "| plain HTTP |" in line or "| `ucx` through the gateway |" in line]
    assert [bool(row[4]) for row in costs] == [False, True] * 5  # only the second has a gateway

    delayed = next(cell for cell in cells if cell["workload"] == "ordered")
    assert delayed["samples"][0]["seconds"] >= 0.02  # a listing, and then a file

    bare = [cell["samples"][0]["requests"] for cell in cells if cell["contender"] == "bare"]
    assert bare == [3 / 2] * 3  # two files and their directory


def test_the_direct_path_is_judged_by_its_samples(bench, tmp_path):
    result = bench("--targets", "--only", "library,dd,run-dd,loader-reuse,idle", "--size", 8,
                   "--output", tmp_path / "report")
    assert result.returncode == 0, result.stderr
    samples = {(cell["workload"], cell["contender"]): cell["samples"][0]
               for cell in json.loads((tmp_path / "report/benchmark.json").read_text())["cells"]}
    speeds = {key: sample["value"] for key, sample in samples.items()}
    assert ("loader-reuse", "rdma") in samples and ("idle", "rdma") not in samples

    library = samples["library", "rdma"]
    assert library["cost"] == pytest.approx(library["cpu_seconds"] * 1024 / 8)
    met = {"≥ 0.7": library["value"] / speeds["library", "local"] >= 0.7,
           "≥ 2": library["value"] / speeds["library", "rdma-off"] >= 2,
           "≤ 0.05": library["cost"] <= 0.05,
           "≥ 2.5": speeds["run-dd", "rdma"] / speeds["dd", "rdma"] >= 2.5}
    assert {row[-2]: row[-1] == "yes" for row in verdicts(result.stdout)} == met


def test_a_path_that_did_not_carry_the_bytes_gets_no_figure(bench):
    """The file is too small for passthrough."""
    counters = {"library": "direct_read_bytes", "run-dd": "direct_read_bytes",
                "loader": "direct_read_bytes", "passthrough": "passthrough_opens"}
    result = bench("--contenders", "rdma", "--options", "direct_mem=0", "--only",
                   ",".join(counters))

    assert result.returncode == 1
    for workload, counter in counters.items():
        assert f"Failed: {workload}: rdma: {counter} rose by 0," in result.stdout
    assert verdicts(result.stdout) == []


def test_a_wrong_byte_is_caught_and_the_bucket_is_left_as_it_was(bench, gateway_bucket, proxy):
    def damage(response):
        response.body = response.body[:-1] + bytes([response.body[-1] ^ 1])

    gateway_bucket.put("precious", b"data")
    front = proxy(gateway_bucket.server)
    front.inject(faults.edit_reply(damage), "get",
                 when=lambda request: "probe" not in request.key)
    workloads = ("read", "direct", "mmap", "write", "ordered", "create", "seq-read4", "seq-write4",
                 "epoch", "untar")
    result = bench("--endpoint", front.endpoint, "--bucket", gateway_bucket.name, "--options",
                   "checksum=off", "--contenders", "http", "--only", ",".join(workloads))

    assert result.returncode == 1
    for workload in workloads:
        assert f"Failed: {workload}: http: wrong bytes" in result.stdout
    assert all(request.key.startswith("s3rdmafs-bench-") for request in front.requests
               if request.key)
    assert gateway_bucket.keys() == ["precious"]


def test_a_tree_counts_only_if_the_bucket_shows_it(bench, gateway_bucket, proxy):
    """The store acknowledges the upload of one file, and every delete, without doing them."""
    front = proxy(gateway_bucket.server)
    for operation in "put", "delete":
        front.inject(faults.error(200, "OK"), operation, when=lambda request: (
            "curl" in request.headers.get("user-agent", "")
            and (request.method == "DELETE" or request.key.endswith("f1.c"))))
    result = bench("--endpoint", front.endpoint, "--bucket", gateway_bucket.name, "--contenders",
                   "bare", "--only", "untar,rm")

    assert result.returncode == 1
    assert "Failed: untar: bare: 1 keys are missing or extra, such as src/f1.c" in result.stdout
    assert "Failed: rm: bare: 2 keys are left" in result.stdout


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
