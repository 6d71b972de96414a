"""The mount's rc fabric when things break. These tests run in the Soft-RoCE guest."""

import contextlib
import json
import os
import subprocess
import time

import pytest

from harness import MiB, run, wait_until
from support.mounts import PART, noise

pytestmark = pytest.mark.guest


@pytest.fixture
def bucket(new_gateway, new_bucket):
    return new_bucket(new_gateway())


def set_carrier(state):
    run("ip", "link", "set", "dummy0", "carrier", state)


@contextlib.contextmanager
def link_down(mounted):
    set_carrier("off")
    try:
        wait_until(lambda: "the port is down" in mounted.status()["transport_reason"], "the news")
        yield
    finally:
        set_carrier("on")


def test_a_copy_survives_a_restart_and_a_lost_link(bucket, mount, cleanup):
    """Read-ahead and uploads are in flight at each failure. A child does the writing, so that no
    close of ours commits the file."""
    mounted, data = mount(bucket, rdma="rc", mem="32M", part_size="5M"), noise(MiB + 7) * 199
    (bucket.server.root / bucket.name / "source").write_bytes(data)
    source = cleanup.enter_context(open(mounted.path / "source", "rb"))
    writer = subprocess.Popen(["dd", f"of={mounted.path}/copy", "bs=1M"], stdin=subprocess.PIPE)
    cleanup.callback(writer.kill)

    def by_token():
        status = mounted.status()
        return status["rdma_get_bytes"], status["rdma_put_bytes"]

    def copy_until_on_rdma():
        before = by_token()
        while not all(now > then for now, then in zip(by_token(), before)):
            assert writer.stdin.write(source.read(MiB)), "it never returned to RDMA"
            if mounted.status()["transport"] != "rc":
                time.sleep(0.5)  # or the copy might end before tokens are tried again

    copy_until_on_rdma()
    bucket.server.kill()
    bucket.server.start()
    copy_until_on_rdma()
    with link_down(mounted):
        writer.stdin.write(source.read(PART))
        assert mounted.status()["transport"] == "http"
    copy_until_on_rdma()
    writer.communicate(timeout=120)
    assert writer.returncode == 0
    assert (bucket.server.root / bucket.name / "copy").read_bytes() == data[:source.tell()]
    assert mounted.status()["transport"] == "rc"
    assert mounted.log().count("the port is down") == 1


def test_the_listener_takes_only_whom_it_is_told(bucket, mount):
    refused = mount(bucket, rdma="auto", rdma_allow="198.51.100.0/24", rdma_addr="192.0.2.1")
    assert "refused a connection from 192.0.2.1: rdma_allow=" in refused.log()
    assert refused.status()["transport"] != "rc"
    assert mount(bucket, rdma="rc", rdma_allow="198.51.100.0/24+192.0.2.1").running


@pytest.mark.full
def test_the_listener_caps_its_connections(bucket, new_gateway, new_bucket, proxy, mount):
    twin = new_bucket(new_gateway(), bucket.name)
    front = proxy(bucket.server)
    mounted = mount(bucket, endpoint=front.endpoint, rdma="rc", rdma_connections=1)
    for number, store in enumerate([twin, bucket, twin]):
        front.store = store.server
        (mounted.path / str(number)).write_bytes(b"data")
        pairs = json.loads(run("rdma", "--json", "resource", "show", "qp").stdout)
        threads = os.listdir(f"/proc/{mounted.pid}/task")
        assert len([pair for pair in pairs if str(pair.get("pid")) in threads]) == 1
    assert mounted.status()["rdma_put_bytes"] == 12


@pytest.mark.full
def test_a_device_or_port_that_is_not_there_is_named(bucket, mount):
    assert mount(bucket, rdma="rc", rdma_dev="rxe0", rdma_port=1).running
    for options in {"rdma": "rc", "rdma_dev": "rxe1"}, {"rdma": "rc", "rdma_port": 2}:
        assert "rdma_dev and rdma_port" in mount(bucket, start=False, **options).attempt().stderr
    assert "rxe0 has no DC transport" in mount(bucket, start=False, rdma="dc").attempt().stderr


@pytest.mark.parametrize("limit, transport, registered", [(40, "rc", 32), (8, "http", 0)])
def test_a_small_lock_limit_costs_only_speed(bucket, mount, limit, transport, registered):
    mounted = mount(bucket, start=False, rdma="auto", mem="64M", wrapper=[
        "prlimit", f"--memlock={limit * MiB}", "setpriv", "--bounding-set=-ipc_lock"])
    mounted.start()
    (mounted.path / "f").write_bytes(noise(PART + 1))
    assert bucket.get("f") == noise(PART + 1)
    status = mounted.status()
    assert (status["transport"], status["registered_bytes"]) == (transport, registered * MiB)
    assert f'RLIMIT_MEMLOCK is {limit * 1024} KiB: raise "ulimit -l"' in mounted.log()


@pytest.mark.full
def test_a_host_without_a_fabric_makes_no_probe(new_gateway, new_bucket, mount, cleanup):
    """The mount has a network of its own, and sees no device, so its store is on another host."""
    for command in ("netns add far", "link add near type veth peer name far netns far",
                    "address add 198.51.100.1/24 dev near", "link set near up",
                    "-n far address add 198.51.100.2/24 dev far", "-n far link set far up"):
        run("ip", *command.split())
    cleanup.callback(run, "ip", "netns", "delete", "far")
    os.rename("/dev/infiniband", "/dev/hidden")
    cleanup.callback(os.rename, "/dev/hidden", "/dev/infiniband")
    bucket = new_bucket(new_gateway(host="198.51.100.1"))
    far = ["nsenter", "--net=/run/netns/far"]
    status = mount(bucket, rdma="auto", wrapper=far).status()
    assert status["transport"] == "http"
    assert {op for op, count in status["requests"].items() if count} == {"list"}
    assert "without ucx_transports= there is only shared memory" in status["transport_reason"]

    # This mount could share memory with the gateway, but the gateway refuses that to a client with
    # another host's address.
    insisting = mount(bucket, rdma="auto", ucx_transports="sysv", wrapper=far)
    assert insisting.status()["transport"] == "http"
    assert "198.51.100.2 is on another host" in bucket.server.log()
