"""Which device, port, GID and key the dc fabric uses, and how much memory it registers."""

import pytest

from harness import MiB, Port
from harness.dc import read_new, tokens_work, write_new
from harness.nic import roce_gids
from harness.personalities import Standard

# Only loopback is ever dialled. The other addresses are just bytes in a token.
V6 = "2001:db8::5"
INFINIBAND = {"link": "infiniband", "lid": 0x1c, "mtu": 4096, "gids": ("ib=fe80::c", "ib=fec0::c")}


def roce(*addresses, **fields):
    return Port(gids=roce_gids(*addresses), **fields)


def address_in_use(mounted, server):
    assert tokens_work(mounted, server)
    (gid,) = {token.gid for _, token in server.moved}
    return str(gid.ipv4_mapped or gid)


def refusal(mounted):
    result = mounted.attempt()
    assert result.returncode == 1, result.stderr
    return result.stderr


CHOICES = {
    "mlx5": ([roce("127.0.0.1", device="bnxt_re0", driver="bnxt"), roce("127.0.0.2")], "127.0.0.2"),
    "active-device": ([roce("127.0.0.1", active=False), roce("127.0.0.2", device="mlx5_1")],
                      "127.0.0.2"),
    "active-port": ([roce("127.0.0.1", active=False), roce("127.0.0.2", number=2, mtu=4096)],
                    "127.0.0.2"),
    "port-with-an-address": ([roce(), roce("127.0.0.2", device="mlx5_1")], "127.0.0.2"),
    "infiniband": ([Port(**INFINIBAND)], "fe80::c"),
    "local-address": ([roce(V6, "127.0.0.2", "127.0.0.1", "127.0.0.3")], "127.0.0.1"),
    "device-of-local-address": ([roce("127.0.0.2"), roce("127.0.0.1", device="mlx5_1")],
                                "127.0.0.1"),
    "same-family": ([roce(V6, "127.0.0.2")], "127.0.0.2"),
    "other-family": ([roce(V6)], V6),
    "gaps": ([Port(gids=("v2=fe80::1", "-", "v2=::", "v1=::ffff:127.0.0.1", *"-" * 11,
                         "v2=::ffff:127.0.0.2"))], "127.0.0.2"),
}


@pytest.mark.parametrize("case", CHOICES)
def test_the_default_choice(new_nic, dc_mount, case):
    ports, expected = CHOICES[case]
    mounted, server = dc_mount(Standard(), new_nic(*ports))
    assert address_in_use(mounted, server) == expected
    counts = server.nic.counts()
    assert [counts[kind] for kind in ("context", "pd", "cq", "srq", "qp")] == [1] * 5
    assert counts["locked"] == mounted.status()["registered_bytes"] == 64 * MiB


@pytest.mark.parametrize("addresses, expected", [(("127.0.0.1", V6), V6), ((V6, "::1"), "::1")])
def test_an_ipv6_endpoint_gets_an_ipv6_gid(new_nic, dc_mount, addresses, expected):
    mounted, server = dc_mount(Standard(), new_nic(roce(*addresses)), host="::1")
    assert address_in_use(mounted, server) == expected


@pytest.mark.parametrize("port", [
    roce("127.0.0.1", device="rxe0", driver="rxe"), roce("127.0.0.1", active=False), roce(),
    Port(gids=("v1=::ffff:127.0.0.1",))], ids=["no-mlx5", "down", "link-local", "v1"])
def test_a_host_without_a_usable_port_sends_no_token(new_nic, dc_mount, port):
    mounted, server = dc_mount(Standard(), new_nic(port), rdma="auto")
    assert mounted.status()["transport"] == "http"
    assert not any("x-amz-rdma-token" in request.headers for request in server.requests)
    assert "cannot use rdma=dc: " in refusal(dc_mount(Standard(), server.nic, start=False)[0])


@pytest.fixture
def many_ports(new_nic):
    return new_nic(roce("127.0.0.1", "127.0.0.2", V6), roce("127.0.0.3", number=2),
                   roce("127.0.0.4", device="mlx5_1"), Port(device="mlx5_2", **INFINIBAND),
                   roce("127.0.0.5", device="mlx5_3", active=False),
                   roce("127.0.0.6", device="rxe0", driver="rxe"))


@pytest.mark.parametrize("options, env, expected", [
    ({"rdma_dev": "mlx5_1"}, {}, "127.0.0.4"),
    ({"rdma_port": 2}, {}, "127.0.0.3"),
    ({"gid_index": 5}, {}, "127.0.0.2"),
    ({"rdma_dev": "mlx5_2", "gid_index": 1}, {}, "fec0::c"),
    ({"rdma_addr": "127.0.0.4"}, {}, "127.0.0.4"),
    ({"rdma_addr": V6}, {}, V6),
    ({}, {"VGWRDMA_RDMA_DEV": "mlx5_1"}, "127.0.0.4"),
    ({}, {"VGWRDMA_RDMA_PORT": "2"}, "127.0.0.3"),
    ({}, {"VGWRDMA_GID_INDEX": "7"}, V6),
    ({"rdma_dev": "mlx5_0", "rdma_port": 1, "gid_index": 5},
     {"VGWRDMA_RDMA_DEV": "mlx5_1", "VGWRDMA_RDMA_PORT": "2", "VGWRDMA_GID_INDEX": "7"},
     "127.0.0.2"),
], ids=str)
def test_an_override_is_obeyed(many_ports, dc_mount, options, env, expected):
    mounted, server = dc_mount(Standard(), many_ports, env=env, **options)
    assert address_in_use(mounted, server) == expected


