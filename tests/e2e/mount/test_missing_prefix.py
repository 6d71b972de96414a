"""A read-only mount of a prefix that has no keys prints a warning, and still mounts."""

import os

import pytest

from harness import faults, is_mounted


def start_in_background(mounted):
    """Mount as a user would, without -f, and return what the command printed."""
    result = mounted.attempt()
    assert result.returncode == 0 and is_mounted(mounted.path)
    return result.stderr


@pytest.mark.each_store
def test_the_warning_names_the_prefix(bucket, mount):
    bucket.put("imagenet/f", b"data")
    mounted = mount(bucket, prefix="image", ro=True, rdma="off", start=False)
    assert start_in_background(mounted) == (
        f's3rdmafs: warning: the prefix "image/" does not exist in the bucket "{bucket.name}", '
        "so this read-only mount is empty; check its spelling\n")
    assert os.listdir(mounted.path) == []


@pytest.mark.each_store
@pytest.mark.parametrize("key", ["p/", "p/f", "p/a/b/f"])
def test_any_key_under_the_prefix_will_do(bucket, mount, key):
    bucket.put(key)
    assert start_in_background(mount(bucket, prefix="p", ro=True, rdma="off", start=False)) == ""


@pytest.mark.parametrize("options", [{"prefix": "p"}, {"ro": True}], ids=["writable", "no prefix"])
def test_other_mounts_send_no_second_listing(gateway_bucket, mount, proxy, options):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", start=False, **options)
    assert start_in_background(mounted) == ""
    assert len(front.seen("list")) == 1


@pytest.mark.parametrize("fault", [faults.error(403, "AccessDenied"), faults.stall],
                         ids=["forbidden", "silent"])
def test_a_failed_listing_is_no_warning(gateway_bucket, mount, proxy, fault):
    front = proxy(gateway_bucket.server)
    front.inject(faults.none, "list", times=1)  # every mount needs its first listing
    front.inject(fault, "list")
    mounted = mount(gateway_bucket, prefix="p", ro=True, endpoint=front.endpoint, rdma="off",
                    timeout="1s", start=False)
    assert start_in_background(mounted) == ""
    assert len(front.seen("list")) > 1


def test_an_empty_page_is_followed_by_the_next(gateway_bucket, mount, proxy):
    def empty_the_page(reply):
        head, _, rest = reply.body.partition(b"<Contents>")
        reply.body = head + rest.partition(b"</Contents>")[2]

    for key in "p/a", "p/b":
        gateway_bucket.put(key)
    front = proxy(gateway_bucket.server)
    front.inject(faults.edit_reply(empty_the_page), "list",
                 when=lambda request: "continuation-token" not in request.query)
    mounted = mount(gateway_bucket, prefix="p", ro=True, endpoint=front.endpoint, rdma="off",
                    start=False)
    assert start_in_background(mounted) == ""
    assert "continuation-token" in front.seen("list")[-1].query
