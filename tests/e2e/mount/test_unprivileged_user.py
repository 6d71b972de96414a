"""An ordinary user's mount. The guest lets a test change who may open /dev/fuse."""

import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import is_mounted, program, run

pytestmark = pytest.mark.guest

USER = 65534  # fusermount3 wants one that has a name
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]


@pytest.fixture
def home(cleanup):
    """The user's directory, with the program and a mount point in it."""
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/run/disk")))
    shutil.copy(program("s3rdmafs"), path)
    (path / "mnt").mkdir()
    for each in (path, path / "mnt"):
        os.chown(each, USER, USER)
    cleanup.callback(os.chmod, "/dev/fuse", os.stat("/dev/fuse").st_mode)
    cleanup.callback(run, "umount", "--lazy", path / "mnt", check=False)
    return path


def test_an_ordinary_user_mounts_works_and_unmounts(gateway_bucket, home):
    command, path = [*AS_USER, "prlimit", "--memlock=8388608", home / "s3rdmafs"], home / "mnt"

    def mount(where=path, options="rdma=off"):
        return run(*command, gateway_bucket.name, where, "-o",
                   f"endpoint={gateway_bucket.server.endpoint},mem=64M,{options}", check=False,
                   env={"TMPDIR": str(home)})

    def expect(result, cause):
        assert result.returncode == 1
        assert re.fullmatch(f"s3rdmafs: error: .*{cause}\n", result.stderr)

    os.chmod("/dev/fuse", 0o600)
    expect(mount(), "Permission denied; run as root, or have /dev/fuse given mode 666")
    os.chmod("/dev/fuse", 0o666)
    expect(mount("/mnt"), "Permission denied; use a directory of your own, or mount as root")
    expect(mount(options="rdma=off,allow_other"), '"user_allow_other" to /etc/fuse.conf')

    assert mount(options="rdma=auto").returncode == 0
    run(*AS_USER, "cp", "/etc/passwd", path / "f")
    assert gateway_bucket.get("f") == Path("/etc/passwd").read_bytes()
    report = json.loads(run(program("s3rdmafs"), "status", "--json", path).stdout)  # as root
    assert os.stat(f"/proc/{report['pid']}").st_uid == USER
    assert run(*command, "umount", path).stderr == ""
    assert not is_mounted(path)

    assert mount().returncode == 0
    os.kill(json.loads(run(*command, "status", "--json", path).stdout)["pid"], signal.SIGKILL)
    assert "whose daemon had died" in run(*command, "umount", path).stderr
    assert not is_mounted(path)
