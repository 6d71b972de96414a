"""What other nodes see of a rename, and what a rename makes of their changes."""

import os
import time

import pytest

from harness import faults, run
from harness.synthetic import Stored, Synthetic
from support.mounts import on_key

SHARDS = [f"shard{number:02}" for number in range(12)]
MARKER = ".metadata"  # which sorts first, and is larger than the shards


def write_checkpoint(directory):
    directory.mkdir(parents=True)
    for name in SHARDS:
        (directory / name).write_text("x")
    (directory / MARKER).write_text("complete")


def on_arrival(front, key, look):
    """Gives a list of what look() returns whenever a write of this key is on its way."""
    seen = []

    def fault(exchange):
        seen.append(look())
        front.answer(exchange)

    front.inject(fault, "copy", "put", when=on_key(key))
    return seen


def shards_in(bucket, directory):
    return lambda: [key.removeprefix(directory) for key in bucket.keys()
                    if key.startswith(f"{directory}shard")]


@pytest.mark.each_store
@pytest.mark.parametrize("writer", ["this node", "another"])
def test_the_marker_arrives_last_and_leaves_first(bucket, front, mount, writer):
    top = mount(bucket, endpoint=front.endpoint, rdma="off").path
    write_checkpoint((top if writer == "this node" else mount(bucket).path) / "tmp")
    seen = on_arrival(front, f"step/{MARKER}", shards_in(bucket, "step/"))
    (top / "tmp").rename(top / "step")
    assert seen == [SHARDS]
    assert front.seen("delete", "delete_many")[0].key == f"tmp/{MARKER}"


@pytest.mark.parametrize("attrs", ["on", "off"])
def test_the_order_on_this_node_outlasts_changes_of_attributes(bucket, front, mount, attrs):
    top = mount(bucket, endpoint=front.endpoint, rdma="off", attrs=attrs).path
    write_checkpoint(top / "tmp")
    os.utime(top / "tmp" / MARKER, (1, 1))
    os.utime(top / "tmp" / SHARDS[0], (time.time() + 1000,) * 2)
    for old, new in ("tmp", "step"), ("step", "best"):
        seen = on_arrival(front, f"{new}/{MARKER}", shards_in(bucket, f"{new}/"))
        (top / old).rename(top / new)
        assert seen == [SHARDS]


@pytest.mark.each_store
def test_each_subdirectory_gets_its_marker_last(bucket, front, mount):
    theirs = mount(bucket).path
    for part in "model", "optimizer":
        write_checkpoint(theirs / "tmp" / part)
        os.utime(theirs / "tmp" / part / MARKER, (1, 1))
        time.sleep(1)  # the store's times then put the two in different seconds
    top = mount(bucket, endpoint=front.endpoint, rdma="off").path
    front.inject(faults.delay(0.3), "copy", when=lambda request: "shard" in request.key)
    seen = [on_arrival(front, f"step/{part}/{MARKER}", shards_in(bucket, f"step/{part}/"))
            for part in ("model", "optimizer")]
    (top / "tmp").rename(top / "step")
    assert seen == [[SHARDS], [SHARDS]]


@pytest.mark.threads
def test_the_newest_of_thousands_is_found(synthetic):
    names = [f"{number:04}" for number in range(2100)]
    store = Synthetic({f"tmp/{name}": Stored(0 if name == "0007" else 1) for name in names})
    mounted, front = synthetic(store, release=True, attrs="off")
    seen = on_arrival(front, "step/0007", lambda: len(store.keys))
    (mounted.path / "tmp").rename(mounted.path / "step")
    assert seen == [2 * len(names) - 1] and store.keys == [f"step/{name}" for name in names]
    assert front.seen("delete", "delete_many")[0].key == "tmp/0007"


@pytest.mark.parametrize("renamed", [False, True], ids=["in place", "renamed"])
def test_a_queued_marker_does_not_overtake_its_shards(bucket, front, mount, cache_dir, renamed):
    mounted = mount(bucket, endpoint=front.endpoint, commit="background", cache_dir=cache_dir,
                    rdma="off")

    def slowly(exchange):
        time.sleep(0.2)
        front.answer(exchange)

    front.inject(slowly, "copy", "put", when=on_key(f"step/{SHARDS[-1]}"))
    seen = on_arrival(front, f"step/{MARKER}", shards_in(bucket, "step/"))
    write_checkpoint(mounted.path / ("tmp" if renamed else "step"))
    if renamed:
        (mounted.path / "tmp").rename(mounted.path / "step")
    run(mounted.program, "sync", mounted.path)
    assert seen == [SHARDS]


def test_a_name_can_be_renamed_to_itself_while_another_node_replaces_it(bucket, front, mount):
    bucket.put("x", b"0")
    top = mount(bucket, endpoint=front.endpoint, ttl=0).path
    versions = (b"%d" % number for number in range(1, 100))

    def replace_first(exchange):
        bucket.put("x", next(versions))
        front.answer(exchange)

    front.inject(replace_first, "head", when=on_key("x"))
    (top / "x").rename(top / "x")
    front.heal()
    assert (top / "x").read_bytes() == bucket.get("x") != b"0"
    assert (top / "x").stat().st_nlink == 1