@pytest.mark.parametrize("option, value", [
    ("rdma_dev", "mlx5_9"), ("rdma_dev", "mlx5_3"), ("rdma_dev", "rxe0"), ("rdma_port", 3),
    ("gid_index", 9), ("gid_index", 200), ("rdma_addr", "127.0.0.9")])
def test_an_override_that_cannot_be_met_is_not_replaced(many_ports, dc_mount, option, value):
    mounted, _ = dc_mount(Standard(), many_ports, start=False, **{option: value})
    assert "cannot use rdma=dc: " in refusal(mounted)


@pytest.mark.parametrize("option, variable, key", [
    ("0x1122334455667788", None, 0x1122334455667788), ("010", None, 10), ("0", None, 0),
    (None, "0xABCDEF", 0xabcdef), (None, str(2**64 - 1), 2**64 - 1), ("7", "8", 7)])
def test_the_dc_key_can_be_set(dc_mount, option, variable, key):
    assert tokens_work(*dc_mount(Standard(), dc_key_of_server=key, dc_key=option,
                                 env={"VGWRDMA_DC_KEY": variable}))


def test_a_wrong_dc_key_costs_only_speed(dc_mount):
    mounted, server = dc_mount(Standard(), rdma="auto", dc_key="0x1234")
    assert not tokens_work(mounted, server)
    assert (mounted.status()["transport"], set(server.wire_errors)) == ("http", {"wrong DC key"})
    assert "cannot use rdma=dc: " in refusal(dc_mount(Standard(), start=False, dc_key="0x1234")[0])


@pytest.mark.parametrize("option, variable, values", [
    ("rdma_port", "VGWRDMA_RDMA_PORT", ["one", "1x", "-1", "257"]),
    ("gid_index", "VGWRDMA_GID_INDEX", ["3.0", "-1", str(2**32 + 3)]),
    ("dc_key", "VGWRDMA_DC_KEY", ["0x", "ffeeddcc", "0x0x1", "-1", str(2**64), "0x1" + "0" * 16]),
    ("rdma_addr", None, ["127.0.0.1.1"]),
    ("rdma_header", None, ["two words", "a:b"]),
])
def test_a_value_that_does_not_parse_fails_the_mount(dc_mount, option, variable, values):
    def message(**arguments):
        return refusal(dc_mount(Standard(), start=False, rdma="auto", **arguments)[0])

    for value in values:
        assert option in message(**{option: value}), value
        assert not variable or variable in message(env={variable: value}), value


def test_a_small_lock_limit_leaves_some_blocks_to_http(new_nic, dc_mount):
    mounted, server = dc_mount(Standard(), new_nic(memlock=40 * MiB))
    assert mounted.status()["registered_bytes"] == server.nic.counts()["locked"] == 32 * MiB
    assert "ulimit -l" in mounted.log()
    assert tokens_work(mounted, server)
    write_new(mounted, 70 * MiB), read_new(mounted, 70 * MiB)
    status = mounted.status()
    assert (status["transport"], status["token_failures"]) == ("dc", 0)
    assert min(status["rdma_get_bytes"], status["rdma_put_bytes"]) > MiB


@pytest.mark.parametrize("limit", [0, 8 * MiB], ids=["nothing", "probes-only"])
def test_a_lock_limit_below_one_block_is_named(new_nic, dc_mount, limit):
    mounted, server = dc_mount(Standard(), new_nic(memlock=limit), rdma="auto")
    assert not tokens_work(mounted, server)
    status = mounted.status()
    assert (status["transport"], status["registered_bytes"]) == ("http", 0)
    assert "ulimit -l" in status["transport_reason"] and "ulimit -l" in mounted.log()
    assert "ulimit -l" in refusal(dc_mount(Standard(), server.nic, start=False)[0])


@pytest.mark.minio
def test_auto_sends_no_bytes_around_tls(minio_tls, new_bucket, new_nic, mount):
    bucket, nic = new_bucket(minio_tls), new_nic()
    reason = mount(bucket, rdma="auto", env=nic.env).status()["transport_reason"]
    assert "dc: it is not encrypted, so an https endpoint needs rdma=dc" in reason
    named = mount(bucket, start=False, rdma="dc", env=nic.env)
    assert "ignored the token" in named.attempt().stderr  # which shows that a token was sent
