"""Throttling, outages, a wrong clock and a wrong region; and that one kind waits for no other."""

import calendar
import email.utils
import errno
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import REGION, MiB, faults, run, signing, wait_until
from harness.proxy import Response
from support.mounts import Hold, fails_with, noise

AMZ_DATE = "%Y%m%dT%H%M%SZ"
WIDEST = 256
OUTAGE = float(os.environ.get("S3RDMAFS_OUTAGE", 1))  # seconds


@pytest.fixture
def front(gateway, proxy):
    return proxy(gateway)


@pytest.fixture
def new_mount(gateway_bucket, mount, front):
    return lambda **options: mount(gateway_bucket, **{
        "endpoint": front.endpoint, "rdma": "off", "mem": "128M", **options})


def error_body(code, more=""):
    return f"<Error><Code>{code}</Code>{more}</Error>".encode()


@pytest.mark.threads
def test_throttling_lowers_concurrency_for_a_while(gateway_bucket, front, new_mount):
    names, room, narrowest = [f"f{n}" for n in range(24)], threading.Semaphore(3), [WIDEST]

    def serve_three_at_once(exchange):
        if not room.acquire(blocking=False):
            return faults.error(503, "SlowDown")(exchange)
        time.sleep(0.05)
        narrowest.append(mounted.status()["concurrency"]["writes"])
        response = exchange.forward()
        room.release()
        exchange.reply(response)

    def write(name):
        with open(mounted.path / name, "wb", buffering=0) as file:
            file.write(b"data")
            ready.wait(60)

    mounted, ready = new_mount(ttl="inf"), threading.Barrier(len(names))
    front.inject(serve_three_at_once, "put")
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(write, names))
    assert gateway_bucket.keys() == sorted(names) and min(narrowest) <= len(names) // 2
    status = mounted.status()
    assert status["throttled"] == [request.status for request in front.seen("put")].count(503)
    assert status["concurrency"]["names"] == status["concurrency"]["reads"] == WIDEST
    assert re.search(r"throttled +\d+ times", run(mounted.program, "status", mounted.path).stdout)
    wait_until(lambda: mounted.status()["concurrency"]["writes"] > 2 * min(narrowest), "recovery")


def test_retry_after_is_honoured_within_reason(gateway_bucket, front, new_mount):
    def ask_to_wait(exchange):
        times.append(time.monotonic())
        exchange.reply(Response(503, {"retry-after": "86400"}, error_body("SlowDown")))

    times, mounted = [], new_mount(timeout=3)
    front.inject(ask_to_wait, "head", times=1)
    gateway_bucket.put("f", b"data")
    assert (mounted.path / "f").stat().st_size == 4
    assert time.monotonic() - times[0] >= 1


def test_stuck_transfers_hold_up_no_other_file(gateway_bucket, front, new_mount):
    for key in "d/a", "other", "stuck":
        gateway_bucket.put(key, b"data")
    mounted, hold = new_mount(), Hold()
    rule = front.inject(hold, "put", "get", when=lambda request: request.key.startswith("stuck"))
    with ThreadPoolExecutor(21) as pool:
        jobs = [pool.submit((mounted.path / f"stuck{n}").write_bytes, b"x") for n in range(20)]
        jobs.append(pool.submit((mounted.path / "stuck").read_bytes))
        try:
            wait_until(lambda: rule.fired == len(jobs), "all to be stuck")
            assert os.listdir(mounted.path / "d") == ["a"]
            assert (mounted.path / "other").read_bytes() == b"data"
            (mounted.path / "new").write_bytes(b"data")
            assert not any(job.done() for job in jobs)
        finally:
            hold.release()
    assert [job.result() for job in jobs] == [1] * 20 + [b"data"]


@pytest.mark.parametrize("rdma, kind", [("off", "refusing"), ("ucx", "refusing"), ("ucx", "503")])
def test_an_outage_costs_only_its_time(gateway_bucket, front, new_mount, rdma, kind):
    data, mounted = noise(9 * MiB), new_mount(rdma=rdma)
    gateway_bucket.put("old", data)
    with (open(mounted.path / "old", "rb") as old, open(mounted.path / "new", "wb") as new,
          ThreadPoolExecutor() as pool):
        new.write(data)
        if kind == "503":
            front.inject(faults.error(503, "ServiceUnavailable"), trials=True)
        else:
            front.go_down()
        jobs = [pool.submit(old.read), pool.submit(new.close),
                pool.submit(os.listdir, mounted.path)]
        wait_until(lambda: mounted.status()["retries"] >= 3, "retries")
        time.sleep(OUTAGE)
        assert not any(job.done() for job in jobs)
        front.heal()
        back = time.monotonic()
        assert jobs[0].result() == data and not jobs[1].result() and "old" in jobs[2].result()
    print(f"done {time.monotonic() - back:.1f} s after the store came back")
    assert gateway_bucket.get("new") == data and gateway_bucket.keys() == ["new", "old"]

    def tokens_work():
        before = mounted.status()["rdma_get_bytes"]
        gateway_bucket.put(name := f"at{time.monotonic()}", b"data")
        assert (mounted.path / name).read_bytes() == b"data"
        return mounted.status()["rdma_get_bytes"] > before

    if rdma != "off":
        wait_until(tokens_work, "tokens to be used again")
        print(f"tokens again {time.monotonic() - back:.1f} s after the store came back")
        wait_until(lambda: not mounted.status()["quarantined_bytes"], "fences")


