"""Modes, owners, times, symbolic links and extended attributes, in object metadata."""

import errno
import os
import stat
import subprocess
import time

import pytest

from harness import faults, run
from harness.synthetic import Stored, Synthetic
from support.mounts import PART, counting, fails_with, noise

DATA = noise(100_000)
LARGE = noise(3 * PART + 100)
OLD_NS = 1_500_000_000_123_456_789


def summary(path):
    info = os.lstat(path)
    return stat.filemode(info.st_mode), info.st_uid, info.st_gid, info.st_mtime_ns


def xattrs(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.each_store
def test_attributes_last(bucket, mount):
    bucket.put("foreign/f", DATA)
    mounted = mount(bucket)
    (mounted.path / "f").write_bytes(DATA)
    (mounted.path / "empty").touch()
    (mounted.path / "d").mkdir()
    paths = [mounted.path / name for name in ("f", "empty", "d", "foreign", "foreign/f")]
    wanted = {"user.Mixed.Case": b"text", "user.binary": bytes(range(256)), 'user."\n%': b""}
    for path in paths:
        for name, value in {**wanted, "user.gone": b"x"}.items():
            os.setxattr(path, name, value)
        os.removexattr(path, "user.gone")
        os.utime(path, ns=(0, OLD_NS))
        os.chown(path, 1234, 5678)
        os.chmod(path, 0o2751)
    for _ in "now", "after a remount":
        assert [summary(path) for path in paths] == [
            (f"{kind}rwxr-s--x", 1234, 5678, OLD_NS) for kind in "--dd-"]
        assert [xattrs(path) for path in paths] == [wanted] * 5
        mounted.remount()
    assert bucket.get("f") == bucket.get("foreign/f") == DATA


def test_a_new_inode_has_its_makers_mode_and_its_directorys_group(gateway_bucket, mount):
    mounted = mount(gateway_bucket)
    run("sh", "-c", 'cd "$0"; umask 027; mkdir d; chgrp 77 d; chmod g+s d', mounted.path)
    mounted.remount()
    run("sh", "-c", 'cd "$0"; umask 027; mkdir d/sub; touch d/f', mounted.path)
    mounted.remount()
    assert [summary(mounted.path / name)[:3] for name in ("d/sub", "d/f")] == [
        ("drwxr-s---", os.geteuid(), 77), ("-rw-r-----", os.geteuid(), 77)]


@pytest.mark.parametrize("change", [lambda path: path.write_bytes(b"new"),
                                    lambda path: os.truncate(path, 1),
                                    lambda path: os.chown(path, 1, -1)],
                         ids=["write", "truncate", "chown"])
def test_a_change_drops_the_set_id_bits(gateway_bucket, mount, change):
    gateway_bucket.put("f", DATA, Metadata={"mode": "0106755"})
    path = mount(gateway_bucket).path / "f"
    change(path)
    assert summary(path)[0] == "-rwxr-xr-x"
    assert gateway_bucket.head("f")["Metadata"]["mode"] == "0100755"


@pytest.mark.each_store
def test_symbolic_links_last(bucket, mount):
    targets = {"near": "d/f", "odd": " a b+%\n\udcff ", "long": "x/" * 2047 + "y"}
    bucket.put("d/f", DATA)
    mounted = mount(bucket)
    for name, target in targets.items():
        os.symlink(target, mounted.path / name)
    os.utime(mounted.path / "near", ns=(0, OLD_NS), follow_symlinks=False)
    mounted.remount()
    assert sorted(entry.name for entry in os.scandir(mounted.path) if entry.is_symlink()) == sorted(
        targets)
    for name, target in targets.items():
        assert os.readlink(mounted.path / name) == target
        assert os.lstat(mounted.path / name).st_size == len(bucket.get(name))
    assert summary(mounted.path / "near")[::3] == ("lrwxrwxrwx", OLD_NS)
    assert (mounted.path / "near").read_bytes() == DATA


@pytest.mark.parametrize("size, copies", [(len(DATA), 0), (len(LARGE), 1)], ids=["small", "large"])
@pytest.mark.parametrize("over", [False, True], ids=["new", "over"])
def test_cp_p_sends_the_attributes_with_the_data(bucket, mount, tmp_path, size, copies, over):
    source = tmp_path / "source"
    source.write_bytes(LARGE[:size])
    source.chmod(0o640)
    os.utime(source, ns=(0, OLD_NS))
    if over:
        bucket.put("f", b"old")
    mounted = mount(bucket)
    with counting(mounted) as made:
        run("cp", "-p", source, mounted.path / "f")
    assert (made["put"] + made["complete_upload"], made["copy"]) == (1, copies)
    assert bucket.head("f")["Metadata"]["mtime"] == "1500000000.123456789"
    mounted.remount()
    assert summary(mounted.path / "f") == summary(source)
    assert bucket.get("f") == LARGE[:size]


@pytest.mark.parametrize("data", [DATA, LARGE], ids=["small", "large"])
def test_a_write_alone_takes_no_copy_and_keeps_its_time(bucket, mount, data):
    bucket.put("f", b"old", Metadata={"mtime": "1"})
    mounted, began = mount(bucket), time.time_ns()
    with counting(mounted) as made, open(mounted.path / "f", "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(data)
    seen = os.stat(mounted.path / "f")
    assert made["copy"] == 0 and began <= seen.st_mtime_ns <= time.time_ns()
    mounted.remount()
    assert os.stat(mounted.path / "f")[:1] == (0o100600,)
    assert os.stat(mounted.path / "f").st_mtime_ns == seen.st_mtime_ns


def test_changes_to_an_open_file_wait_for_its_close(bucket, mount):
    bucket.put("f", DATA)
    mounted = mount(bucket)
    before = summary(mounted.path / "f")
    with counting(mounted) as made, open(mounted.path / "f", "r+b") as file:
        os.fchmod(file.fileno(), 0o600)
        os.fchown(file.fileno(), 1, 2)
        assert file.read() == DATA and bucket.head("f")["Metadata"] == {}
    with counting(mounted) as needless:
        os.chmod(mounted.path / "f", 0o600)
    assert (made["copy"], made["put"], needless["copy"]) == (1, 0, 0)
    mounted.remount()
    assert summary(mounted.path / "f") == ("-rw-------", 1, 2, before[3])


def test_a_failed_change_leaves_the_file_usable(bucket, mount, proxy):
    bucket.put("f", DATA)
    front = proxy(bucket.server)
    path = mount(bucket, endpoint=front.endpoint).path / "f"
    front.inject(faults.error(403, "AccessDenied"), "copy", "put")
    with open(path, "rb") as file:
        with fails_with(errno.EACCES):
            path.chmod(0o600)
        assert (file.read(), summary(path)[0]) == (DATA, "-rw-r--r--")


@pytest.mark.each_store
def test_a_change_starts_from_what_another_client_stored(bucket, mount):
    bucket.put("f", b"first")
    path = mount(bucket, ttl="inf").path / "f"
    assert path.read_bytes() == b"first"
    for body in b"first", b"second":
        bucket.put("f", body, Metadata={"uid": str(len(body))})
        path.chmod(0o600 + len(body))
        assert (path.stat().st_mode, path.stat().st_uid) == (0o100600 + len(body), len(body))
        assert bucket.get("f") == body


@pytest.mark.each_store
def test_extended_attributes_have_their_errors(bucket, mount):
    path = mount(bucket).path / "f"
    with open(path, "wb") as file:
        file.write(DATA)
        count = 0
        with fails_with(errno.ENOSPC):
            for count in range(100):
                os.setxattr(path, f"user.{count}", b"v" * 30)
    os.chown(path, 4_000_000_000, 4_000_000_000)
    assert count > 20 and len(os.listxattr(path)) == count and bucket.get("f") == DATA
    for code, call, *arguments in [
        (errno.ENOSPC, os.setxattr, "user.0", bytes(65536)),
        (errno.EEXIST, os.setxattr, "user.0", b"", os.XATTR_CREATE),
        (errno.ENODATA, os.setxattr, "user.no", b"", os.XATTR_REPLACE),
        (errno.ENODATA, os.getxattr, "user.no"),
        (errno.ENODATA, os.removexattr, "user.no"),
        (errno.EINVAL, os.setxattr, b"user.\xff", b""),
        (errno.EOPNOTSUPP, os.setxattr, "trusted.a", b""),
    ]:
        with fails_with(code):
            call(path, *arguments)


@pytest.mark.each_store
def test_an_object_whose_metadata_is_full_can_be_rewritten(bucket, mount):
    bucket.put("f", b"old", Metadata=(metadata := {"full": "x" * 2030}))
    (mount(bucket).path / "f").write_bytes(DATA)
    assert (bucket.get("f"), bucket.head("f")["Metadata"]) == (DATA, metadata)


def test_what_other_tools_wrote_is_read(gateway_bucket, mount):
    ids, time_ns = {"uid": "12", "gid": "34"}, 1_595_002_920_500_000_000
    files = {
        "s3fs": {"mode": "33184", "mtime": "1595002920.500000000", **ids},
        "rclone": {"mode": "100640", "mtime": "1595002920.5", **ids, "colour": "a%20b",
                   "btime": "2020-07-17T16:22:00Z"},
        "datasync": {"file-permissions": "0100640", "file-owner": "12", "file-group": "34",
                     "file-mtime": f"{time_ns}ns"},
    }
    for name, metadata in files.items():
        gateway_bucket.put(name, DATA, Metadata=metadata)
    gateway_bucket.put("geesefs", Metadata={"--symlink-target": "s3fs"})
    gateway_bucket.put("link", b"rclone", Metadata={"mode": "41471", "k": "v"})
    gateway_bucket.put("d/", Metadata={"mode": "40750", "note": "100%25%0A", "owner": "alice"})
    root = mount(gateway_bucket).path
    assert {summary(root / name) for name in files} == {("-rw-r-----", 12, 34, time_ns)}
    assert [os.readlink(root / name) for name in ("geesefs", "link")] == ["s3fs", "rclone"]
    assert (os.lstat(root / "geesefs").st_size, summary(root / "d")[0]) == (4, "drwxr-x---")
    assert os.listxattr(root / "link", follow_symlinks=False) == []
    assert xattrs(root / "rclone") == {"user.colour": b"a%20b"}
    assert xattrs(root / "d") == {"user.note": b"100%\n", "user.owner": b"alice"}


def append(path):
    with open(path, "ab") as file:
        file.write(LARGE)
    return path


@pytest.mark.parametrize("attrs", ["on", "off"])
@pytest.mark.each_store
def test_a_rewrite_keeps_what_the_mount_does_not_understand(bucket, mount, attrs):
    kept = {"ContentType": "text/x-odd", "CacheControl": "no-store", "ContentLanguage": "br",
            "StorageClass": "REDUCED_REDUNDANCY"}
    metadata = {"colour": "dark red", "owner": "alice", "mode": "33184"}
    bucket.put("f", DATA, Metadata={**metadata, "md5chksum": "x", "mtime": "1"}, **kept)
    path = mount(bucket, attrs=attrs).path / "f"
    for change in (lambda: path.write_bytes(b"new"), lambda: append(path),
                   lambda: os.chown(path, 1, 2), lambda: path.rename(path.with_name("g"))):
        change()
        head = bucket.head(*bucket.keys())
        assert kept.items() <= head.items() and metadata.items() <= head["Metadata"].items()
        assert "md5chksum" not in head["Metadata"] and head["Metadata"].get("mtime") != "1"


def test_a_rewrite_keeps_the_encryption(synthetic):
    encryption = {"x-amz-server-side-encryption": "aws:kms",
                  "x-amz-server-side-encryption-aws-kms-key-id": "arn:key/1"}
    mounted, front = synthetic(Synthetic({"f": Stored(headers=encryption)}))
    for data in DATA, LARGE:
        (mounted.path / "f").write_bytes(data)
    (mounted.path / "f").chmod(0o600)
    sent = front.seen("put", "create", "copy")
    assert [request.op for request in sent] == ["put", "create", "copy"]
    assert all(encryption.items() <= request.headers.items() for request in sent)
    assert all("if-match" in request.headers for request in front.seen("put", "complete", "copy"))


@pytest.mark.parametrize("listed", [False, True])
def test_a_marker_in_the_old_style_has_its_attributes(synthetic, listed):
    typed = Stored(0, headers={"content-type": "httpd/unix-directory", "x-amz-meta-mode": "16832"})
    mounted, _ = synthetic(Synthetic({"a": typed, "b": typed, "b/f": Stored()}))
    if listed:
        os.listdir(mounted.path)
    assert [summary(mounted.path / name)[0] for name in "ab"] == ["drwx------"] * 2
    (mounted.path / "a").rename(mounted.path / "c")
    (mounted.path / "b/f").unlink()
    mounted.remount()
    assert [summary(mounted.path / name)[0] for name in "bc"] == ["drwx------"] * 2


@pytest.mark.each_store
def test_a_new_object_has_a_type_from_its_name(bucket, mount):
    root = mount(bucket).path
    for name in "a.JSON", ".png", ".b.html.XqT3":
        (root / name).write_bytes(b"x")
    (root / ".b.html.XqT3").rename(root / "b.html")
    assert {key: bucket.head(key)["ContentType"] for key in bucket.keys()} == {
        ".png": "application/octet-stream", "a.JSON": "application/json", "b.html": "text/html"}


def test_the_options_override_what_is_stored(gateway_bucket, mount):
    gateway_bucket.put("d/plain", DATA)
    gateway_bucket.put("f", DATA, Metadata={"mode": "0100775", "uid": "1", "gid": "2"})
    root = mount(gateway_bucket, umask="027", uid=1234, gid=5678).path
    assert [summary(root / name)[:3] for name in ("d", "d/plain", "f")] == [
        (mode, 1234, 5678) for mode in ("drwxr-x---", "-rw-r-----", "-rwxr-x---")]
    assert os.access(root / "f", os.X_OK) and not os.access(root / "d/plain", os.X_OK)


def test_with_attrs_off_attributes_are_ignored(gateway_bucket, mount):
    gateway_bucket.put("f", b"data", Metadata=(metadata := {"mode": "0100600", "mtime": "5"}))
    mounted = mount(gateway_bucket, attrs="off", ttl="inf")
    path = mounted.path / "f"
    with counting(mounted) as made:
        run("ls", "-l", mounted.path)
        os.chmod(path, 0o777)
        os.utime(path, (1, 1))
    assert made == {"list": 1} and gateway_bucket.head("f")["Metadata"] == metadata
    assert summary(path)[0] == "-rw-r--r--"
    assert int(path.stat().st_mtime) == int(gateway_bucket.head("f")["LastModified"].timestamp())
    with fails_with(errno.EPERM):
        os.symlink("f", mounted.path / "link")


def test_with_allow_other_modes_are_enforced(gateway_bucket, mount):
    for key, mode in ("secret", "0100600"), ("public", "0100644"), ("closed/f", "0100644"):
        gateway_bucket.put(key, DATA, Metadata={"mode": mode, "uid": "1234"})
    gateway_bucket.put("closed/", Metadata={"mode": "040700", "uid": "1234"})
    gateway_bucket.put("shared/", Metadata={"mode": "041777"})
    gateway_bucket.put("shared/theirs", DATA, Metadata={"uid": "1234"})
    root = mount(gateway_bucket, allow_other=True, ttl="inf").path
    run("ls", root, root / "shared")  # a listing must not make the mount guess attributes

    def may(uid, script):
        return subprocess.run(["sh", "-c", script], cwd=root, user=uid, group=uid, extra_groups=[],
                              capture_output=True, timeout=60).returncode == 0

    scripts = ["cat secret", "cat closed/f", "chmod 644 public", "echo >> public",
               "rm -f shared/theirs"]
    assert [may(99, script) for script in scripts] == [False] * 5
    assert [may(1234, script) for script in scripts] == [True] * 5
    assert may(99, "cat public && touch shared/mine")
    assert summary(root / "shared/mine")[1:3] == (99, 99)


@pytest.mark.each_store
def test_another_clients_change_of_attributes_alone_is_seen(bucket, mount):
    bucket.put("d/f", DATA)
    ours, theirs = mount(bucket, ttl=0.1).path, mount(bucket).path
    for mode in 0o700, 0o750:
        for name in "d", "d/f":
            os.chmod(theirs / name, mode)
        time.sleep(0.15)
        run("ls", "-R", ours)  # the listing shows unchanged ETags, which must not hide the chmod
        assert [os.stat(ours / name).st_mode & 0o777 for name in ("d", "d/f")] == [mode] * 2


def test_a_directory_keeps_its_times_until_it_is_changed(bucket, mount):
    bucket.put("d/sub/f", DATA)
    root = mount(bucket, ttl=0).path
    before = os.stat(root / "d/sub")
    run("tar", "cf", root / "t.tar", "-C", root, "d")
    after = os.stat(root / "d/sub")
    assert (after.st_mtime_ns, after.st_ctime_ns) == (before.st_mtime_ns, before.st_ctime_ns)
    (root / "d/sub/g").touch()
    assert os.stat(root / "d/sub").st_mtime_ns > before.st_mtime_ns


@pytest.mark.each_store
def test_a_change_of_attributes_costs_a_head_and_a_copy(bucket, mount):
    bucket.put("f", b"data")
    mounted = mount(bucket, ttl=600)
    (mounted.path / "f").chmod(0o600)  # the first copy probes the store's conditions
    with counting(mounted) as made:
        (mounted.path / "f").chmod(0o640)
    assert (made["head"], made["copy"]) == (1, 1)
