"""A mount on several endpoints, or on a name with several addresses."""

import errno
import glob
import itertools
from types import SimpleNamespace

import pytest

from harness import MiB, faults, free_port, run, wait_until
from harness.service import checked_metrics
from support.mounts import expect_refusal, fails_with, noise, on_key, token_share

NAMES = map(str, itertools.count())


def joined(*servers):
    return "+".join(each.endpoint for each in servers)


def servers_of(mounted):
    return {each["name"]: each for each in mounted.status()["servers"]}


def await_servers(mounted, up, transport="ucx"):
    wait_until(lambda: [each["transport"] for each in servers_of(mounted).values()
                        if each["up"]] == [transport] * up, f"{up} servers to be up")


def work(mounted, count=6):
    for name in itertools.islice(NAMES, count):
        (mounted.path / name).write_text(name)
        assert mounted.bucket.get(name) == name.encode()


def puts_by_token(gateway):
    return gateway.metric('object_bytes_total{direction="put",transport="ucx"}')


def works_by_token_through(mounted, gateway):
    before = puts_by_token(gateway)
    work(mounted, 1)
    return puts_by_token(gateway) > before


@pytest.mark.threads
def test_tokens_go_through_each_and_one_that_dies_comes_back(gateway_bucket, relay, mount):
    gateways, data = [relay(gateway_bucket.server) for _ in range(2)], noise(25 * MiB)
    mounted = mount(gateway_bucket, endpoint=joined(*gateways), mem="64M")
    await_servers(mounted, 2)
    (mounted.path / "large").write_bytes(data)
    assert all(puts_by_token(each) > MiB for each in gateways)
    assert gateway_bucket.get("large") == data and token_share(mounted.status(), "put") == 1

    gateways[0].kill()
    work(mounted)
    status = mounted.status()
    assert (status["transport"], status["servers_up"], status["servers_down"]) == ("ucx", 1, 1)
    assert "onnect" in servers_of(mounted)[gateways[0].endpoint]["reason"]
    assert f"{gateways[0].endpoint}: " in run(mounted.program, "status", mounted.path).stdout
    metrics = checked_metrics(run(mounted.program, "status", "--prometheus", mounted.path).stdout)
    assert metrics[f's3rdmafs_servers{{mountpoint="{mounted.path}",state="down"}}'] == 1

    gateways[0].start()
    await_servers(mounted, 2)
    wait_until(lambda: works_by_token_through(mounted, gateways[0]), "it to be used")
    assert mounted.status()["errors"] == 0
    assert mounted.log().count(f"leaving out {gateways[0].endpoint}: ") == 1
    assert f"{gateways[0].endpoint} is back" in mounted.log()
    mounted.unmount()
    assert not gateway_bucket.keys(".s3rdmafs-probe")


def test_an_upload_outlives_the_gateway_that_began_it(gateway_bucket, proxy, mount):
    fronts, data = [proxy(gateway_bucket.server) for _ in range(2)], noise(25 * MiB)
    mounted = mount(gateway_bucket, endpoint=joined(*fronts), mem="64M")
    await_servers(mounted, 2)

    def saw(front, op):
        return any(request.key == "file" for request in front.seen(op))

    with open(mounted.path / "file", "wb", buffering=0) as file:
        file.write(data[:17 * MiB])
        wait_until(lambda: any(saw(each, "part") for each in fronts), "the first part")
        began, other = fronts if saw(fronts[0], "create") else reversed(fronts)
        began.go_down()
        file.write(data[17 * MiB:])
    assert saw(other, "complete") and not saw(other, "create")
    assert gateway_bucket.get("file") == data


def test_a_server_that_comes_back_without_tokens_gets_none(gateway_bucket, proxy, mount):
    def ignore_token(exchange):
        exchange.rewrite(x_amz_ucx_rdma_token=None)
        exchange.relay()

    fronts = [proxy(gateway_bucket.server) for _ in range(2)]
    mounted = mount(gateway_bucket, endpoint=joined(*fronts), mem="32M", checksum="off")
    await_servers(mounted, 2)
    fronts[1].go_down()
    wait_until(lambda: work(mounted) or mounted.status()["servers_down"], "it to be dropped")
    fronts[1].answer = ignore_token
    fronts[1].requests.clear()
    fronts[1].heal()
    wait_until(lambda: not mounted.status()["servers_down"], "it to be taken back")
    before = mounted.status()["http_put_bytes"]
    work(mounted)

    assert "ignored the token" in servers_of(mounted)[fronts[1].endpoint]["reason"]
    assert not [request for request in fronts[1].seen("put") if request.key.isdigit()]
    assert mounted.status()["http_put_bytes"] == before


