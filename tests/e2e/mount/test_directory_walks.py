"""Walking directories: what it costs, and what it keeps in memory."""

import contextlib
import ctypes
import itertools
import os
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import KiB, MiB, faults, run, wait_until
from harness.synthetic import Stored, Synthetic
from support.mounts import Hold, counting, libc, noise, on_key, together

LISTINGS_MAX = 32 * MiB
FILES_MAX = 8192  # at mem=128M or less


def numbered(count, prefix=""):
    return [f"{prefix}{number:07}" for number in range(count)]


def test_find_makes_no_head_for_a_file(gateway_bucket, mount, proxy):
    keys = [*numbered(2500, "a/"), *numbered(2500, "b/c/")]
    for key in keys:
        path = gateway_bucket.server.root / gateway_bucket.name / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(4 * KiB))
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off")
    found = run("find", mounted.path, "-type", "f", "-printf", "%P\n").stdout.split()
    assert sorted(found) == keys
    assert {request.key.rstrip("/") for request in front.seen("head")} <= {"a", "b", "b/c"}
    assert len([request for request in front.seen("list") if "max-keys" not in request.query]) == 8


def test_find_looks_only_at_what_could_be_a_link(synthetic):
    small = set(numbered(600)[::3])
    store = Synthetic({key: Stored(10 if key in small else 4096) for key in numbered(600)})
    mounted, front = synthetic(store, ttl="inf")
    front.inject(together(8), "head", times=8, when=lambda request: request.key > "0000030")
    assert len(run("find", mounted.path, "-type", "f").stdout.split()) == 600
    assert sorted(request.key for request in front.seen("head")) == sorted(small)


@pytest.mark.parametrize("by_number", [False, True], ids=["as listed", "by inode number"])
@pytest.mark.threads
def test_a_walk_sends_each_head_once_and_many_at_a_time(synthetic, by_number):
    mounted, front = synthetic(Synthetic(numbered(1200), page=500), ttl="inf")
    entries = list(os.scandir(mounted.path))
    if by_number:
        entries.sort(key=os.DirEntry.inode)
    later = {entry.name for entry in entries[1100:1132]}
    front.inject(together(16), "head", times=16, when=lambda request: request.key in later)
    with counting(mounted) as made:
        assert {entry.stat().st_mtime for entry in entries} == {1_500_000_000}
    assert made == {"head": 1200}


def test_a_lone_stat_sends_nothing_ahead(synthetic):
    mounted, _ = synthetic(Synthetic(numbered(100)), ttl="inf")
    os.listdir(mounted.path)
    with counting(mounted) as made:
        os.stat(mounted.path / "0000050")
    assert made == {"head": 1}


@pytest.mark.each_store
def test_a_get_brings_the_attributes_of_a_small_file(bucket, mount):
    bucket.put("f", data := noise(64 * KiB), Metadata={"mode": "0100600"})
    mounted = mount(bucket, ttl="inf")
    os.listdir(mounted.path)
    with counting(mounted) as made, open(mounted.path / "f", "rb") as file:
        assert (os.fstat(file.fileno()).st_mode, file.read()) == (0o100600, data)
    assert made == {"get": 1}


def test_a_fresh_listing_answers_misses(synthetic):
    store = Synthetic(["b", "d/x", "f", "h"], page=2)
    mounted, _ = synthetic(store, ttl="inf")
    assert os.listdir(mounted.path) == ["b", "d", "f", "h"]
    with counting(mounted) as made:
        assert not any((mounted.path / name).exists() for name in ("a", "c", "e", "f.py", "z"))
    assert made == {}


@pytest.mark.threads
def test_lookups_in_one_directory_overlap(synthetic):
    mounted, front = synthetic(Synthetic(names := numbered(4)))
    front.inject(together(4), "head", times=4)
    os.statvfs(mounted.path)  # until INIT is answered, the kernel sends one lookup at a time
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda name: (mounted.path / name).is_file(), names))


def test_changes_by_others_show_after_ttl(bucket, mount):
    for name in "changed", "deleted", "same size":
        bucket.put(name, bytes(5000))
    root = mount(bucket, ttl=0.2).path
    assert [(root / name).read_bytes() for name in os.listdir(root)] == [bytes(5000)] * 3
    assert not (root / "new").exists()
    now = {"changed": b"shorter", "new": b"new", "same size": noise(5000)}
    for name, body in now.items():
        bucket.put(name, body)
    bucket.delete("deleted")
    time.sleep(0.25)
    assert {name: (root / name).read_bytes() for name in now} == now
    assert not (root / "deleted").exists()


@pytest.mark.each_store
def test_a_version_that_a_listing_named_gives_way_to_the_next(bucket, mount):
    bucket.put("f", bytes(5000))
    root = mount(bucket, ttl="inf").path
    os.listdir(root)
    bucket.put("f", data := noise(6000))
    assert (os.stat(root / "f").st_size, (root / "f").read_bytes()) == (6000, data)


