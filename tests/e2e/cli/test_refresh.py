"""s3rdmafs refresh: what it makes a mount with ttl=inf see, and what it leaves alone."""

import errno
import fcntl
import os
import stat
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB, run, wait_until
from support.mounts import fails_with, moved, noise, on_key

REFRESH_IOCTL = 3 << 30 | 264 << 16 | 0xD3 << 8 | 12  # as in fs/control/ioctl.h


@pytest.fixture(params=[False, True], ids=["no index", "cache_dir"])
def mounted(request, gateway_bucket, mount, cache_dir):
    return mount(gateway_bucket, ttl="inf", mem="32M",
                 cache_dir=cache_dir if request.param else None)


def refresh(mounted, *names):
    result = run(mounted.program, "refresh", *(f"{mounted.path}/{name}" for name in names))
    assert (result.stdout, result.stderr) == ("", "")


def requests(mounted):
    return mounted.status()["requests"]


@pytest.mark.threads
def test_every_kind_of_change_shows(mounted, mount):
    """The file that must stay old has a directory of its own. The parent of "d" is listed again,
    and the mount may then prefetch the new version of a file that is next to "d"."""
    top, other = mounted.path, mount(mounted.bucket, ttl=0, mem="32M").path
    mounted.bucket.fill(dict.fromkeys(["d/e/changed", "d/e/mode", "d/gone/f", "d/file", "d/dir/f",
                                       "far/f"], b"old"))
    (other / "d/link").symlink_to("one")
    run("ls", "-lR", top)
    assert (top / "d/e/changed").read_bytes() == (top / "far/f").read_bytes() == b"old"
    assert not (top / "d/e/new").exists() and os.readlink(top / "d/link") == "one"

    run("sh", "-ec", f"""cd {other}/d; chmod 600 e/mode; chmod 700 e; rm -r gone file dir
                         ln -sf two link""")
    mounted.bucket.fill(dict.fromkeys(["d/e/changed", "d/e/new", "d/file/f", "d/dir", "far/f"],
                                      b"newer"))
    before = requests(mounted)
    assert not (top / "d/e/new").exists() and (top / "d/gone/f").exists()
    assert requests(mounted) == before

    refresh(mounted, "d")
    for name in "e/changed", "e/new", "file/f", "dir":
        assert (top / "d" / name).read_bytes() == b"newer"
    assert [stat.S_IMODE((top / name).stat().st_mode) for name in ("d/e", "d/e/mode")] == [
        0o700, 0o600]
    assert not (top / "d/gone").exists() and os.readlink(top / "d/link") == "two"
    assert sorted(os.listdir(top / "d")) == ["dir", "e", "file", "link"]
    assert (top / "far/f").read_bytes() == b"old"


def test_a_path_that_is_believed_missing_or_a_link(mounted, tmp_path):
    top = mounted.path
    mounted.bucket.put("file", b"old")
    (top / "link").symlink_to("target")
    (tmp_path / "outer").symlink_to(top / "link")
    assert os.listdir(top) == ["file", "link"] and (top / "file").is_file()
    assert not any((top / name).exists() for name in ("new", "a/b/c", "link"))
    mounted.bucket.delete("file")
    mounted.bucket.fill(dict.fromkeys(["new", "a/b/c", "target", "file/below"], b"data"))
    refresh(mounted, "new", "a/b/", "file/below", "never")
    run(mounted.program, "refresh", tmp_path / "outer")
    for name in "new", "a/b/c", "link", "file/below":
        assert (top / name).read_bytes() == b"data"
    assert sorted(os.listdir(top)) == ["a", "file", "link", "new", "target"]