@pytest.mark.parametrize("fault", [
    faults.stall, faults.reset, faults.web_page(502), faults.web_page(404),
    faults.error(403, "SignatureDoesNotMatch")], ids=["stall", "reset", "502", "404", "403"])
def test_one_that_fails_in_use_is_left_out(gateway_bucket, proxy, mount, fault):
    fronts = [proxy(gateway_bucket.server) for _ in range(2)]
    mounted = mount(gateway_bucket, endpoint=joined(*fronts), rdma="off", timeout=9)
    await_servers(mounted, 2, "http")
    work(mounted, 1)
    fronts[0].inject(fault, trials=True)
    wait_until(lambda: work(mounted, 1) or mounted.status()["servers_down"], "it to be dropped")
    fronts[0].requests.clear()
    work(mounted)
    assert {request.op for request in fronts[0].requests} <= {"list"}
    assert mounted.status()["errors"] == 0


def test_one_that_loses_the_bucket_hides_no_file(gateway_bucket, new_gateway, proxy, mount):
    fronts = [proxy(gateway_bucket.server) for _ in range(2)]
    mounted = mount(gateway_bucket, endpoint=joined(*fronts), mem="32M", ttl=0)
    await_servers(mounted, 2)
    fronts[1].store = new_gateway()
    for name in "abcdef":
        gateway_bucket.put(name, b"data")
        assert (mounted.path / name).read_bytes() == b"data"
    assert "HTTP 404" in servers_of(mounted)[fronts[1].endpoint]["reason"]


def test_a_refusal_by_all_is_the_answer_and_drops_none(gateway_bucket, proxy, mount):
    fronts = [proxy(gateway_bucket.server) for _ in range(2)]
    mounted = mount(gateway_bucket, endpoint=joined(*fronts), rdma="off")
    await_servers(mounted, 2, "http")
    rules = [each.inject(faults.error(403, "AccessDenied"), "put", when=on_key("k"))
             for each in fronts]
    with fails_with(errno.EACCES):
        (mounted.path / "k").write_bytes(b"data")
    assert [rule.fired for rule in rules] == [1, 1] and "leaving out" not in mounted.log()


def test_one_whose_tokens_hang_stays_for_the_rest(gateway_bucket, proxy, mount):
    fronts = [proxy(gateway_bucket.server) for _ in range(2)]
    rule = fronts[1].inject(faults.stall, when=lambda request: request.has_token)
    mounted = mount(gateway_bucket, endpoint=joined(*fronts), mem="32M", timeout=2)
    wait_until(lambda: mounted.status() and rule.fired >= 3, "its tokens to be tried thrice")
    assert mounted.status()["servers_up"] == 2 and "leaving out" not in mounted.log()


def test_when_all_have_failed_any_that_is_back_will_do(gateway_bucket, proxy, mount):
    def recover(exchange):
        if mounted.status()["servers_up"]:
            exchange.reset()
        else:
            fronts[1].heal()
            exchange.relay()

    fronts = [proxy(gateway_bucket.server) for _ in range(2)]
    mounted = mount(gateway_bucket, endpoint=joined(*fronts), mem="32M")
    await_servers(mounted, 2)
    fronts[0].go_down()
    fronts[1].inject(recover, trials=True)
    work(mounted)
    await_servers(mounted, 1)


