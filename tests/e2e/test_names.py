"""Directories, listings and names."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import run
from harness.proxy import Response
from support import fails_with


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


def test_a_tree_without_markers_can_be_removed(bucket, mount):
    for key in "t/a/1", "t/a/b/2", "t/3", "t.txt":
        bucket.put(key, b"x")
    mounted = mount(bucket, ttl=0)
    assert sorted(os.listdir(mounted.path / "t")) == ["3", "a"]
    run("rm", "-r", mounted.path / "t")
    assert bucket.keys() == ["t.txt"]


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


def test_a_listing_of_many_pages_is_whole(bucket, mount):
    names = [f"{i:04}" for i in range(2100)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda name: bucket.put(f"d/{name}", name.encode()), names))
    mounted = mount(bucket, ttl="inf")
    assert sorted(os.listdir(mounted.path / "d")) == names
    assert mounted.status()["requests"]["head"] == 1  # the lookup of d


def test_any_legal_name_round_trips(bucket, mount):
    names = ["a b", "a+b", "a%20b", "100%", "a#b", "a?b=c", "a&amp;b", "<a>", '"q"', " padded ",
             "line\nbreak", "\U0001F680.pt", "caf\u00e9", "x" * 255]
    mounted = mount(bucket)
    for name in names:
        (mounted.path / name).write_text(name)
    mounted.remount()
    assert sorted(os.listdir(mounted.path)) == sorted(names) == sorted(bucket.keys())
    assert [(mounted.path / name).read_text() for name in names] == names


def test_a_name_that_no_key_can_have_is_refused(gateway_bucket, mount):
    mounted = mount(gateway_bucket, prefix="/".join(["p" * 199] * 5), rdma="off")
    with fails_with(errno.EILSEQ):
        os.mkdir(bytes(mounted.path) + b"/\xff")
    with fails_with(errno.ENAMETOOLONG):
        (mounted.path / ("x" * 25)).write_bytes(b"")
    (mounted.path / ("x" * 24)).write_bytes(b"")
    assert [len(key) for key in gateway_bucket.keys()] == [1024]


def test_a_prefix_is_all_that_the_mount_sees(bucket, mount):
    for key in "in/f", "inside", "out/f":
        bucket.put(key, key.encode())
    root = mount(bucket, prefix="in").path
    assert os.listdir(root) == ["f"]
    assert (root / "f").read_bytes() == b"in/f"
    (root / "g").write_bytes(b"")
    assert bucket.keys() == ["in/f", "in/g", "inside", "out/f"]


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


def serve_pages(*pages):
    """A fault that lists these keys, page by page. Neither of our stores can hold such keys."""
    def fault(exchange):
        index = int(exchange.seen.query.get("continuation-token", 0))
        entries = "".join(
            f"<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>" if key.endswith("/") else
            f"<Contents><Key>{key}</Key><Size>1</Size><ETag>e</ETag></Contents>"
            for key in pages[index])
        more = str(index + 1 < len(pages)).lower()
        exchange.reply(Response(200, {}, (
            f"<ListBucketResult>{entries}<IsTruncated>{more}</IsTruncated><NextContinuationToken>"
            f"{index + 1}</NextContinuationToken></ListBucketResult>").encode()))
    return fault


def test_odd_listings_give_each_valid_name_once(gateway_bucket, mount, proxy):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    front.inject(serve_pages([], [".", "../", "/", "a", "a-b"], [], ["a.txt"], ["a/", "b"]), "list",
                 when=lambda request: not request.query["prefix"])
    seen = [(entry.name, entry.is_dir()) for entry in os.scandir(mounted.path)]
    assert seen == [("a", True), ("a-b", False), ("a.txt", False), ("b", False)]
    assert mounted.log().count("hiding keys") == 1


def test_a_late_listing_does_not_bring_back_an_old_version(gateway_bucket, mount, proxy):
    gateway_bucket.put("f", b"old")
    front, listed, release = proxy(gateway_bucket.server), threading.Event(), threading.Event()
    root = mount(gateway_bucket, endpoint=front.endpoint, ttl="inf").path

    def hold(exchange):
        response = exchange.forward()
        listed.set()
        release.wait(60)
        exchange.reply(response)

    with ThreadPoolExecutor(1) as thread:
        with open(root / "f", "wb") as file:
            front.inject(hold, "list", times=1)
            listing = thread.submit(os.listdir, root)
            assert listed.wait(60)
            file.write(b"the new one")
        release.set()
        assert listing.result() == ["f"]
    assert (root / "f").read_bytes() == b"the new one"
