"""A mount that is shared with containers, and a daemon that runs in one."""

import errno
import json
import os
import subprocess

import pytest

from harness import faults, is_mounted, program, run
from support import fails_with, noise, on_key

GUEST = 4242
AS_GUEST = ["setpriv", f"--reuid={GUEST}", f"--regid={GUEST}", "--clear-groups"]


def container(*mounts):
    """bubblewrap, with a root of its own and no /dev/fuse. It has the program as /s3rdmafs."""
    system = [word for path in ("/usr", "/etc", "/bin", "/lib", "/lib64", "/sys")
              for word in ("--ro-bind-try", path, path)]
    return ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", *system, "--proc",
            "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/var/tmp", "--chmod", "755",
            "/var", "--ro-bind", program("s3rdmafs"), "/s3rdmafs", "--chdir", "/", *mounts,
            *AS_GUEST]


def test_another_uid_works_through_a_bind_mount(gateway_bucket, mount, proxy):
    front, data = proxy(gateway_bucket.server), noise(9 << 20)
    gateway_bucket.put("input", data)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, allow_other=True)
    for name, mode in {"shared": 0o1777, "private": 0o700}.items():
        (mounted.path / name).mkdir()
        (mounted.path / name).chmod(mode)
    front.inject(faults.error(403, "AccessDenied"), "put", when=on_key("private/secret"))
    with fails_with(errno.EACCES):
        (mounted.path / "private/secret").touch()

    result = run(*container("--bind", mounted.path, "/data"), "--no-new-privs", "sh", "-ec", """
        cp /data/input /data/shared/output; cmp /data/input /data/shared/output
        ls /data/private || echo >/data/input || /s3rdmafs status --json /data""")
    assert result.stderr.count("Permission denied") == 2
    assert json.loads(result.stdout)["failed_files"] == 1 and "secret" not in result.stdout
    assert "private/secret" in mounted.status()["last_failed_file"]
    assert gateway_bucket.get("shared/output") == data
    assert (mounted.path / "shared/output").stat().st_uid == GUEST


def test_without_allow_other_another_uid_is_shut_out(gateway_bucket, mount):
    result = run(*container("--bind", mount(gateway_bucket).path, "/data"), "ls", "/data",
                 check=False)
    assert result.returncode and "Permission denied" in result.stderr


@pytest.fixture
def unprivileged(gateway_bucket, mount, cleanup):
    """unprivileged(options): a path that we have mounted, and its daemon, in a container."""
    def make(options):
        path = mount(gateway_bucket, start=False).path
        with open("/dev/fuse", "r+b", buffering=0) as connection:
            number = connection.fileno()
            subprocess.run(["mount", "-i", "-t", "fuse.s3rdmafs", "bucket", path, "-o",
                            f"fd={number},rootmode=40000,user_id={GUEST},group_id={GUEST},"
                            "allow_other,default_permissions,nosuid,nodev"],
                           pass_fds=[number], check=True, timeout=60)
            daemon = subprocess.Popen(
                ["timeout", "200", *container(), "--no-new-privs", "--bounding-set=-all",
                 "/s3rdmafs", gateway_bucket.name, "-o",
                 f"endpoint={gateway_bucket.server.endpoint},{options}", f"/dev/fd/{number}", "-f"],
                pass_fds=[number])
        cleanup.callback(daemon.terminate)
        return path, daemon
    return make


def test_a_daemon_with_no_privileges_serves_a_passed_descriptor(gateway_bucket, unprivileged):
    path, daemon = unprivileged("rdma=off")
    data = noise(9 << 20)
    (path / "f").write_bytes(data)
    assert gateway_bucket.get("f") == data
    gateway_bucket.put("g", data[:99])
    assert (path / "g").read_bytes() == data[:99] and (path / "g").stat().st_uid == GUEST
    assert run(program("s3rdmafs"), "umount", path).stderr == ""
    assert daemon.wait(60) == 0 and not is_mounted(path)


def test_allow_other_alone_is_warned_of(unprivileged, capfd):
    """mount.fuse3's drop_privileges would mount it just so."""
    path, _ = unprivileged("rdma=off,allow_other")
    assert os.listdir(path) == []
    assert "every user can change every file" in capfd.readouterr().err


def test_ro_holds_though_the_parent_mounted_rw(gateway_bucket, unprivileged):
    gateway_bucket.put("f", b"data")
    path, _ = unprivileged("rdma=off,ro")
    for change in ((path / "new").touch, (path / "new").mkdir, (path / "f").unlink,
                   lambda: os.truncate(path / "f", 0), lambda: open(path / "f", "a"),
                   lambda: (path / "f").chmod(0o600), lambda: (path / "f").rename(path / "g")):
        with fails_with(errno.EROFS):
            change()
    assert (path / "f").read_bytes() == b"data" and gateway_bucket.keys() == ["f"]


@pytest.mark.parametrize("redirection", ["3>&-", "3<>/dev/null", "3<>/dev/fuse"])
def test_a_descriptor_that_nobody_mounted_is_refused(gateway_bucket, redirection):
    result = run("sh", "-c", f'"$@" {redirection}', "sh", program("s3rdmafs"), gateway_bucket.name,
                 "/dev/fd/3", "-o", f"endpoint={gateway_bucket.server.endpoint}", check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "/dev/fd/3 is no fresh FUSE connection; the parent must open /dev/fuse" in result.stderr