def tree(*fanouts):
    """The keys of a tree with one file in each of its deepest directories."""
    return ["/".join(f"{number:02}" for number in path) + "/f"
            for path in itertools.product(*map(range, fanouts))]


def listed(front):
    return [request.query["prefix"] for request in front.seen("list")
            if "max-keys" not in request.query]


def test_a_long_listing_of_names_stops_asking_for_metadata(synthetic):
    mounted, front = synthetic(Synthetic(names := numbered(6), page=2), ttl=0)
    assert os.listdir(mounted.path) == names
    assert ["metadata" in request.query for request in front.seen("list")
            if "max-keys" not in request.query] == [True, False, False]


@pytest.mark.parametrize("size, ttl, stops", [(4096, 1, True), (10, 1, False), (4096, 600, False)],
                         ids=["names suffice", "possible links", "long ttl"])
def test_a_walk_that_needs_only_names_stops_asking_for_metadata(synthetic, size, ttl, stops):
    keys = [key for directory in numbered(20) for key in numbered(50, f"{directory}/")]
    mounted, front = synthetic(Synthetic(dict.fromkeys(keys, Stored(size))), ttl=ttl)

    def walk():
        assert len(run("find", mounted.path).stdout.split()) == 1 + 20 + len(keys)
        return any("metadata" not in request.query for request in front.seen("list")
                   if "max-keys" not in request.query)

    if stops:
        wait_until(walk, "a listing without metadata")
    else:
        assert not walk()


def test_a_single_listing_fetches_no_other(synthetic):
    mounted, front = synthetic(Synthetic(tree(3, 3, 3)))
    run("ls", "-l", mounted.path / "01")
    assert listed(front) == ["01/"]


@pytest.mark.threads
def test_a_walk_lists_ahead(synthetic):
    mounted, front = synthetic(Synthetic(keys := tree(6, 4, 3)), ttl="inf")
    front.inject(together(2), "list", times=2,
                 when=lambda request: request.query["prefix"].startswith("04/02/0"))
    assert run("find", mounted.path, "-type", "f", "-printf", "%P\n").stdout.split() == keys
    assert len(listed(front)) < 2 * len(set(listed(front)))


def test_nothing_is_listed_that_is_deeper_than_a_walk_goes(synthetic):
    mounted, front = synthetic(Synthetic(tree(20, 5)), ttl="inf")
    run("find", mounted.path, "-maxdepth", "2")
    assert set(listed(front)) == {"", *(f"{number:02}/" for number in range(20))}


@pytest.mark.parametrize("change, expected", [
    (lambda top: (top / "02/new").touch(), ["f", "new"]),
    (lambda top: (top / "02/f").unlink(), []),
    (lambda top: (top / "02/f").rename(top / "02/g"), ["g"]),
], ids=["create", "unlink", "rename"])
def test_what_was_listed_ahead_hides_no_change_of_ours(synthetic, change, expected):
    mounted, front = synthetic(Synthetic(tree(5)), ttl="inf")
    (mounted.path / "first").touch()  # the first write tries the store's conditions, and is slow

    def walk_a_step():
        os.listdir(mounted.path), os.listdir(mounted.path / "01")
        return "02/" in listed(front)

    wait_until(walk_a_step, "the next directory to be listed")
    change(mounted.path)
    assert os.listdir(mounted.path / "02") == expected


class Directory:
    """readdir(3), with telldir and seekdir."""

    libc.opendir.restype = libc.readdir.restype = ctypes.c_void_p
    libc.telldir.restype = ctypes.c_long
    NAME_OFFSET = 19

    def __init__(self, path):
        self.stream = ctypes.c_void_p(libc.opendir(bytes(path)))

    def __iter__(self):
        while entry := libc.readdir(self.stream):
            yield ctypes.string_at(entry + self.NAME_OFFSET).decode()

    def take(self, count):
        return [name for _, name in zip(range(count), self)]

    def tell(self):
        return libc.telldir(self.stream)

    def seek(self, position):
        libc.seekdir(self.stream, ctypes.c_long(position))

    def close(self):
        libc.closedir(self.stream)


def test_names_stream_and_keep_their_places(synthetic, cleanup):
    names = numbered(6000, "x" * 100)  # more than a handle keeps in memory
    mounted, front = synthetic(Synthetic(f"d/{name}" for name in names))
    cleanup.callback((directory := Directory(mounted.path / "d")).close)
    assert directory.take(12) == [".", "..", *names[:10]]
    assert len([request for request in front.seen("list") if "max-keys" not in request.query]) == 1
    place = directory.tell()
    for name in names[5], names[500], names[3000]:
        (mounted.path / "d" / name).unlink()
    (mounted.path / "d/a").touch()
    assert directory.take(1500) == [*names[10:500], *names[501:1511]]
    (mounted.path / "d").rename(mounted.path / "e")
    assert list(directory) == [*names[1511:3000], *names[3001:]]
    directory.seek(place)
    assert list(directory) == [name for name in names[10:] if name not in (names[500], names[3000])]
    directory.seek(0)
    assert directory.take(3) == [".", "..", "a"]


