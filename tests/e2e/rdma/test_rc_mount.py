"""Real verbs. These tests run in the Soft-RoCE guest, on the optimised build."""

import contextlib
import ipaddress
import json
from pathlib import Path

import pytest

from harness import MiB, digest, random_file, run
from support.direct_client import DirectClient
from support.mounts import noise

pytestmark = pytest.mark.guest

IPV4, IPV6 = "192.0.2.1", "2001:db8::1"
PACKET = 4096  # the most payload that one RoCE packet carries
MESSAGE = 8 * MiB  # the port's largest message


def rdma(*words):
    return json.loads(run("rdma", "--json", *words).stdout)


def traffic():
    """The kernel's counts of RoCE packets, and of bytes on the path that HTTP takes."""
    return (rdma("statistic", "show", "link", "rxe0/1")[0]["rcvd_pkts"],
            int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text()))


def queue_pairs():
    """The numbers of the guest's connected queue pairs. The kernel is slow to reuse a number, so a
    new connection shows."""
    return {pair["lqpn"] for pair in rdma("resource", "show", "qp")
            if (pair["type"], pair["state"]) == ("RC", "RTS")}


def gid_index(address):
    gid = ipaddress.ip_address(address).exploded
    table = Path("/sys/class/infiniband/rxe0/ports/1/gids")
    return next(entry.name for entry in table.iterdir() if entry.read_text().strip() == gid)


@contextlib.contextmanager
def by_rdma(mounted, direction, size):
    """The mount and the kernel must agree that the body moves this many bytes by RDMA."""
    counter = f"rdma_{direction}_bytes"
    before, (packets, http_bytes) = mounted.status()[counter], traffic()
    yield
    packets_after, http_bytes_after = traffic()
    assert mounted.status()[counter] - before >= 0.95 * size
    assert (packets_after - packets) * PACKET >= 0.95 * size
    assert http_bytes_after - http_bytes <= 0.05 * size


@pytest.fixture
def connect(new_gateway, new_bucket, mount):
    """A mount on a gateway of its own. Teardown holds both to a clean exit."""
    def make(host=IPV4, env=None, ucx_transports=None, **options):
        arguments = ["--ucx-transports", ucx_transports] if ucx_transports else []
        bucket = new_bucket(new_gateway(host=host, env=env, arguments=arguments))
        return mount(bucket, env=env, mem="128M", ucx_transports=ucx_transports, **options)
    return make


@pytest.fixture
def round_trip(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"

    def carry(mounted, size):
        random_file(source, size)
        with by_rdma(mounted, "put", size):
            run("cp", source, mounted.path / "file")
        run("cmp", source, mounted.bucket.server.root / mounted.bucket.name / "file")
        mounted.remount()
        with by_rdma(mounted, "get", size):
            run("cp", mounted.path / "file", copy)
        run("cmp", source, copy)

    yield carry
    source.unlink(missing_ok=True)
    copy.unlink(missing_ok=True)


def test_rc_carries_a_large_file(connect, round_trip):
    mounted = connect(rdma="rc")
    round_trip(mounted, 40 * MiB)
    assert mounted.status()["transport"] == "rc"


@pytest.mark.full
def test_rc_over_ipv6(connect, round_trip):
    mounted = connect(host=IPV6, rdma="rc")
    round_trip(mounted, 9 * MiB)
    assert mounted.status()["transport"] == "rc"


def test_auto_picks_rc(connect, round_trip):
    mounted = connect(rdma="auto")
    round_trip(mounted, 2 * MiB)
    assert mounted.status()["transport"] == "rc"


@pytest.mark.full
def test_ucx_over_verbs(connect, round_trip):
    # On Soft-RoCE's IPv4 GID, UCX 1.13 never connects; nor does its own ucx_perftest.
    env = {"UCX_NET_DEVICES": "rxe0:1", "UCX_IB_GID_INDEX": gid_index(IPV6)}
    mounted = connect(rdma="ucx", ucx_transports="ib", env=env)
    round_trip(mounted, 9 * MiB)
    assert mounted.status()["transport"] == "ucx"


def test_ucx_keeps_off_the_nic_unasked(connect):
    mounted = connect(rdma="ucx", env={"UCX_NET_DEVICES": None})
    (mounted.path / "file").write_bytes(bytes(MiB))
    assert mounted.status()["rdma_put_bytes"] == MiB
    owners = {pair.get("pid") for pair in rdma("resource", "show", "qp")}
    assert not owners & {mounted.pid, mounted.bucket.server.pid}


def test_ucx_over_tcp_on_ipv6(connect):
    env, data = {"UCX_NET_DEVICES": "dummy0", "UCX_TCP_AF_PRIO": "inet6"}, b"over IPv6" * 100_000
    mounted = connect(host=IPV6, rdma="ucx", ucx_transports="tcp", env=env)
    (mounted.path / "file").write_bytes(data)
    assert mounted.status()["rdma_put_bytes"] == len(data)
    mounted.remount()
    assert (mounted.path / "file").read_bytes() == data
    assert mounted.status()["rdma_get_bytes"] == len(data)


@pytest.mark.full
def test_rc_splits_a_part_larger_than_a_message(connect, round_trip):
    mounted = connect(rdma="rc", part_size="16M")
    round_trip(mounted, 4 * MESSAGE + 1)
    assert mounted.status()["http_get_bytes"] == 0


def test_rc_carries_small_and_odd_sizes(connect, tmp_path):
    sizes = [0, 1, PACKET - 1, PACKET, PACKET + 1, 65537, MiB + 3, MESSAGE - 1, MESSAGE + 1]
    sources = [random_file(tmp_path / str(size), size, seed=size) for size in sizes]
    mounted = connect(rdma="rc")
    with by_rdma(mounted, "put", sum(sizes)):
        run("cp", *sources, mounted.path)
    mounted.remount()
    with by_rdma(mounted, "get", sum(sizes)):
        for source in sources:
            assert digest(mounted.path / source.name) == digest(source), source.name


def test_gateway_keeps_its_connections(connect):
    mounted = connect(rdma="rc")
    (mounted.path / "first").write_bytes(bytes(MiB))
    first = queue_pairs()
    assert first
    with by_rdma(mounted, "put", 8 * MiB):
        for number in range(8):
            (mounted.path / str(number)).write_bytes(bytes(MiB))
    assert queue_pairs() == first


@pytest.mark.parametrize("leaver", ["mount", "gateway"])
def test_either_end_exits_cleanly_while_connected(connect, leaver):
    mounted = connect(rdma="rc")
    ends = [mounted, mounted.bucket.server]
    first, second = ends if leaver == "mount" else reversed(ends)
    (mounted.path / "file").write_bytes(bytes(MiB))
    assert queue_pairs()
    first.stop()  # raises unless the status is 0
    assert second.running
    second.stop()


def test_a_file_is_carried_into_a_programs_buffer(connect, cleanup):
    mounted, data = connect(rdma="rc"), noise(20 * MiB)
    (mounted.bucket.server.root / mounted.bucket.name / "file").write_bytes(data)
    client = DirectClient(cleanup, len(data))
    with by_rdma(mounted, "get", len(data)):
        assert client.load(mounted.path / "file", len(data)) == data
    status = mounted.status()
    assert (status["direct_read_bytes"], status["direct_copied_bytes"]) == (len(data), 0)