def test_a_mount_needs_only_one_and_takes_the_fabric_of_any(minio_bucket, relay, mount):
    dead = SimpleNamespace(endpoint=f"http://127.0.0.1:{free_port()}")
    store, gateway = minio_bucket.server, relay(minio_bucket.server)
    mounted = mount(minio_bucket, endpoint=joined(dead, store, gateway), rdma="ucx", mem="32M")
    wait_until(lambda: mounted.status()["servers_up"] == 2, "the gateway to join")
    work(mounted)
    assert token_share(mounted.status(), "put") == 1
    assert [servers_of(mounted)[each.endpoint]["transport"] for each in (store, gateway)] == [
        "http", "ucx"]
    assert f"warning: leaving out {dead.endpoint}: " in mounted.log()

    report = run(mounted.program, "doctor", f"s3://{minio_bucket.name}", "-o",
                 f"endpoint={joined(dead, gateway)},mem=32M").stdout
    assert f"{dead.endpoint} is left out" in report and f"{gateway.endpoint}, by ucx" in report

    expect_refusal(mount(minio_bucket, start=False, endpoint=joined(dead, dead)), dead.endpoint)
    expect_refusal(mount(minio_bucket, start=False, endpoint=joined(store) + "+"), "with \\+ betw")
    expect_refusal(mount(minio_bucket, start=False, endpoint=joined(*[dead] * 65)), "up to 64")


def test_another_store_is_never_used(gateway_bucket, new_gateway, proxy, mount):
    front, other = proxy(gateway_bucket.server), new_gateway()
    stranger = other.make_bucket(gateway_bucket.name)
    mounted = mount(gateway_bucket, endpoint=joined(front, other), mem="32M")
    wait_until(lambda: "the same store" in servers_of(mounted)[other.endpoint]["reason"],
               "it to be found out")
    front.inject(faults.reset, "put", times=8)
    work(mounted)
    mounted.unmount()
    assert stranger.keys() == [] and not gateway_bucket.keys(".s3rdmafs-probe")


def test_nor_is_one_that_ignores_conditions(gateway_bucket, proxy, mount):
    lax = proxy(gateway_bucket.server)
    lax.inject(faults.ignore_conditions, "put")
    mounted = mount(gateway_bucket, endpoint=joined(gateway_bucket.server, lax), rdma="off")
    wait_until(lambda: "If-None-Match" in servers_of(mounted)[lax.endpoint]["reason"],
               "it to be found out")
    assert mounted.status()["servers_up"] == 1


def test_nor_one_that_there_is_nothing_to_compare_with(gateway_bucket, proxy, mount):
    first, second = (proxy(gateway_bucket.server) for _ in range(2))
    second.go_down()
    mounted = mount(gateway_bucket, endpoint=joined(first, second), rdma="off")
    first.go_down()
    second.heal()
    wait_until(lambda: "cannot compare" in servers_of(mounted)[second.endpoint]["reason"],
               "it to be tried")
    first.heal()
    await_servers(mounted, 2, "http")


def test_the_status_of_many_fits(gateway_bucket, mount):
    dead = [SimpleNamespace(endpoint=f"http://127.0.0.1:{free_port()}") for _ in range(63)]
    status = mount(gateway_bucket, endpoint=joined(gateway_bucket.server, *dead)).status()
    assert (status["servers_up"], status["servers_down"]) == (1, 63)
    assert status["servers"] and not any(each["up"] for each in status["servers"])


def test_each_address_of_a_name_is_a_server(gateway_bucket, relay, mount, tmp_path):
    first = relay(gateway_bucket.server, host="127.0.0.2")
    second = relay(gateway_bucket.server, host="127.0.0.3", port=first.port)
    hosts, endpoint = tmp_path / "hosts", f"http://store.test:{first.port}"
    hosts.write_text("".join(f"127.0.0.{last} store.test\n" for last in (2, 3, 4)))
    env = {"LD_PRELOAD": glob.glob("/usr/lib/*/libnss_wrapper.so")[0],
           "NSS_WRAPPER_HOSTS": str(hosts)}
    mounted = mount(gateway_bucket, endpoint=endpoint, env=env, release=True, mem="32M")
    await_servers(mounted, 2)
    assert list(servers_of(mounted)) == [f"{endpoint} at 127.0.0.{last}" for last in (2, 3, 4)]
    for gateway in first, second:
        wait_until(lambda: works_by_token_through(mounted, gateway), "each to be used")
    first.kill()
    work(mounted)
    assert (mounted.status()["servers_up"], mounted.status()["errors"]) == (1, 0)
