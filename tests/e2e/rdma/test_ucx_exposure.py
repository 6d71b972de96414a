"""Unless told otherwise, UCX opens neither program to another user or to the network."""

import os
from pathlib import Path

import pytest

from harness import MiB
from harness.daemon import TCP_LISTEN
from harness.servers import Gateway
from support.mounts import expect_refusal, noise, token_share
from support.rdma_peers import WITH_TCP

OTHER = 4242


def segment_modes(daemon):
    """The permission bits of the System V shared memory segments that the daemon has made."""
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    return {int(row[2], 8) & 0o777 for row in rows if int(row[4]) == daemon.pid}


def write_by_token(mounted):
    (mounted.path / "f").write_bytes(noise(MiB))
    assert token_share(mounted.status(), "put") == 1


@pytest.mark.parametrize("rdma", ["auto", "ucx"])
def test_memory_is_private_and_nothing_listens(new_gateway, new_bucket, mount, rdma):
    env = {"UCX_TLS": "sm,tcp"}  # as a cluster sets it for MPI
    server = new_gateway(env=env)
    mounted = mount(new_bucket(server), rdma=rdma, env=env, mem="32M")
    write_by_token(mounted)
    assert segment_modes(mounted) == segment_modes(server) == {0o600}
    assert (mounted.tcp_ports(TCP_LISTEN), server.tcp_ports(TCP_LISTEN)) == ([], [server.port])
    # UCX has printed no warning.
    assert "UCX" not in mounted.log() + server.log()


def test_tcp_has_to_be_named_at_both_ends(gateway_bucket, new_gateway, new_bucket, mount):
    expect_refusal(mount(gateway_bucket, start=False, ucx_transports="tcp"), "cannot use rdma=ucx")
    server = new_gateway(arguments=WITH_TCP)
    mounted = mount(new_bucket(server), rdma="auto", ucx_transports="tcp", mem="32M")
    write_by_token(mounted)
    assert mounted.tcp_ports(TCP_LISTEN)


@pytest.mark.parametrize("capability, transport", [("-", "http"), ("+", "ucx")])
def test_another_users_gateway_needs_cap_ipc_owner(new_gateway, new_bucket, mount, monkeypatch,
                                                   capability, transport):
    """The gateway runs as another user, in the mount's group. CAP_DAC_OVERRIDE only lets it into
    the test's directories."""
    kept = f"+dac_override,{capability}ipc_owner"
    as_other = ["setpriv", f"--reuid={OTHER}", f"--regid={os.getgid()}", "--clear-groups",
                f"--inh-caps={kept}", f"--ambient-caps={kept}"]
    command = Gateway.command
    monkeypatch.setattr(Gateway, "command", lambda self: [*as_other, *command(self)])
    server = new_gateway(env={"LSAN_OPTIONS": "detect_leaks=0"})  # UCX leaks when it is refused
    mounted = mount(new_bucket(server), rdma="auto", mem="32M")
    (mounted.path / "f").write_bytes(noise(MiB))
    assert mounted.bucket.get("f") == noise(MiB) and mounted.status()["transport"] == transport
