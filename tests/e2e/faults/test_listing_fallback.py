"""A directory is listed, and shows the right attributes, even if listing its metadata fails."""

import os

import pytest

from harness import MiB, faults
from support.raw_s3 import call


def asks_for_metadata(request):
    return "metadata" in request.query


def modes(directory):
    return {entry.name: entry.stat().st_mode for entry in os.scandir(directory)}


def too_long(response):
    response.body += b" " * 16 * MiB


@pytest.mark.parametrize("fault, remembered", [
    (faults.error(501, "NotImplemented"), True),
    (faults.error(400, "InvalidArgument"), True),
    (faults.error(403, "AccessDenied"), False),
    (faults.error(500, "InternalError"), False),
    (faults.edit_reply(too_long), False),
], ids=["501", "400", "403", "500", "too long"])
def test_a_store_that_fails_to_list_metadata(gateway_bucket, proxy, mount, fault, remembered):
    for key in "one/f", "two/f":
        gateway_bucket.put(key, Metadata={"mode": "0100600"})
    front = proxy(gateway_bucket.server)
    root = mount(gateway_bucket, endpoint=front.endpoint, ttl=0).path
    rule = front.inject(fault, "list", when=lambda request: (
        asks_for_metadata(request) and "max-keys" not in request.query))
    assert modes(root / "one") == {"f": 0o100600}
    fired = rule.fired
    assert modes(root / "two") == {"f": 0o100600}
    assert fired and (rule.fired == fired) == remembered


def test_a_name_that_minio_lists_as_malformed_xml(minio_bucket, mount):
    headers = {"x-amz-meta-mode": "0100600", "x-amz-meta-a!": "1"}
    assert call(minio_bucket, "PUT", "f", headers).status == 200
    assert b"-A!>" in call(minio_bucket, "GET", "?list-type=2&metadata=true").body
    assert modes(mount(minio_bucket).path) == {"f": 0o100600}
