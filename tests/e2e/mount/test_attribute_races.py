"""A commit keeps the changes of attributes that another node has made while the file was open."""

import os
import stat

import pytest

from support.mounts import PART, noise


@pytest.fixture
def nodes(bucket, mount):
    return mount(bucket, ttl=0), mount(bucket, ttl=0)


def attributes(path):
    info = path.stat()
    return (stat.S_IMODE(info.st_mode), info.st_uid,
            {name: os.getxattr(path, name) for name in os.listxattr(path)})


@pytest.mark.parametrize("mode, size", [("ab", 5), ("wb", 5), ("wb", 2 * PART + 1)],
                         ids=["append", "rewrite", "upload under way"])
@pytest.mark.each_store
def test_a_close_undoes_no_chmod_chown_or_xattr(bucket, nodes, mode, size):
    ours, theirs = (node.path / "f" for node in nodes)
    ours.write_bytes(b"old")
    os.setxattr(ours, "user.removed", b"1")
    os.utime(ours, (1, 1))
    with open(ours, mode, 0) as file:
        file.write(noise(size))
        os.setxattr(ours, "user.ours", b"2")
        os.chown(theirs, 1234, -1)
        theirs.chmod(0o4700)
        os.setxattr(theirs, "user.theirs", b"3")
        os.removexattr(theirs, "user.removed")
    assert bucket.get("f") == b"old" * (mode == "ab") + noise(size)
    assert attributes(ours) == attributes(theirs) == (
        0o700, 1234, {"user.ours": b"2", "user.theirs": b"3"})
    assert theirs.stat().st_mtime > 1


def test_of_two_changes_to_one_attribute_the_later_commit_wins(nodes):
    ours, theirs = (node.path / "f" for node in nodes)
    ours.write_bytes(b"old")
    with open(ours, "ab", 0) as file:
        file.write(b"er")
        ours.chmod(0o640)
        theirs.chmod(0o600)
    assert attributes(theirs)[0] == 0o640


@pytest.mark.each_store
def test_a_chmod_that_changes_the_etag_is_not_undone_either(bucket, nodes):
    """Some stores give the copy of a large object a new ETag."""
    ours, theirs = (node.path / "f" for node in nodes)
    ours.write_bytes(old := noise(PART + 1))
    file = os.open(ours, os.O_WRONLY | os.O_APPEND)
    os.write(file, b"more")
    theirs.chmod(0o600)
    os.close(file)
    assert (bucket.get("f"), attributes(theirs)[0]) == (old + b"more", 0o600)
