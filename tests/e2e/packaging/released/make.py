"""Makes the archive. Run it as root, with a build of the released commit in DIRECTORY:

    S3RDMAFS_BUILD=DIRECTORY PYTHONPATH=tests:tests/e2e/packaging python3 -m released.make
"""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from harness import Gateway, Mount, isolate, run, wait_until

from . import ARCHIVE, BUCKET, HOST, LARGE, PORT, SMALL, TAR


def write_files(top):
    (top / "d").mkdir(0o750)
    (top / "d/small").write_bytes(SMALL)
    os.chown(top / "d/small", 1234, 5678)
    os.chmod(top / "d/small", 0o640)
    os.setxattr(top / "d/small", "user.tag", b"\0value")
    os.utime(top / "d/small", ns=(0, 1_700_000_000_123_456_789))
    (top / "d/link").symlink_to("small")
    (top / "draft").write_bytes(LARGE)
    (top / "draft").rename(top / "large")  # only a copy keeps its ETag when the root is moved


def lose_races(mounted):
    mounted.bucket.put("patched", LARGE)
    for name, offset in ("whole", 0), ("patched", 7):
        file = os.open(mounted.path / name, os.O_WRONLY | os.O_CREAT)
        os.pwrite(file, b"the loser", offset)
        mounted.bucket.put(name, b"the winner")
        with contextlib.suppress(OSError):
            os.close(file)


def crash_in_an_upload(mounted):
    file = os.open(mounted.path / "crashed", os.O_WRONLY | os.O_CREAT)
    os.write(file, LARGE)
    wait_until(mounted.bucket.uploads, "the upload")
    time.sleep(1)
    mounted.kill()
    with contextlib.suppress(OSError):
        os.close(file)


def main(work):
    isolate()
    gateway = Gateway(work, HOST, port=PORT)
    gateway.start()
    mounted = Mount(work / "mnt", gateway.make_bucket(BUCKET), cache_dir=work / "cache",
                    part_size="5M", rdma="off")
    try:
        mounted.start()
        write_files(mounted.path)
        mounted.remount()
        run(mounted.program, "warm", mounted.path)
        lose_races(mounted)
        crash_in_an_upload(mounted)
    finally:
        mounted.kill()
        gateway.stop()
    run(*TAR, "-cf", ARCHIVE, "-C", work, "root", "cache")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
