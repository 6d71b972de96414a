"""What a cache_dir holds follows its store through changes to endpoint=, and no other store."""

import errno

import pytest

from harness import faults, run, wait_until
from support.mounts import PART, causes, fails_with, moved, noise, on_key


@pytest.fixture
def through(gateway_bucket, mount, cache_dir):
    """through(server, ...): a mount of the bucket with those endpoints, on the one cache_dir."""
    def make(*servers, **options):
        return mount(gateway_bucket, endpoint="+".join(each.endpoint for each in servers),
                     **{"cache_dir": cache_dir, "rdma": "off", "mem": "32M", **options})
    gateway_bucket.put("f", b"data")
    return make


def is_warm(mounted):
    run(mounted.program, "warm", mounted.path / "f")
    fetched = moved(mounted, "get")
    mounted.unmount()
    return not fetched


def keep_a_change(mounted, front):
    front.inject(faults.error(403, "AccessDenied"), "put", when=on_key("out"))
    with fails_with(errno.EACCES):
        (mounted.path / "out").write_bytes(b"results")
    front.heal()


def test_a_list_may_grow_and_be_reordered(gateway, proxy, through):
    a, b, c = (proxy(gateway) for _ in range(3))
    assert not is_warm(through(a, b, ro=True))
    assert is_warm(through(b, a, ro=True))
    assert is_warm(through(c, b, a, ro=True))
    assert not is_warm(through(b, c, ro=True))


def test_an_added_endpoint_stands_in_once_it_has_been_compared(gateway, proxy, through, cache_dir):
    a, b, c = (proxy(gateway) for _ in range(3))
    assert not is_warm(through(a))
    [record] = cache_dir.glob("*/origins-1")
    with open(record, "a") as file:
        file.write("\n0badf00d cut sho")
    mounted = through(b, a)
    wait_until(lambda: mounted.status()["servers_up"] == 2, "both to be in use")
    mounted.unmount()
    a.go_down()
    assert is_warm(through(a, b))
    assert not is_warm(through(a, c))


def test_another_store_in_the_list_gets_nothing(gateway_bucket, new_gateway, proxy, through):
    front, other = proxy(gateway_bucket.server), new_gateway()
    stranger = other.make_bucket(gateway_bucket.name)
    keep_a_change(through(front), front)
    mounted = through(other, front)
    assert causes(mounted) == [("out", "refused")]
    assert through(other).kept() == []
    front.go_down()
    assert through(other, front).kept() == []
    front.heal()
    mounted.recover("--store", mounted.kept()[0]["id"])
    assert (gateway_bucket.get("out"), stranger.keys()) == (b"results", [])


def test_kept_changes_are_found_without_a_cache_dir(gateway, proxy, through):
    keep_a_change(through(front := proxy(gateway), cache_dir=None), front)
    assert causes(through(gateway, front, cache_dir=None)) == [("out", "refused")]


def test_an_upload_is_aborted_without_the_record(gateway_bucket, proxy, through, cache_dir):
    mounted = through(front := proxy(gateway_bucket.server))
    with pytest.raises(OSError), open(mounted.path / "large", "wb", 0) as file:
        file.write(noise(2 * PART + 1))
        wait_until(lambda: list(cache_dir.glob("*/uploads/*")), "the upload to be recorded")
        mounted.kill()
    [record] = cache_dir.glob("*/origins-1")
    record.unlink()
    assert gateway_bucket.uploads()
    through(gateway_bucket.server, front)
    wait_until(lambda: not gateway_bucket.uploads(), "the upload to be aborted")


def leave_a_queue(mounted, front):
    front.inject(faults.error(500, "InternalError"), "put", when=on_key("out"))
    (mounted.path / "out").write_bytes(b"results")
    mounted.kill()


def finish_the_queue(mounted):
    run(mounted.program, "sync", mounted.path)
    mounted.unmount()
    return mounted.log()


def test_a_queue_follows_its_store_or_is_pointed_out(gateway_bucket, proxy, through):
    a, b = (proxy(gateway_bucket.server) for _ in range(2))
    leave_a_queue(through(a, commit="background"), a)
    advice = f"mount with endpoint={a.endpoint}\n"
    assert advice in finish_the_queue(through(b))
    assert "out" not in gateway_bucket.keys()
    a.heal()
    assert "mount with" not in finish_the_queue(through(proxy(gateway_bucket.server), a))
    assert gateway_bucket.get("out") == b"results"
    assert "mount with" not in finish_the_queue(through(b))


def test_a_url_that_led_to_another_store_never_stands_in(gateway_bucket, new_gateway, proxy,
                                                         through):
    front, other = proxy(gateway_bucket.server), new_gateway()
    stranger = other.make_bucket(gateway_bucket.name)
    mounted = through(front, other)
    wait_until(lambda: "the same store" in mounted.log(), "the comparison")
    mounted.unmount()
    leave_a_queue(through(front, other, commit="background"), front)
    front.go_down()
    finish_the_queue(through(front, other))
    assert stranger.keys() == []
    front.heal()
    finish_the_queue(through(front, other))
    assert (gateway_bucket.get("out"), stranger.keys()) == (b"results", [])
