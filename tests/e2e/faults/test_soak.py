"""Many programs at work, under random faults, while the daemons are killed."""

import json
import os
import random
import select
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import digest, program, run, wait_until
from harness.random_faults import RandomFaults
from soak.gauge import Gauge
from support.mounts import SEED

SECONDS = float(os.environ.get("S3RDMAFS_SOAK_SECONDS", 3))
WORKERS, TIMEOUT, VICTIM_S_TIMEOUT = 20, 15, 3
IN_EARNEST = SECONDS >= 120  # long enough to see a trend, and so with the release build
PAUSE = 10 if IN_EARNEST else SECONDS / 4  # between kills, on average


class Node:
    """A mount behind RandomFaults."""

    def __init__(self, name, front, mounted, lasting):
        self.front, self.mounted, self.gauge = front, mounted, Gauge(name, mounted)
        self.faults = RandomFaults((SEED, name), passing=0.05, lasting=lasting, stall=PAUSE)
        front.inject(self.faults)

    def crash(self):
        self.mounted.kill()
        self.start()

    def terminate(self):
        self.mounted.terminate()
        self.start()

    def start(self):
        with self.faults.paused():
            self.mounted.start()


def crash(gateway, choose):
    gateway.kill()
    time.sleep(choose.uniform(0, PAUSE / 5))
    gateway.start()


def cut_off(victim, background):
    with victim.faults.outage(), background.faults.outage():
        time.sleep(VICTIM_S_TIMEOUT + 1)
        background.crash()  # with all that it has queued meanwhile


def wreak_havoc(workers, gateway, victim, background, nodes, gauges):
    """Return the kills made. The gateway is spared after the first third, to show its trend.
    The mount with background commits is killed each time as well."""
    kills = {"outage": lambda: cut_off(victim, background), "mount killed": victim.crash,
             "mount terminated": lambda: (victim.terminate(), background.terminate()),
             "gateway killed": lambda: crash(gateway, choose)}
    choose, made, began = random.Random(SEED), Counter(), time.monotonic()
    due = began + PAUSE
    while ((now := time.monotonic()) < began + SECONDS or len(made) < len(kills)) and (
            not select.select([workers.stdout], [], [], PAUSE / 20)[0]):
        for daemon in gateway, *(node.mounted for node in nodes):
            assert daemon.running or daemon.check()
        for gauge in gauges:
            gauge.sample()
        for node in nodes:
            node.front.requests.clear()
            node.faults.take_written()
        if now > due:
            kind = next((kind for kind in kills if kind not in made), None) or choose.choice(
                list(kills)[:4 if now < began + SECONDS / 3 else 3])
            kills[kind]()
            background.crash()
            made[kind] += 1
            due = time.monotonic() + choose.uniform(0, 2 * PAUSE)
    return made


@pytest.mark.threads
@pytest.mark.timeout(SECONDS + 400)
def test_soak(new_gateway, new_bucket, proxy, mount, cache_dir, cleanup):
    def node(name, timeout=TIMEOUT, lasting=0.005, **options):
        front = proxy(gateway)
        return Node(name, front, mount(bucket, endpoint=front.endpoint, release=IN_EARNEST, ttl=0,
                                       mem="64M", part_size="5M", timeout=timeout,
                                       cache_dir=cache_dir / name.split()[-1], cache_size="256M",
                                       **options), lasting)

    print(f"S3RDMAFS_TEST_SEED={SEED}")
    bucket = new_bucket(gateway := new_gateway(release=IN_EARNEST))
    for number in range(WORKERS):
        bucket.put(f"w{number}/")
    nodes = [node("mount by token"), node("mount by HTTP", rdma="off"),
             victim := node("victim", VICTIM_S_TIMEOUT)]
    # No request of this one is refused, since that would undo a change that it had acknowledged.
    background = node("background", VICTIM_S_TIMEOUT, lasting=0, commit="background")
    nodes.insert(0, background)
    gauges = [nodes[1].gauge, nodes[2].gauge, Gauge("gateway", gateway)]

    workers = subprocess.Popen(
        [sys.executable, "-m", "soak.workers", str(SEED), str(WORKERS), program("s3rdmafs", True),
         gateway.root / bucket.name,
         *(f"{node.mounted.path}:{node.mounted.status()['cache_dir']}" for node in nodes)],
        cwd=Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    cleanup.callback(workers.send_signal, signal.SIGKILL)
    kills = wreak_havoc(workers, gateway, victim, background, nodes, gauges)
    workers.stdin.close()
    report = json.loads(workers.stdout.readline())
    fired = sum((node.faults.fired for node in nodes), Counter())
    for counts in kills, fired, report["counts"]:
        print(", ".join(f"{name} {count:,}" for name, count in sorted(counts.items())))
    print(f"The longest operation took {report['longest']:.1f} s")
    print(*(gauge.table() for gauge in gauges), sep="\n")
    assert not report["problems"], "\n".join(report["problems"])
    assert workers.wait() == 0

    for node in nodes:
        wait_until(lambda: not any(map(node.mounted.status().get,
                                       ["dirty_bytes", "quarantined_bytes"])), "the pool to clear")
        with node.faults.paused():
            run(node.mounted.program, "sync", node.mounted.path, check=False)
            assert node.mounted.status()["waiting_files"] == 0
            assert node.mounted.status()["queued_changes"] == 0
            node.mounted.recover("--discard", "--all")
            # A remount aborts the uploads that could not be aborted while the gateway was down.
            node.mounted.remount()
    with victim.faults.paused():
        for key, expected in report["files"].items():
            assert (bucket.digest(key), digest(victim.mounted.path / key)) == (expected,) * 2, key
    used = set().union(*(node.faults.uploads_used for node in nodes))
    uploads = bucket.uploads()
    print(f"{len(uploads)} uploads are open, of {len(used):,} that were used")
    assert [upload for upload in uploads if upload["UploadId"] in used] == []
    assert report["files"] and fired
    if IN_EARNEST:
        assert "has left in the journal" in background.mounted.log()
        assert all(map(report["counts"].get, ["subprocesses", "kept as killed", "kept as outage"]))
        assert set(fired) == victim.faults.kinds(tokens=True)
        assert [name for gauge in gauges for name in gauge.growth()] == []
