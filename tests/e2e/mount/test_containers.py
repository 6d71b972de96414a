"""A mount that is shared with containers, and a daemon that runs in one."""

import errno
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import faults, is_mounted, program, run, wait_until
from support.mounts import fails_with, noise, on_key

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
    """unprivileged(options): a path that we have mounted, and its daemon, in a container.

    The kernel gets `flags`. meanwhile(path) is called before the daemon starts.
    """
    def make(options, flags="default_permissions,nosuid,nodev", prefix="", meanwhile=None):
        path = mount(gateway_bucket, start=False).path
        with open("/dev/fuse", "r+b", buffering=0) as connection:
            number = connection.fileno()
            subprocess.run(["mount", "-i", "-t", "fuse.s3rdmafs", "bucket", path, "-o",
                            f"fd={number},rootmode=40000,user_id={GUEST},group_id={GUEST},"
                            f"allow_other,{flags}", "--no-canonicalize"],
                           pass_fds=[number], check=True, timeout=60)
            if meanwhile:
                meanwhile(path)
            daemon = subprocess.Popen(
                ["timeout", "200", *container(), "--no-new-privs", "--bounding-set=-all",
                 "/s3rdmafs", f"{gateway_bucket.name}/{prefix}", "-o",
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


EARLY_CALLER = """
import os, sys
top = os.open(sys.argv[1], os.O_PATH)
os.setgroups([]), os.setgid(int(sys.argv[2])), os.setuid(77)
here = f"/proc/self/fd/{top}"
print(flush=True)
try:
    eval(sys.argv[3])
except PermissionError:
    sys.exit(13)
"""


def test_a_call_made_before_the_daemon_starts_is_held_to_the_modes(gateway_bucket, unprivileged,
                                                                   cleanup):
    """The kernel lets each caller into the top directory before the daemon can ask it to check
    permissions, so the daemon must check them itself."""
    member, stranger, callers = 50, 51, {}
    gateway_bucket.put("home/", Metadata={"mode": "040750", "uid": "1234", "gid": str(member)})
    gateway_bucket.put("home/f", b"data")
    listing, reading = "os.open(here, os.O_RDONLY)", "os.open('f', os.O_RDONLY, dir_fd=top)"
    expected = {(member, listing): 0, (member, reading): 0,
                (stranger, listing): 13, (stranger, reading): 13,
                (member, "os.open('new', os.O_CREAT, dir_fd=top)"): 13,
                (member, "os.open(here, os.O_TMPFILE | os.O_RDWR)"): 13,
                (member, "os.unlink('f', dir_fd=top)"): 13,
                (member, "os.chmod(here, 0o777)"): 13,
                (member, "os.setxattr(here, 'user.a', b'')"): 13}

    def call_early(path):
        for group, call in expected:
            callers[group, call] = caller = cleanup.enter_context(subprocess.Popen(
                [sys.executable, "-Sc", EARLY_CALLER, path, str(group), call],
                stdout=subprocess.PIPE))
            cleanup.callback(caller.kill)
        for caller in callers.values():
            caller.stdout.readline()
            wait_until(lambda: "State:\tR" not in Path(f"/proc/{caller.pid}/status").read_text(),
                       "the call to wait for the daemon")

    unprivileged("rdma=off", flags="suid,dev", prefix="home", meanwhile=call_early)
    assert {case: caller.wait(60) for case, caller in callers.items()} == expected
    assert gateway_bucket.keys() == ["home/", "home/f"]


def test_no_object_is_a_device_though_the_parent_allowed_them(gateway_bucket, unprivileged):
    gateway_bucket.put("null", Metadata={"mode": "020666", "rdev": str(os.makedev(1, 3))})
    path, _ = unprivileged("rdma=off", flags="suid,dev")
    assert (path / "null").stat().st_mode == stat.S_IFREG | 0o666
    with fails_with(errno.EPERM):
        os.mknod(path / "zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    os.mkfifo(path / "fifo")
    assert gateway_bucket.keys() == ["fifo", "null"]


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
