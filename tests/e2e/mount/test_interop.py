"""The real s3fs and rclone read what we write, and we read what they write."""

import os
import shutil
import stat

import pytest

from harness import ACCESS_KEY, SECRET_KEY, RivalMount, find_tool, run
from harness.trees import OLD, describe, make_tree

pytestmark = pytest.mark.full


def tool(name):
    """The one on PATH comes first, so that the benchmark's newer one is used only on request."""
    return shutil.which(name) or find_tool(name) or name


def without(types, entries):
    """Leave out the entries of these types, which are letters as ls shows them."""
    return {name: entry for name, entry in entries.items() if entry["mode"][0] not in types}


@pytest.fixture
def tree(tmp_path):
    return make_tree(tmp_path / "tree")


@pytest.fixture
def ours(minio_bucket, mount):
    return mount(minio_bucket)


@pytest.fixture
def s3fs(minio_bucket, ours, tmp_path, cleanup):
    path = tmp_path / "s3fs"
    options = (f"url={minio_bucket.server.endpoint},use_path_request_style,use_xattr,"
               f"tmpdir={tmp_path}")
    mounted = RivalMount(path, [tool("s3fs"), minio_bucket.name, path, "-f", "-o", options],
                         env={"AWSACCESSKEYID": ACCESS_KEY, "AWSSECRETACCESSKEY": SECRET_KEY},
                         deadline=ours.deadline)
    cleanup.callback(mounted.unmount)
    mounted.start()
    return mounted


@pytest.fixture
def rclone(minio_bucket):
    return lambda *arguments: run(
        tool("rclone"), *arguments, "--s3-provider", "Minio",
        "--s3-endpoint", minio_bucket.server.endpoint,
        env={"RCLONE_S3_ACCESS_KEY_ID": ACCESS_KEY, "RCLONE_S3_SECRET_ACCESS_KEY": SECRET_KEY})


def test_we_read_what_s3fs_wrote(tree, ours, s3fs):
    run("rsync", "-aX", tree, s3fs.path)  # cp -a sets modes by an ACL, which s3fs only stores
    s3fs.unmount()
    ours.remount()
    assert describe(ours.path / "tree") == describe(tree)


def test_s3fs_reads_what_we_wrote(tree, ours, s3fs):
    run("cp", "-a", tree, ours.path)
    s3fs.remount()
    assert describe(s3fs.path / "tree") == describe(tree)


def test_s3fs_and_we_agree_on_special_files_and_access_times(ours, s3fs):
    kinds = stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR, stat.S_IFBLK, stat.S_IFREG
    for writer, reader in (ours, s3fs), (s3fs, ours):
        names = {f"{writer.path.name}-{kind:o}": kind for kind in kinds}
        for name, kind in names.items():
            if kind == stat.S_IFREG:  # s3fs 1.90 is late to store a file that mknod has made
                (writer.path / name).touch(0o640)
            else:
                os.mknod(writer.path / name, kind | 0o640, os.makedev(1, 3))
            os.utime(writer.path / name, ns=(OLD, 2 * OLD))
        reader.remount()
        for name, kind in names.items():
            info = (reader.path / name).stat()
            assert (info.st_mode, info.st_atime_ns, info.st_mtime_ns) == (
                kind | 0o640, OLD, 2 * OLD)
            assert info.st_rdev == 0  # s3fs neither stores nor reads a device's number


def test_we_read_what_rclone_wrote(tree, minio_bucket, ours, rclone):
    os.removexattr(tree / "program", "user.binary")  # rclone would put it in a header as it is
    rclone("copy", "--metadata", "--links", tree, f":s3:{minio_bucket.name}/tree")
    ours.remount()

    expected = without("d", describe(tree))  # rclone stores no directories
    for entry in expected.values():
        entry["xattrs"] = {key.lower(): value for key, value in entry["xattrs"].items()}
    assert without("d", describe(ours.path / "tree")) == {
        f"{name}.rclonelink" if (tree / name).is_symlink() else name: entry
        for name, entry in expected.items()}


def test_rclone_reads_what_we_wrote(tree, minio_bucket, ours, rclone, tmp_path):
    run("cp", "-a", tree, ours.path)
    rclone("copy", "--metadata", f":s3:{minio_bucket.name}/tree", tmp_path / "back")

    # It knows neither links nor xattrs in the form of s3fs. A link is a file that holds the target.
    for name, entry in describe(tree).items():
        if entry["mode"].startswith("l"):
            assert (tmp_path / "back" / name).read_text() == os.readlink(tree / name)
            (tmp_path / "back" / name).unlink()
    fields = "content", "mode", "owner", "mtime"
    expected = without("dl", describe(tree, fields))
    assert without("d", describe(tmp_path / "back", fields)) == expected
