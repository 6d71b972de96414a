"""`s3rdmafs sync` and syncfs(2)."""

import errno
import os
import subprocess

import pytest

from harness import MiB, faults, program, run, wait_until
from harness.mount import FuseMount
from support.mounts import STORE_AFTER_CLOSE, Gate, fails_with, libc, on_key, python


def sync(*paths):
    result = run(program("s3rdmafs"), "sync", *paths, check=False)
    return result.returncode, result.stderr


@pytest.mark.threads
def test_it_waits_for_what_has_been_closed_below_its_path(bucket, front, mount, cleanup):
    bucket.fill({"d/f": b"data", "e/f": b"data"})
    mounted = mount(bucket, endpoint=front.endpoint)
    cleanup.callback((gate := Gate()).open)
    front.inject(gate, "put", when=on_key("d/f"))
    run(*python(STORE_AFTER_CLOSE), mounted.path / "d/f")
    assert sync(mounted.path / "e", mounted.path / "e/f") == (0, "")
    command = subprocess.Popen([mounted.program, "sync", mounted.path / "d"])
    gate.await_requests()
    with pytest.raises(subprocess.TimeoutExpired):
        command.wait(0.5)
    gate.open()
    assert command.wait(60) == 0 and bucket.get("d/f") == b"late"


def test_it_publishes_nothing_that_is_being_written(gateway_bucket, mount):
    gateway_bucket.put("old", b"good")
    mounted = mount(gateway_bucket)
    with open(mounted.path / "old", "wb", 0) as old, open(mounted.path / "new", "wb", 0) as new:
        old.write(b"half"), new.write(b"half")
        assert sync(mounted.path) == (0, "")
        assert (gateway_bucket.keys(), gateway_bucket.get("old")) == (["old"], b"good")


def test_it_fails_while_a_file_below_its_path_is_kept(gateway_bucket, proxy, mount, tmp_path):
    gateway_bucket.fill({"d/": b"", "d2/": b""})
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    front.inject(faults.error(403, "AccessDenied"), "put", when=on_key("d2/f"))
    with fails_with(errno.EACCES):
        (mounted.path / "d2/f").write_bytes(b"data")
    assert sync(mounted.path / "d") == (0, "")
    assert sync(mounted.path / "d2") == (1, f's3rdmafs: error: "{mounted.path}/d2": 1 file is not '
                                            'in the bucket; see "s3rdmafs recover"\n')
    assert "not an s3rdmafs mount" in sync(tmp_path)[1]
    assert sync()[0] == 2


@pytest.mark.threads
def test_it_and_the_rename_of_a_directory_do_not_wait_for_each_other(gateway_bucket, proxy, mount,
                                                                     cleanup):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    (mounted.path / "d").mkdir()
    files = [os.open(mounted.path / f"d/{n}", os.O_WRONLY | os.O_CREAT) for n in range(40)]
    writer = subprocess.Popen(
        [*python("input(); [os.write(int(n), b'x') for n in sys.argv[1:]]; print(flush=True)\n"
                 "sys.stdin.read()"), *map(str, files)],
        pass_fds=files, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    cleanup.callback(writer.communicate)
    list(map(os.close, files))
    os.write(writer.stdin.fileno(), b"\n")
    writer.stdout.readline()
    cleanup.callback((gate := Gate()).open)
    front.inject(gate, "copy", "put", when=on_key("e/"))
    mover = subprocess.Popen(["mv", mounted.path / "d", mounted.path / "e"])
    gate.await_requests()
    command = subprocess.Popen([mounted.program, "sync", mounted.path])
    with pytest.raises(subprocess.TimeoutExpired):
        command.wait(0.5)
    gate.open()
    assert (mover.wait(60), command.wait(60)) == (0, 0)
    assert gateway_bucket.sizes() == {"e/": 0, **{f"e/{n}": 1 for n in range(40)}}


class BlockMount(FuseMount):
    """A mount of the type fuseblk, to which every kernel from 5.18 on sends a syncfs."""

    MOUNT = """import ctypes
device, fuse = sys.argv[1], os.open("/dev/fuse", os.O_RDWR)
assert not ctypes.CDLL(None).mount(device.encode(), sys.argv[2].encode(), b"fuseblk", 0,
                                   b"fd=%d,rootmode=40000,user_id=0,group_id=0" % fuse)
os.dup2(fuse, 9)
os.execv(sys.argv[3], sys.argv[3:])"""

    def __init__(self, path, device, bucket):
        super().__init__(path, [*python(self.MOUNT), device, path, program("s3rdmafs"), "-f",
                                f"s3://{bucket.name}", "/dev/fd/9", "-o",
                                f"endpoint={bucket.server.endpoint},rdma=off"],
                         {"TMPDIR": str(path.parent)})


def test_syncfs_stores_all_but_a_rewrite(gateway_bucket, tmp_path, cleanup):
    gateway_bucket.put("old", b"good")
    (tmp_path / "image").write_bytes(bytes(MiB))
    device = run("losetup", "--find", "--show", tmp_path / "image").stdout.strip()
    cleanup.callback(run, "losetup", "--detach", device)
    cleanup.callback((mounted := BlockMount(tmp_path / "mnt", device, gateway_bucket)).unmount)
    mounted.start()
    wait_until(lambda: "mounted" in mounted.log(), "the daemon")
    with open(mounted.path / "old", "wb", 0) as old, open(mounted.path / "new", "wb", 0) as new:
        old.write(b"half"), new.write(b"data")
        assert libc.syncfs(new.fileno()) == 0
        assert (gateway_bucket.get("new"), gateway_bucket.get("old")) == (b"data", b"good")
