"""A reply is believed only as far as it answers the question, and only within the stated limits."""

import errno
import itertools
import os
import re

import pytest

from harness import MiB, faults
from harness.faults import edit_reply
from harness.proxy import Response
from support.mounts import PART, fails_with, noise

LARGE = noise(PART + 1)


@pytest.fixture
def front(gateway, proxy):
    return proxy(gateway)


@pytest.fixture
def mounted(gateway_bucket, mount, front):
    return mount(gateway_bucket, endpoint=front.endpoint, rdma="off", mem="64M", ttl=0)


def ignore_range(exchange):
    exchange.rewrite(range=None)
    exchange.relay()


def test_a_reply_that_does_not_fit_the_get_is_asked_for_again(gateway_bucket, front, mounted):
    for number, fault in enumerate([
        ignore_range,
        edit_reply(lambda response: setattr(response, "body", b"x" + response.body)),
        edit_reply(lambda response: setattr(response, "body", response.body[1:])),
        edit_reply(lambda response: response.headers.pop("content-range")),
        edit_reply(lambda response: response.headers.pop("etag")),
    ]):
        gateway_bucket.put(f"f{number}", LARGE)
        rule = front.inject(fault, "get", times=1, when=lambda request: "range" in request.headers)
        assert (mounted.path / f"f{number}").read_bytes() == LARGE and rule.fired


def test_a_store_that_ignores_ranges_is_given_up_on(gateway_bucket, front, mounted):
    gateway_bucket.put("f", LARGE)
    front.inject(ignore_range, "get")
    with open(mounted.path / "f", "rb", buffering=0) as file, fails_with(errno.EIO):
        os.pread(file.fileno(), 1, PART)
    assert "is for another range" in mounted.log()


def test_another_version_is_stale_even_if_the_store_serves_it(gateway_bucket, front, mounted):
    front.inject(faults.ignore_conditions, "get")
    for new in b"new", b"new and longer":
        gateway_bucket.put("f", b"old")
        # An open that is only for reading would fetch the file.
        with open(mounted.path / "f", "r+b", buffering=0) as file, fails_with(errno.ESTALE):
            gateway_bucket.put("f", new)
            os.pread(file.fileno(), 3, 0)


@pytest.mark.parametrize("op, data", [("put", b"data"), ("part", LARGE)], ids=["put", "part"])
def test_bytes_that_the_store_got_wrong_are_sent_again(gateway_bucket, front, mounted, op, data):
    def store_other_bytes(exchange):
        exchange.body = bytes(len(exchange.body))
        exchange.rewrite(x_amz_checksum_crc32c=checksum_of_zeros[len(exchange.body)])
        response = exchange.forward()
        assert response.status == 200
        response.headers["x-amz-checksum-crc32c"] = checksum_of_zeros[len(exchange.body)]
        exchange.reply(response)

    checksum_of_zeros = {4: "SGdLxw==", 1: "Un1TUQ=="}
    rule = front.inject(store_other_bytes, op, times=1, when=lambda request: request.size < 5)
    (mounted.path / "f").write_bytes(data)
    assert rule.fired and gateway_bucket.get("f") == data


def test_a_store_that_keeps_getting_them_wrong_fails_close(gateway_bucket, front, mount):
    def store_zeros(exchange):
        exchange.body = bytes(4)
        exchange.rewrite(x_amz_checksum_crc32c="SGdLxw==")
        response = exchange.forward()
        response.headers["x-amz-checksum-crc32c"] = "SGdLxw=="
        exchange.reply(response)

    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", mem="64M", ttl=0,
                    timeout=5)
    rule = front.inject(store_zeros, "put")
    with fails_with(errno.EIO):
        (mounted.path / "f").write_bytes(b"data")
    assert rule.fired


def test_a_404_without_the_mark_of_the_store_is_no_absence(minio_bucket, proxy, mount):
    minio_bucket.put("f", b"data")
    front = proxy(minio_bucket.server)
    mounted = mount(minio_bucket, endpoint=front.endpoint, rdma="off")
    rule = front.inject(lambda exchange: exchange.reply(Response(404, {})), "head", times=2)
    assert (mounted.path / "f").exists() and rule.fired == 2
    assert not (mounted.path / "g").exists()


def page(keys="", token=None, more=""):
    body = "".join(f"<Contents><Key>{key}</Key><Size>1</Size></Contents>" for key in keys)
    if token is not None:
        body += f"<NextContinuationToken>{token}</NextContinuationToken>"
    truncated = str(token is not None).lower()
    return Response(200, {}, f"<ListBucketResult>{body}{more}<IsTruncated>{truncated}"
                             "</IsTruncated></ListBucketResult>".encode())


def serve_pages(front, pages):
    """`pages` gives the page for a token, which is empty at first."""
    front.heal()
    return front.inject(lambda exchange: exchange.reply(
        pages(exchange.seen.query.get("continuation-token", ""))), "list")


def test_a_listing_that_gets_nowhere_fails(front, mounted):
    counter = itertools.count()
    for pages, complaint, most in [
        ({"": page("a", "1"), "1": page("b", "1")}.get, "repeats a continuation token", 5),
        (lambda token: page("", (int(token or 0) + 1) % 3), "repeats a continuation token", 12),
        ({"": page("a", "1"), "1": page("b", "2"), "2": page("a", "1")}.get, "out of order", 6),
        ({"": page("ac", "1"), "1": page("", "2"), "2": page("b")}.get, "out of order", 6),
        (lambda token: page("", next(counter)), "over 1000 empty pages", 1004),
    ]:
        rule, logged = serve_pages(front, pages), len(mounted.log())
        with fails_with(errno.EIO):
            os.listdir(mounted.path)
        assert complaint in mounted.log()[logged:] and rule.fired <= 2 * most


def test_a_listing_may_pause_and_repeat_its_last_name(front, mounted):
    serve_pages(front, {"": page(["a", "b:%"], "1:+"), "1:+": page("", "2"),
                        "2": page(["b:%", "c"])}.get)
    assert os.listdir(mounted.path) == ["a", "b:%", "c"]


def nested(depth):
    return page(more="<x>" * (depth - 1) + "</x>" * (depth - 1))


def padded_headers(size):
    return Response(200, {f"x-pad-{n}": "x" * 1000 for n in range(size // 1024)}, page().body)


def test_a_reply_past_a_limit_is_refused_quickly(gateway_bucket, front, mount):
    # After the ttl, the stat in opendir(3) would list the directory too.
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", ttl="1h")
    for within, past, complaint in [
        (page(more=" " * (15 * MiB)), page(more=" " * (16 * MiB)), "body is too long"),
        (padded_headers(120 << 10), padded_headers(136 << 10), "headers are too long"),
        (nested(16), nested(17), "nested"),
    ]:
        serve_pages(front, lambda token: within)
        assert os.listdir(mounted.path) == []
        rule = serve_pages(front, lambda token: past)
        with fails_with(errno.EIO):
            os.listdir(mounted.path)
        assert re.search(f'list "": .*{complaint}', mounted.log()) and rule.fired <= 2
