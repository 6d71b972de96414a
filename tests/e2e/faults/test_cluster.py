"""Several nodes, several gateways and many mounts, all on this machine."""

import contextlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path

import pytest

from harness import KiB, MiB, wait_until
from harness.upstream import minio_cluster
from support.mounts import noise, token_share

NOISE = noise(18 * MiB)
SIZES = 17 * MiB, 0, 3 * KiB, 9 * MiB, 200 * KiB

# What docs/reference/gateway-sizing.md says that a gateway's own memory stays within.
AT_REST, BUFFERS = 16 * MiB, 64 * MiB
PER_CONNECTION, PER_REQUEST, PER_UCX_PEER = 320 * KiB, MiB, 2 * MiB


def content(writer, number):
    start = 1000 * number + writer
    return NOISE[start:start + SIZES[(number + writer) % len(SIZES)]]


@pytest.mark.minio
@pytest.mark.early
@pytest.mark.timeout(600)
def test_programs_outlive_a_gateway_and_a_node_of_the_cluster(cleanup, tmp_path_factory, relay,
                                                              mount):
    """If the node dies with a lock on a key, MinIO holds that key up for as much as two minutes."""
    def write_and_read(writer):
        """Reads what a neighbour has written, so that nothing comes from its own cache."""
        path, number, other = mounts[writer].path, counts[writer], (writer + 1) % 4
        (path / f"new-{writer}").write_bytes(content(writer, number))
        (path / f"new-{writer}").rename(path / f"{writer}-{number}")
        counts[writer] += 1
        if (last := counts[other] - 1) >= 0:
            assert (path / f"{other}-{last}").read_bytes() == content(other, last)

    def work(writer):
        while not killed.is_set():
            write_and_read(writer)
        for _ in range(3):
            write_and_read(writer)

    nodes = cleanup.enter_context(minio_cluster(tmp_path_factory.mktemp("cluster")))
    bucket, gateways = nodes[0].make_bucket(), [relay(*nodes) for _ in range(2)]
    endpoint = "+".join(each.endpoint for each in gateways)
    mounts = [mount(bucket, endpoint=endpoint, rdma="ucx", mem="64M", ttl=0) for _ in range(4)]
    wait_until(lambda: all(each.status()["servers_up"] == 2 for each in mounts), "both gateways")
    counts, killed = [0] * 4, threading.Event()
    with ThreadPoolExecutor(4) as pool, contextlib.ExitStack() as stack:
        stack.callback(killed.set)
        workers = [pool.submit(work, writer) for writer in range(4)]
        wait_until(lambda: any(each.done() for each in workers) or
                   min(counts) >= 2 and gateways[0].metric("upstream_requests") >= 2,
                   "all to be at work")
        gateways[0].kill()
        nodes[3].kill()
    for each in workers:
        each.result()

    for writer, count in enumerate(counts):
        for number in range(count):
            assert bucket.get(f"{writer}-{number}") == content(writer, number)
    assert len(bucket.keys()) == sum(counts)
    wait_until(lambda: all(itemgetter("transport", "servers_up")(each.status()) == ("ucx", 1)
                           for each in mounts), "all to be on the other gateway")
    assert f"leaving out {nodes[3].endpoint}" in gateways[1].log()


def own_memory(daemon):
    """What it has resident, less its files and the mounts' pools, which it maps on their host."""
    segments = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines()[1:])
    own = {fields[1] for fields in segments if int(fields[4]) == daemon.pid}
    total = 0
    for inode, name, size in re.findall(r"^\w+-\w+ \S+ \S+ \S+ (\d+) *(.*)\n(?:.*\n)*?Rss: +(\d+)",
                                        Path(f"/proc/{daemon.pid}/smaps").read_text(), re.M):
        if inode in own if name.startswith("/SYSV") else inode == "0" or "(deleted)" in name:
            total += int(size) * KiB
    return total


def test_64_mounts_share_one_gateway(new_gateway, new_bucket, relay, mount):
    def work(number):
        path, data = mounts[number].path, NOISE[number:number + 2 * MiB]
        everybody.wait()
        (path / str(number)).write_bytes(data)
        assert (path / "shared").read_bytes() == NOISE[:4 * MiB]
        assert stored.get(str(number)) == data

    stored, requests, connections = new_bucket(new_gateway(release=True)), 16, 1024
    gateway = relay(stored.server, release=True, arguments=[
        "--upstream-requests", requests, "--max-connections", 2 * connections])
    stored.put("shared", NOISE[:4 * MiB])
    mounts = [mount(gateway.view(stored), start=False, release=True, mem="32M") for _ in range(64)]
    everybody, samples = threading.Barrier(64), []
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(lambda each: each.start(), mounts))
        jobs = [pool.submit(work, number) for number in range(64)]
        while not samples or not all(job.done() for job in jobs):
            samples.append((own_memory(gateway), gateway.metric("connections"),
                            gateway.metric("upstream_requests")))
        for job in jobs:
            job.result()
        statuses = [each.status() for each in mounts]
        assert gateway.metric('fabric_peers{fabric="ucx"}') == 64
        list(pool.map(lambda each: each.unmount(), mounts))

    memory, connections, under_way = map(max, zip(*samples))
    assert under_way <= requests
    assert memory <= (AT_REST + BUFFERS + connections * PER_CONNECTION + requests * PER_REQUEST +
                      64 * PER_UCX_PEER)
    assert all(token_share(each, way) == 1 for each in statuses for way in ("get", "put"))
