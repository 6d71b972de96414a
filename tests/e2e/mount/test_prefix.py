"""The top directory of a mount with a prefix has the attributes of that prefix's marker."""

import errno
import os

import pytest

from harness import faults, program, run, wait_until
from support.mounts import Gate, fails_with, on_key

OWNER, STRANGER = 1234, 4242
PRIVATE = {"mode": "040700", "uid": str(OWNER), "gid": str(OWNER)}


def shown(path):
    found = path.stat()
    return found.st_mode & 0o7777, found.st_uid


def may_read(user, mounted):
    """It starts in the mount, as the test's directories are closed to other users."""
    result = run("env", "-C", mounted.path, "setpriv", f"--reuid={user}", f"--regid={user}",
                 "--clear-groups", "cat", "f", check=False)
    assert result.stdout == "data" or "Permission denied" in result.stderr
    return result.returncode == 0


@pytest.fixture
def home(gateway_bucket, proxy):
    """A proxy for a bucket that has the private directory "home"."""
    gateway_bucket.put("home/", Metadata=PRIVATE)
    gateway_bucket.put("home/f", b"data")
    return proxy(gateway_bucket.server)


@pytest.fixture
def mount_home(gateway_bucket, home, mount):
    return lambda **options: mount(gateway_bucket, prefix="home", endpoint=home.endpoint,
                                   allow_other=True, rdma="off", **options)


@pytest.mark.each_store
def test_a_private_prefix_stays_private(bucket, mount):
    bucket.put("home/", Metadata=PRIVATE)
    bucket.put("home/f", b"data")
    mounted = mount(bucket, prefix="home", allow_other=True)
    assert shown(mounted.path) == (0o700, OWNER)
    assert may_read(OWNER, mounted) and not may_read(STRANGER, mounted)


@pytest.mark.each_store
def test_changes_to_the_top_directory_are_stored(bucket, mount):
    bucket.put("home/f", b"data")
    mounted = mount(bucket, prefix="home", rdma="off")
    (mounted.path / "f").unlink()
    assert shown(mounted.path) == (0o755, 0) and bucket.keys() == []
    os.chown(mounted.path, OWNER, OWNER)
    mounted.path.chmod(0o2750)
    os.setxattr(mounted.path, "user.project", b"x")
    mounted.remount()
    assert shown(mounted.path) == (0o2750, OWNER) and bucket.keys() == ["home/"]
    assert os.getxattr(mounted.path, "user.project") == b"x"
    (mounted.path / "new").touch()
    assert (mounted.path / "new").stat().st_gid == OWNER


def test_another_nodes_change_is_seen_and_not_undone(gateway_bucket, mount_home):
    watching, trusting = mount_home(ttl=0), mount_home(ttl="inf")
    gateway_bucket.put("home/", Metadata={**PRIVATE, "mode": "040755"})
    wait_until(lambda: may_read(STRANGER, watching), "the new mode")
    os.chown(trusting.path, STRANGER, -1)
    assert shown(trusting.path) == (0o755, STRANGER)


def test_a_marker_that_cannot_be_read_closes_the_directory(gateway_bucket, home, mount_home):
    refusing = [True]
    gateway_bucket.put("home/", Metadata={**PRIVATE, "mode": "040755"})
    home.inject(faults.error(403, "AccessDenied"), "head",
                when=lambda request: refusing and request.key == "home/")
    mounted = mount_home(ttl="inf")
    assert shown(mounted.path) == (0o700, 0) and not may_read(STRANGER, mounted)
    assert "cannot read the mode and owner of the top directory" in mounted.log()
    with fails_with(errno.EACCES):
        mounted.path.chmod(0o777)
    refusing.clear()
    wait_until(lambda: shown(mounted.path) == (0o755, OWNER), "the marker to be read")


def test_a_refused_head_of_no_marker_closes_nothing(gateway_bucket, home, mount_home):
    gateway_bucket.delete("home/")
    home.inject(faults.error(403, "AccessDenied"), "head", when=on_key("home/"))
    assert may_read(STRANGER, mount_home())


def test_a_silent_store_neither_opens_it_nor_holds_up_status(home, mount_home, cleanup):
    mounted, gate = mount_home(ttl=0), Gate()
    home.inject(gate, "head", when=on_key("home/"))
    cleanup.callback(gate.open)
    run(program("s3rdmafs"), "status", mounted.path)
    assert shown(mounted.path) == (0o700, OWNER) and not may_read(STRANGER, mounted)
    gate.await_requests()
    mounted.unmount()
    assert "top directory" not in mounted.log()
