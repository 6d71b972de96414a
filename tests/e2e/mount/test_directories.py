"""Directories, listings and names."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import faults, run
from harness.proxy import Response
from harness.synthetic import Stored, Synthetic
from support.mounts import Hold, counting, fails_with


@pytest.mark.each_store
def test_directories_persist_until_removed(bucket, mount):
    mounted = mount(bucket)
    (mounted.path / "a/b").mkdir(parents=True)
    mounted.remount()
    assert os.listdir(mounted.path / "a") == ["b"]
    assert os.listdir(mounted.path / "a/b") == []
    with fails_with(errno.ENOTEMPTY):
        os.rmdir(mounted.path / "a")
    with fails_with(errno.EEXIST):
        os.mkdir(mounted.path / "a")
    os.rmdir(mounted.path / "a/b")
    os.rmdir(mounted.path / "a")
    assert bucket.keys() == []


@pytest.mark.each_store
def test_a_tree_without_markers_can_be_removed(bucket, mount):
    for key in "t/a/1", "t/a/b/2", "t/3", "t.txt":
        bucket.put(key, b"x")
    mounted = mount(bucket, ttl=0)
    assert sorted(os.listdir(mounted.path / "t")) == ["3", "a"]
    run("rm", "-r", mounted.path / "t")
    assert bucket.keys() == ["t.txt"]


def test_removing_a_tree_costs_a_request_a_file(gateway_bucket, mount):
    files = {f"t/{name}/{number}": b"x" for name in "abc" for number in range(20)}
    gateway_bucket.fill(files | {"t/": b"", "t/a/": b"", "t/b/": b""})
    mounted = mount(gateway_bucket, ttl=600)
    assert os.listdir(mounted.path) == ["t"]
    with counting(mounted) as made:
        run("rm", "-r", mounted.path / "t")
    assert gateway_bucket.keys() == []
    assert (made["delete"], made["put"]) == (len(files) + 4, 1)
    assert made["head"] <= 4 and made["list"] <= 4 * 4


def test_a_marker_stored_since_a_listing_is_left_alone(bucket, mount):
    bucket.put("d/f")
    root = mount(bucket, ttl=600).path
    assert (root / "d").is_dir() and os.listdir(root / "d") == ["f"]
    bucket.put("d/", Metadata={"mode": "16872"})
    (root / "d/f").unlink()
    assert bucket.head("d/")["Metadata"] == {"mode": "16872"}


@pytest.mark.each_store
def test_another_tools_marker_is_left_alone(bucket, mount):
    bucket.put("d/", Metadata={"mode": "16872"})
    bucket.put("d/f")
    root = mount(bucket, ttl="inf").path
    assert os.listdir(root) == ["d"]
    (root / "d/f").unlink()
    assert bucket.head("d/")["Metadata"] == {"mode": "16872"}


def test_an_unsaved_file_is_listed_and_keeps_its_directory(bucket, mount):
    directory = mount(bucket, ttl=0).path / "d"
    directory.mkdir()
    with open(directory / "f", "wb", buffering=0) as file:
        file.write(b"12345")
        assert [(e.name, e.stat().st_size) for e in os.scandir(directory)] == [("f", 5)]
        with fails_with(errno.ENOTEMPTY):
            directory.rmdir()
        with fails_with(errno.EEXIST):
            os.open(directory / "f", os.O_CREAT | os.O_EXCL | os.O_WRONLY)


@pytest.mark.each_store
def test_a_listing_of_many_pages_is_whole(bucket, mount):
    names = [f"{i:04}" for i in range(2100)]
    bucket.fill({f"d/{name}": name.encode() for name in names})
    mounted = mount(bucket, ttl="inf")
    assert sorted(os.listdir(mounted.path / "d")) == names
    assert mounted.status()["requests"]["head"] == 1  # the lookup of d


@pytest.mark.each_store
def test_any_legal_name_round_trips(bucket, mount):
    names = ["a b", "a+b", "a%20b", "100%", "a#b", "a?b=c", "a&amp;b", "<a>", '"q"', " padded ",
             "line\nbreak", "\x01\r\t\x7f", "it's", "back\\slash", "\u6a21\u578b", "cafe\u0301",
             "\U0001F680.pt", "caf\u00e9", "x" * 255]
    mounted = mount(bucket)
    for name in names:
        (mounted.path / name).write_bytes(name.encode())
        (mounted.path / name).rename(mounted.path / "aside")
        (mounted.path / "aside").rename(mounted.path / name)
    mounted.remount()
    assert sorted(os.listdir(mounted.path)) == sorted(names) == sorted(bucket.keys())
    assert [(mounted.path / name).read_bytes().decode() for name in names] == names


def test_a_name_that_no_key_can_have_is_refused(gateway_bucket, mount):
    mounted = mount(gateway_bucket, prefix="/".join(["p" * 199] * 5), rdma="off")
    with fails_with(errno.EILSEQ):
        os.mkdir(bytes(mounted.path) + b"/\xff")
    with fails_with(errno.ENAMETOOLONG):
        (mounted.path / ("x" * 25)).write_bytes(b"")
    (mounted.path / ("x" * 24)).write_bytes(b"")
    with fails_with(errno.EILSEQ):
        os.rename(mounted.path / ("x" * 24), bytes(mounted.path) + b"/\xff")
    with fails_with(errno.ENAMETOOLONG):
        os.rename(mounted.path / ("x" * 24), mounted.path / ("x" * 25))
    assert [len(key) for key in gateway_bucket.keys()] == [1024]


@pytest.mark.each_store
def test_a_prefix_is_all_that_the_mount_sees(bucket, mount):
    for key in "in/f", "inside", "out/f":
        bucket.put(key, key.encode())
    root = mount(bucket, prefix="in").path
    assert os.listdir(root) == ["f"]
    assert (root / "f").read_bytes() == b"in/f"
    (root / "g").write_bytes(b"")
    (root / "f").rename(root / "h")
    root.chmod(0o700)
    assert bucket.keys() == ["in/", "in/g", "in/h", "inside", "out/f"]


def test_inode_numbers_are_distinct_and_survive_a_remount(gateway_bucket, mount):
    for key in "a", "b", "d/a":
        gateway_bucket.put(key, b"x")
    mounted = mount(gateway_bucket)

    def numbers():
        return [(mounted.path / name).stat().st_ino for name in ("a", "b", "d", "d/a")]

    before = numbers()
    assert len(set(before)) == 4
    mounted.remount()
    assert sorted(entry.inode() for entry in os.scandir(mounted.path)) == sorted(before[:3])
    assert numbers() == before


def test_statfs_shows_room(gateway_bucket, mount):
    info = os.statvfs(mount(gateway_bucket).path)
    assert info.f_bavail * info.f_frsize >= 1 << 40
    assert info.f_namemax == 255


def test_what_no_object_can_be_is_refused(gateway_bucket, mount):
    gateway_bucket.put("f", b"data")
    root = mount(gateway_bucket).path
    with fails_with(errno.EPERM):
        os.link(root / "f", root / "g")
    os.mknod(root / "plain")
    assert gateway_bucket.keys() == ["f", "plain"]


@pytest.mark.each_store
def test_a_directory_outlives_its_last_file(bucket, mount):
    for key in "d/f", "e/f":
        bucket.put(key, b"x")
    root = mount(bucket, ttl=0.05).path
    (root / "d/f").unlink()
    (root / "e/f").rename(root / "f")
    time.sleep(0.1)
    assert os.listdir(root) == ["d", "e", "f"]
    (root / "d").rmdir()
    (root / "e").rmdir()
    assert bucket.keys() == ["f"]


@pytest.mark.each_store
def test_of_two_nodes_one_makes_a_directory(bucket, mount, proxy):
    front = proxy(bucket.server)
    root = mount(bucket, endpoint=front.endpoint, ttl="inf").path
    front.inject(lambda exchange: (bucket.put("d/"), exchange.relay()), "put", times=1)
    with fails_with(errno.EEXIST):
        (root / "d").mkdir()
    assert (root / "d").is_dir()
    front.inject(faults.lose_reply, "put", times=1)
    (root / "e").mkdir()
    assert bucket.keys() == ["d/", "e/"]


@pytest.mark.each_store
def test_exclusive_creation_sees_past_a_listing(bucket, mount):
    root = mount(bucket, ttl="inf").path
    assert os.listdir(root) == []
    bucket.put("f", b"theirs")
    with fails_with(errno.EEXIST):
        os.open(root / "f", os.O_CREAT | os.O_EXCL | os.O_WRONLY)
    assert (root / "f").read_bytes() == b"theirs"


@pytest.mark.parametrize("page", [1, 2, 1000])
def test_odd_keys_give_each_valid_name_once(synthetic, page):
    hidden = [".", "../x", "/x", "./x", "y" * 256]
    store = Synthetic([*hidden, "a", "a-b", "a.txt", "a/b", "a//c", "a0", "b"], page)
    mounted, _ = synthetic(store)
    seen = sorted((entry.name, entry.is_dir()) for entry in os.scandir(mounted.path))
    assert seen == [("a", True), ("a-b", False), ("a.txt", False), ("a0", False), ("b", False)]
    assert os.listdir(mounted.path / "a") == ["b"]
    assert mounted.log().count("hiding keys") == 1
    (mounted.path / "a").rename(mounted.path / "z")
    assert (mounted.path / "a").is_file()
    assert store.keys == sorted([*hidden, "a", "a-b", "a.txt", "a0", "b", "z//c", "z/b"])


@pytest.mark.parametrize("page", [1, 1000])
def test_markers_in_the_old_styles_are_directories(synthetic, page):
    typed, empty = Stored(0, headers={"content-type": "application/x-directory"}), Stored(0)
    store = Synthetic({"a": typed, "b": typed, "b/f": empty, "c_$folder$": empty,
                       "d/f": empty, "d0": empty, "d_$folder$": empty}, page)
    root = synthetic(store, ttl=0)[0].path
    assert sorted(os.listdir(root)) == ["a", "b", "c", "d", "d0"]
    assert [(root / name).is_dir() for name in "abcd"] == [True] * 4
    run("rm", "-r", root / "a", root / "d", root / "d0")
    (root / "b").rename(root / "x")
    (root / "c").rename(root / "y")
    assert store.keys == ["x/", "x/f", "y/"]


def test_an_empty_page_is_not_the_end(synthetic):
    mounted, front = synthetic(Synthetic(["d/f"]))
    nothing_yet = Response(200, {}, b"<ListBucketResult><IsTruncated>true</IsTruncated><NextContinu"
                                    b"ationToken>00</NextContinuationToken></ListBucketResult>")
    front.inject(lambda exchange: exchange.reply(nothing_yet), "list",
                 when=lambda request: "continuation-token" not in request.query)
    assert os.listdir(mounted.path / "d") == ["f"]
    with fails_with(errno.ENOTEMPTY):
        (mounted.path / "d").rmdir()


@pytest.mark.threads
def test_a_late_listing_does_not_bring_back_an_old_version(gateway_bucket, mount, proxy):
    gateway_bucket.put("f", b"old")
    front, hold = proxy(gateway_bucket.server), Hold()
    root = mount(gateway_bucket, endpoint=front.endpoint, ttl="inf").path
    with ThreadPoolExecutor(1) as thread:
        with open(root / "f", "wb") as file:
            front.inject(hold, "list", times=1)
            listing = thread.submit(os.listdir, root)
            assert hold.done.wait(60)
            file.write(b"the new one")
        hold.release()
        assert listing.result() == ["f"]
    assert (root / "f").read_bytes() == b"the new one"


def test_a_deleted_file_that_is_open_does_not_keep_its_directory(gateway_bucket, mount):
    top = mount(gateway_bucket, ttl=0).path
    (top / "d").mkdir()
    with open(top / "d/f", "wb"):
        (top / "d/f").unlink()
        gateway_bucket.delete("d/")
        assert (os.listdir(top), (top / "d").exists()) == ([], False)