@pytest.mark.parametrize("removed", [[], ["0001500"]], ids=["unchanged", "changed"])
def test_the_next_page_is_fetched_while_one_is_read(synthetic, cleanup, removed):
    mounted, front = synthetic(Synthetic(numbered(4000, "d/")), ttl=600)
    cleanup.callback((directory := Directory(mounted.path / "d")).close)
    names = directory.take(900)
    wait_until(lambda: len(listed(front)) == 2, "the second page to be requested")
    for name in removed:
        (mounted.path / "d" / name).unlink()
    assert names[2:] + list(directory) == [name for name in numbered(4000) if name not in removed]
    assert len(listed(front)) == 4 + len(removed)  # a change makes one page useless


def test_a_million_names_stay_within_the_bound(synthetic):
    mounted, _ = synthetic(Synthetic(numbered(1_000_000)), release=True, mem="64M")
    before = mounted.peak_rss()
    with counting(mounted) as made, os.scandir(mounted.path) as entries:
        assert sum(entry.is_file() for entry in entries) == 1_000_000
    assert made == {"list": 1000} and mounted.status()["listing_bytes"] <= LISTINGS_MAX
    assert mounted.peak_rss() - before <= LISTINGS_MAX + 8 * MiB


def test_the_kernel_is_made_to_forget_the_files_least_used(synthetic):
    names = numbered(3 * FILES_MAX)
    mounted, _ = synthetic(Synthetic(names), mem="64M", attrs="off", ttl="inf")
    with open(mounted.path / names[0], "rb") as held:
        assert sum(entry.stat().st_size for entry in os.scandir(mounted.path)) == 4096 * len(names)
        wait_until(lambda: mounted.status()["inodes"] <= FILES_MAX * 17 / 16, "inodes to go")
        assert os.readlink(f"/proc/self/fd/{held.fileno()}") == str(mounted.path / names[0])
    assert (mounted.path / names[1]).read_bytes() == bytes(4096)


def test_a_daemon_serves_reads_while_it_waits_to_drop_a_name(synthetic):
    store = Synthetic([*numbered(FILES_MAX // 2, "a/"), *numbered(FILES_MAX, "b/"), "file"])
    mounted, front = synthetic(store, mem="64M", attrs="off", ttl="inf", timeout=600)
    run("ls", "-l", mounted.path / "a")
    rule = front.inject(hold := Hold(), "head", when=on_key("a/slow"))

    def wait_until_blocked(process, name):
        stat = Path(f"/proc/{process.pid}/stat")
        wait_until(lambda: re.search(rf"\({name}\) [DS]", stat.read_text()), f"{name} to block")

    def threads(text):
        return "".join(mounted.thread_files("stat")).count(text)

    with contextlib.ExitStack() as stack:
        def start(*command, **options):
            return stack.enter_context(subprocess.Popen(command, **options))

        reader = start("sh", "-c", 'exec 3<"$0"; echo; read go; exec head -c1 <&3',
                       mounted.path / "file", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        reader.stdout.readline()
        start("touch", mounted.path / "a/slow")
        stack.callback(hold.release)
        wait_until(lambda: rule.fired, "the lookup")
        # This one gets the directory's lock next, and keeps the drop waiting after the workers end.
        wait_until_blocked(start("touch", mounted.path / "a/next"), "touch")
        stack.callback(hold.release)
        run("ls", "-l", mounted.path / "b")
        wait_until(lambda: threads("(notify) D"), "the drop to block")
        os.kill(mounted.pid, signal.SIGTERM)
        wait_until(lambda: threads("(fuse)") == 1, "the idle workers to end")
        reader.stdin.close()
        wait_until_blocked(reader, "head")
    mounted.expect_exit()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "told to stop"])
def test_a_daemon_can_end_while_a_name_waits_to_be_dropped(synthetic, number):
    store = Synthetic([*numbered(FILES_MAX // 2, "a/"), *numbered(FILES_MAX, "b/")])
    mounted, front = synthetic(store, mem="64M", attrs="off", ttl="inf", timeout=600)
    run("ls", "-l", mounted.path / "a")
    give_up = threading.Event()

    def refuse_at_last(exchange):
        give_up.wait(180)
        faults.error(403, "AccessDenied")(exchange)

    rule = front.inject(refuse_at_last, "head", when=on_key("a/slow"))
    # This process holds the kernel's lock on the directory while its lookup waits.
    with subprocess.Popen(["touch", mounted.path / "a/slow"]) as holder:
        wait_until(lambda: rule.fired, "the lookup")
        run("ls", "-l", mounted.path / "b")
        wait_until(lambda: "(notify) D" in "".join(mounted.thread_files("stat")),
                   "the drop to block")
        os.kill(mounted.pid, number)
        give_up.set()
        assert holder.wait(60) == 1
    mounted.expect_exit(-number if number == signal.SIGKILL else 0)