def test_what_is_in_use_is_unharmed(gateway_bucket, mount, small_disk):
    gateway_bucket.fill({"d/same": (data := noise(MiB)), "d/open": b"old", "d/covered/f": b""})
    mounted = mount(gateway_bucket, ttl="inf", mem="32M", allow_other=True)
    top = mounted.path
    (small_disk(top / "d/covered", "1M") / "foreign").write_bytes(b"kept")
    assert (top / "d/same").read_bytes() == data
    directory = os.open(top / "d", os.O_PATH)
    with open(top / "d/open", "rb", 0) as reader, open(top / "d/unsaved", "wb", 0) as writer:
        writer.write(b"first")
        assert reader.read(1) == b"o"
        gateway_bucket.put("d/open", b"newer")
        refresh(mounted, "")
        assert os.readlink(f"/proc/self/fd/{directory}") == str(top / "d")
        assert os.fstat(reader.fileno()).st_size == 3
        assert ((top / "d/open").read_bytes(), reader.read()) == (b"newer", b"ld")
        writer.write(b" second")
        assert (top / "d/unsaved").read_bytes() == b"first second"
    os.close(directory)
    before = moved(mounted, "get")
    assert (top / "d/same").read_bytes() == data and moved(mounted, "get") == before
    assert (top / "d/covered/foreign").read_bytes() == b"kept"
    assert gateway_bucket.get("d/unsaved") == b"first second"


def test_an_inode_that_is_reached_without_a_lookup_is_checked(mounted):
    mounted.bucket.fill({"same": b"old", "changed": b"old"})
    same, changed = (os.open(mounted.path / name, os.O_PATH) for name in ("same", "changed"))
    mounted.bucket.put("changed", b"newer")
    refresh(mounted, "")
    with open(f"/proc/self/fd/{same}", "rb") as file:
        assert file.read() == b"old"
    with fails_with(errno.ESTALE):
        os.open(f"/proc/self/fd/{changed}", os.O_RDONLY)
    os.close(same)
    os.close(changed)


@pytest.mark.threads
def test_a_reply_in_flight_is_not_believed(gateway_bucket, mount, proxy):
    front, asked, refreshed = proxy(gateway_bucket.server), threading.Event(), threading.Event()
    mounted = mount(gateway_bucket, endpoint=front.endpoint, ttl="inf", mem="32M")

    def hold_the_reply(exchange):
        reply = exchange.forward()
        asked.set()
        refreshed.wait(60)
        exchange.reply(reply)

    front.inject(hold_the_reply, "head", when=on_key("f"), times=1)
    with ThreadPoolExecutor() as threads:
        early = threads.submit((mounted.path / "f").exists)
        wait_until(asked.is_set, "the lookup")
        gateway_bucket.put("f", b"data")
        refresh(mounted, "")
        refreshed.set()
        early.result()
    assert (mounted.path / "f").read_bytes() == b"data"


def test_the_marker_of_the_top_directory(gateway_bucket, mount):
    gateway_bucket.put("p/")
    mounted = mount(gateway_bucket, prefix="p", ttl="inf", mem="32M")
    assert stat.S_IMODE(mounted.path.stat().st_mode) != 0o750
    mount(gateway_bucket, prefix="p", mem="32M").path.chmod(0o750)
    refresh(mounted, ".")
    assert stat.S_IMODE(mounted.path.stat().st_mode) == 0o750


def test_what_cannot_be_refreshed_is_named(gateway_bucket, mount, tmp_path):
    mounted = mount(gateway_bucket, mem="32M")
    for path, cause in [(tmp_path, "is not an s3rdmafs mount"), (tmp_path / "absent", "No such"),
                        (mounted.path / ("n" * 256), "too long")]:
        result = run(mounted.program, "refresh", path, mounted.path, check=False)
        assert result.returncode == 1 and cause in result.stderr
    directory = os.open(mounted.path, os.O_RDONLY)
    for name in b"a/b", b"n" * 256:
        with fails_with(errno.EINVAL):
            fcntl.ioctl(directory, REFRESH_IOCTL, struct.pack("Q256s", 0, name))
    os.close(directory)
