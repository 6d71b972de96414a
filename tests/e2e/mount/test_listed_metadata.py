"""Where the store lists metadata, looking at a tree needs no HEADs, and loses nothing by that."""

import json
import os
import stat
import time

import pytest

from harness import run
from harness.trees import describe, shell
from support.mounts import counting

FEW = 16  # requests that the mount may need to recognise an access pattern


@pytest.fixture(params=["gateway", pytest.param("minio", marks=pytest.mark.minio)])
def lister(request, new_bucket):
    """A bucket on each store that lists metadata."""
    return new_bucket(request.getfixturevalue(request.param))


def test_a_listing_shows_all_that_a_head_does(lister, mount):
    writer = mount(lister)
    shell(writer.path, """
        for d in top/{c,d}/{x,y}; do
            mkdir -p -m 750 $d; echo data >$d/f; chmod 640 $d/f; : >$d/empty; ln -s f $d/link
        done""")
    os.setxattr(writer.path / "top/d/y/f", "user.Note", b"\0text")
    fields = "mode", "owner", "mtime", "xattrs"
    expected = describe(mount(lister, ttl=0).path, fields)
    mounted = mount(lister, ttl=60)
    with counting(mounted) as made:
        assert describe(mounted.path, fields) == expected
    assert made["head"] <= 7  # one for each directory
    assert made["get"] == 4  # the contents of each file, and none for a link


@pytest.mark.parametrize("command", ["ls -lR top", "du -s top", "find top -type f"])
def test_a_walk_needs_no_head_for_a_file(lister, mount, command):
    lister.fill({f"top/{folder}/{name}": b"x" for folder in range(10) for name in range(20)})
    mounted = mount(lister, ttl=60)
    with counting(mounted) as made:
        shell(mounted.path, command)
    assert made["head"] <= FEW and made["list"] <= 11 + FEW


@pytest.mark.threads
def test_files_from_an_index_are_looked_at_through_listings(gateway_bucket, mount):
    """This is what `git status` does, first on a new mount and then once the ttl has passed."""
    names = [f"{folder}/{name:03}" for folder in range(30) for name in range(12)]
    gateway_bucket.fill(dict.fromkeys(names, b"x"))
    mounted = mount(gateway_bucket, ttl=2)
    for pause in 2, 0:
        with counting(mounted) as made:
            for path in (mounted.path / name for name in names):
                assert path.parent.is_dir() and path.lstat().st_size == 1
        assert made["head"] <= FEW and made["list"] <= 30 + FEW
        time.sleep(pause)


def test_only_a_program_that_wants_attributes_gets_inodes(gateway_bucket, mount):
    gateway_bucket.fill({f"d/{number:04}": b"x" for number in range(600)})
    mounted = mount(gateway_bucket, ttl=60)
    assert len(run("find", mounted.path, "-type", "f").stdout.split()) == 600
    assert mounted.status()["inodes"] == 2
    run("ls", "-l", mounted.path / "d")
    status = json.loads(run(mounted.program, "status", "--json", mounted.path).stdout)
    assert status["inodes"] == 602 and status["calls"]["lookup"]["count"] < 400


@pytest.mark.parametrize("read_first", [False, True], ids=["listed", "read"])
def test_a_listing_shows_attributes_that_changed_under_the_same_etag(lister, mount, read_first):
    def store(mode):
        for key in "d/", "d/a", "d/b":
            lister.put(key, b"" if key == "d/" else b"x", Metadata={"mode": str(mode)})

    def modes():
        return {stat.S_IMODE(path.stat().st_mode) for path in [*top.iterdir(), top]}

    store(0o700)
    top = mount(lister, ttl=0.5).path / "d"
    if read_first:
        assert [(top / name).read_bytes() for name in "ab"] == [b"x"] * 2
    assert modes() == {0o700}
    store(0o755)
    time.sleep(0.5)
    assert modes() == {0o755}


@pytest.mark.parametrize("change", ["chmod 700 d/f", "echo more >>d/f", "mv d/f d/g; mv d/g d/f",
                                    "chmod 700 d"])
def test_a_change_keeps_the_fields_that_a_listing_leaves_out(lister, mount, change):
    for key, body in ("d/", b""), ("d/f", b"x"):
        lister.put(key, body, CacheControl="no-cache")
    shell(mount(lister, ttl="inf").path, f"ls -l d; {change}")
    assert {lister.head(key)["CacheControl"] for key in ("d/", "d/f")} == {"no-cache"}