def test_a_store_that_stays_down_gives_an_error(front, new_mount):
    mounted = new_mount(timeout=1)
    front.go_down()
    with fails_with(errno.EIO):
        os.stat(mounted.path / "f")


def clock_ahead_by(seconds):
    def fault(exchange):
        now = time.time() + seconds
        signed_at = calendar.timegm(time.strptime(exchange.seen.headers["x-amz-date"], AMZ_DATE))
        if abs(signed_at - now) > 900:
            return exchange.reply(Response(403, {"date": email.utils.formatdate(now, usegmt=True)},
                                           error_body("RequestTimeTooSkewed")))
        assert signing.is_authentic(exchange.command, exchange.path, exchange.seen.headers)
        exchange.rewrite(x_amz_date=time.strftime(AMZ_DATE, time.gmtime()))
        exchange.relay()
    return fault


def test_requests_follow_the_clock_of_the_store(gateway_bucket, front, new_mount):
    front.inject(clock_ahead_by(3600), trials=True)
    mounted = new_mount(rdma="ucx", ttl="inf")
    (mounted.path / "f").write_bytes(b"data")
    assert abs(mounted.status()["clock_skew"] - 3600) < 60 and "ahead of ours" in mounted.log()

    gateway_bucket.put("d/g", b"data")
    assert (mounted.path / "d/g").stat().st_size == 4
    front.heal()
    front.inject(clock_ahead_by(-7200))
    front.requests.clear()
    open(mounted.path / "d/g", "r+b", 0).close()  # which always sends a HEAD
    assert [(request.op, request.status) for request in front.requests] == [("head", 403),
                                                                            ("head", 200)]


def test_the_wrong_clock_of_a_proxy_is_not_followed_for_long(gateway_bucket, front, new_mount):
    date = {"date": email.utils.formatdate(time.time() + 3600, usegmt=True)}
    gateway_bucket.put("f", b"data")
    front.inject(lambda exchange: exchange.reply(Response(403, date)), "head",
                 when=lambda request: request.key == "forbidden")
    front.inject(faults.edit_reply(lambda response: response.headers.update(date)))
    mounted = new_mount()
    with fails_with(errno.EACCES):
        (mounted.path / "forbidden").stat()
    assert (mounted.path / "f").read_bytes() == b"data"
    assert mounted.status()["clock_skew"] == 0


@pytest.mark.parametrize("how", ["header", "body"])
def test_requests_follow_the_region_but_no_host(gateway_bucket, proxy, front, new_mount, how):
    elsewhere = proxy(gateway_bucket.server)
    host = f"<Endpoint>{elsewhere.endpoint.removeprefix('http://')}</Endpoint>"
    refusal = {
        "header": Response(301, {"x-amz-bucket-region": REGION, "location": elsewhere.endpoint},
                           error_body("PermanentRedirect", host)),
        "body": Response(400, {}, error_body("AuthorizationHeaderMalformed",
                                             f"<Region>{REGION}</Region>{host}")),
    }[how]
    rule = front.inject(lambda exchange: exchange.reply(refusal), trials=True,
                        when=lambda request: f"/{REGION}/" not in request.headers["authorization"])
    mounted = new_mount(region="eu-west-3")
    (mounted.path / "f").write_bytes(b"data")
    assert gateway_bucket.get("f") == b"data" and mounted.status()["region"] == REGION
    assert rule.fired == 1 and not elsewhere.requests


def test_a_region_that_is_no_name_or_keeps_changing_is_an_error(front, new_mount):
    mounted = new_mount()
    for region in (lambda: "a/b, Signature=0"), (lambda: f"region-{len(front.requests)}"):
        front.heal()
        rule = front.inject(lambda exchange: exchange.reply(
            Response(301, {"x-amz-bucket-region": region()})), "list")
        with fails_with(errno.EIO):
            os.listdir(mounted.path)
        assert rule.fired <= 4 and "/" not in mounted.status()["region"]
