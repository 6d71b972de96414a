"""Random work on names and attributes, against a local directory."""

import os
import random

import pytest

from harness.trees import describe
from support import noise

SEED = int(os.environ.get("S3RDMAFS_TEST_SEED", random.randrange(1 << 32)))
STEPS = 4 * int(os.environ.get("S3RDMAFS_TEST_STEPS", 120))
FIELDS = "content", "mode", "xattrs"


class Side:
    """One of the two trees, and the files that are open in it."""

    def __init__(self, root):
        self.root, self.files = root, []

    def step(self, choose):
        """Return what the operation gives, or its errno."""
        def path():
            return self.root.joinpath(*choose.choices("abc", k=choose.choice([1, 1, 2, 2, 3])))

        def data():
            return noise(choose.choice([0, 10, 5000]), choose.random())

        def opened():
            return choose.choice(self.files) if self.files else -1

        try:
            return choose.choice([
                lambda: path().mkdir(),
                lambda: path().mkdir(),
                lambda: path().rmdir(),
                lambda: path().unlink(),
                lambda: os.rename(path(), path()),
                lambda: os.rename(path(), path()),
                lambda: path().symlink_to("nowhere/" + "x" * choose.randrange(9)),
                lambda: path().write_bytes(data()),
                lambda: path().read_bytes(),
                lambda: path().chmod(0o700 + choose.randrange(64)),
                lambda: os.setxattr(path(), f"user.{choose.randrange(2)}", data()[:10]),
                lambda: sorted(os.listdir(path().parent)),
                lambda: path().lstat().st_mode,
                lambda: self.files.append(os.open(path(), os.O_RDWR | os.O_CREAT, 0o700)),
                lambda: os.pwrite(opened(), data(), choose.randrange(9000)),
                lambda: os.pread(opened(), 1 << 20, 0),
                lambda: os.fchmod(opened(), 0o700 + choose.randrange(64)),
                lambda: os.close(self.files.pop(0)) if self.files else None,
            ])()
        except OSError as error:
            return os.strerror(error.errno)

    def close(self):
        while self.files:
            os.close(self.files.pop())


@pytest.mark.parametrize("ttl", [0, "inf"])
def test_random_work_matches_a_local_directory(bucket, mount, tmp_path, cleanup, ttl):
    mounted = mount(bucket, ttl=ttl)
    sides = Side(mounted.path / "top"), Side(tmp_path / "top")
    for side in sides:
        side.root.mkdir()
        cleanup.callback(side.close)
    for step in range(STEPS):
        ours, local = (side.step(random.Random(f"{SEED} {step}")) for side in sides)
        assert ours == local, f"step {step} of S3RDMAFS_TEST_SEED={SEED}"
    sides[0].close()
    mounted.remount()
    assert describe(sides[0].root, FIELDS) == describe(sides[1].root, FIELDS), f"seed {SEED}"
