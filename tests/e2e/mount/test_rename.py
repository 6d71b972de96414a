"""Renaming files and directories, and what becomes of the handles on them."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import GiB, MiB, faults, run, wait_until
from harness.proxy import Response
from harness.synthetic import Stored, Synthetic
from support.mounts import (PART, RENAME_EXCHANGE, RENAME_NOREPLACE, Hold, counting, fails_with,
                            lose_reply_then, moved, noise, on_key, read_from_the_pool, renameat2,
                            together)

DATA = noise(100_000)
LARGE = noise(2 * PART + 100)
TREE = {"old/a": b"1", "old/sub/b": DATA, "old/sub/empty": b"", "old/z": b"4"}
NEIGHBOURS = {"old.txt": b"5", "old-er/a": b"6", "older": b"7"}
DENIED = faults.error(403, "AccessDenied")


def fill(bucket, objects):
    for key, body in objects.items():
        bucket.put(key, body)


def contents(bucket):
    return {key: bucket.get(key) for key in bucket.keys()}


def renamed(objects):
    return {key.replace("old/", "new/"): body for key, body in objects.items()}


@pytest.fixture
def mounted(bucket, front, mount):
    return mount(bucket, endpoint=front.endpoint, ttl="inf")


@pytest.mark.each_store
def test_a_file_moves_inside_the_store_and_stays_itself(bucket, mounted):
    fill(bucket, {"f": LARGE, "d/g": b"replaced", "f2": b"neighbour"})
    old, new = mounted.path / "f", mounted.path / "d/g"
    assert old.read_bytes() == LARGE
    before, traffic = old.stat(), moved(mounted, "get")
    with counting(mounted) as made:
        old.rename(new)
    assert read_from_the_pool(new) == LARGE
    assert (made["copy"], moved(mounted, "get"), moved(mounted, "put")) == (1, traffic, 0)
    assert (new.stat().st_ino, old.exists()) == (before.st_ino, False)
    assert contents(bucket) == {"d/g": LARGE, "f2": b"neighbour"}
    mounted.remount()
    assert new.stat().st_mtime_ns == before.st_mtime_ns


def test_an_unsaved_file_replaces_nothing_before_its_commit(bucket, mounted):
    fill(bucket, {"f": b"old", "passed": b"through"})
    with counting(mounted) as made, open(mounted.path / "tmp", "wb", buffering=0) as file:
        file.write(b"one")
        os.rename(mounted.path / "tmp", mounted.path / "passed")
        os.rename(mounted.path / "passed", mounted.path / "f")
        assert contents(bucket) == {"f": b"old"}
        assert (mounted.path / "f").read_bytes() == b"one"
        file.write(b"two")
    assert contents(bucket) == {"f": b"onetwo"}
    assert (made["put"], made["copy"]) == (1, 0)


@pytest.mark.parametrize("stored, written", [(DATA, b"more"), (b"", LARGE), (LARGE, b"more")],
                         ids=["changed", "uploading", "large"])
def test_writing_goes_on_after_a_rename(bucket, mounted, stored, written):
    bucket.put("f", stored)
    with open(mounted.path / "f", "ab", buffering=0) as file:
        file.write(written)
        os.rename(mounted.path / "f", mounted.path / "g")
        assert bucket.keys() == ["g"]
        file.write(b"end")
    assert contents(bucket) == {"g": stored + written + b"end"}
    assert bucket.uploads() == []


@pytest.mark.threads
def test_reading_goes_on_during_renames(bucket, mount):
    data = noise(48 * MiB)
    bucket.put("0", data)
    root = mount(bucket, mem="32M").path
    descriptor = os.open(root / "0", os.O_RDONLY)
    with open(descriptor, "rb") as file, ThreadPoolExecutor(1) as thread:
        read = thread.submit(file.read)
        for number in range(3):
            os.rename(root / str(number), root / str(number + 1))
        assert read.result() == data


@pytest.mark.parametrize("remove", [os.unlink, lambda path: os.rename(path.with_name("g"), path)],
                         ids=["unlinked", "replaced"])
@pytest.mark.parametrize("size", [len(DATA), 50 * MiB], ids=["pool", "disk"])
def test_a_removed_file_stays_readable(gateway_bucket, mount, remove, size):
    data = noise(size)
    gateway_bucket.put("f", data, Metadata={"mode": "0100600"})
    gateway_bucket.put("g", b"other")
    mounted = mount(gateway_bucket, mem="32M")
    with open(mounted.path / "f", "rb") as file:
        remove(mounted.path / "f")
        info = os.fstat(file.fileno())
        assert (info.st_size, info.st_nlink, info.st_mode & 0o777) == (size, 0, 0o600)
        assert file.read() == data
    assert list(contents(gateway_bucket).values()) == [b"other"]
    wait_until(lambda: mounted.status()["dirty_bytes"] == 0, "the copy to be dropped")


def test_a_removed_file_that_fits_nowhere_is_stale(gateway_bucket, mount):
    gateway_bucket.put("f", noise(40 * MiB))
    mounted = mount(gateway_bucket, mem="32M", cache_size="16M")
    with open(mounted.path / "f", "rb") as file:
        os.unlink(mounted.path / "f")
        with fails_with(errno.ESTALE):
            file.read()
    assert moved(mounted, "get") == 0


@pytest.mark.parametrize("op", ["copy", "delete"])
@pytest.mark.threads
def test_an_open_during_a_replacement_gets_the_new_file(bucket, front, mounted, op):
    fill(bucket, {"f": b"old", "g": DATA})
    assert (mounted.path / "f").exists()
    front.inject(hold := Hold(), op, times=1)
    with ThreadPoolExecutor(2) as threads:
        rename = threads.submit(os.rename, mounted.path / "g", mounted.path / "f")
        assert hold.done.wait(60)
        read = threads.submit((mounted.path / "f").read_bytes)
        time.sleep(0.1)
        hold.release()
        assert (rename.result(), read.result()) == (None, DATA)


@pytest.mark.each_store
def test_an_outdated_version_replaces_nothing(bucket, mounted):
    fill(bucket, {"tmp": b"left by a crash", "f": b"good"})
    with open(mounted.path / "tmp", "wb", buffering=0) as file:
        file.write(b"better")
        os.rename(mounted.path / "tmp", mounted.path / "f")
        assert contents(bucket) == {"f": b"better"}


@pytest.mark.threads
@pytest.mark.each_store
def test_a_rename_back_by_another_node_loses_nothing(bucket, front, mounted, mount):
    bucket.put("a", DATA)
    theirs = mount(bucket).path
    front.inject(hold := Hold(), "copy", times=1)
    with ThreadPoolExecutor(1) as thread:
        ours = thread.submit(os.rename, mounted.path / "a", mounted.path / "b")
        assert hold.done.wait(60)
        os.rename(theirs / "b", theirs / "a")
        hold.release()
        ours.result()
    assert contents(bucket) == {"a": DATA}


def test_a_replaced_writer_stores_nothing(bucket, mounted):
    fill(bucket, {"f": b"old", "g": b"winner"})
    with open(mounted.path / "f", "ab") as file:
        file.write(b"lost, as on a local disk")
        os.rename(mounted.path / "g", mounted.path / "f")
    assert contents(bucket) == {"f": b"winner"}


def test_an_object_too_large_for_one_copy_goes_in_parts(synthetic):
    size, headers = 5 * GiB + 1, {"content-type": "video/mp4", "x-amz-meta-colour": "red"}
    store = Synthetic({"f": Stored(size, headers=headers)})
    mounted, front = synthetic(store, part_size="64M", mem="256M")
    os.rename(mounted.path / "f", mounted.path / "g")
    starts, ends = zip(*(store.copied[number] for number in sorted(store.copied)))
    assert (0, *ends) == (*starts, size)
    assert store.keys == ["g"] and headers.items() <= store.objects["g"].headers.items()
    assert not front.seen("get", "put", "part")


@pytest.mark.parametrize("refusal", [(501, "NotImplemented"), (412, "PreconditionFailed")])
def test_a_store_without_copies_or_conditional_deletes_will_do(bucket, front, mounted, refusal):
    fill(bucket, {"small": DATA, "large": LARGE})
    front.inject(faults.error(501, "NotImplemented"), "copy")
    front.inject(faults.error(*refusal), "delete", trials=True,
                 when=lambda request: "if-match" in request.headers)
    for name in "small", "large":
        os.rename(mounted.path / name, mounted.path / f"{name}2")
    assert contents(bucket) == {"small2": DATA, "large2": LARGE}


def test_an_exchange_is_refused(bucket, mounted):
    fill(bucket, objects := {"a": b"1", "b": b"2"})
    with fails_with(errno.EINVAL):
        renameat2(mounted.path / "a", mounted.path / "b", RENAME_EXCHANGE)
    assert contents(bucket) == objects


@pytest.mark.parametrize("source, theirs", [("f", "new"), ("unsaved", "new"), ("d", "new/"),
                                            ("f", "new/x"), ("d", "new")])
def test_noreplace_sees_what_another_client_has_just_made(bucket, mounted, source, theirs):
    fill(bucket, objects := {"f": b"ours", "d/f": b"ours"})
    with open(mounted.path / "unsaved", "wb"):
        assert "new" not in os.listdir(mounted.path) and not (mounted.path / "new").exists()
        bucket.put(theirs)
        with fails_with(errno.EEXIST):
            renameat2(mounted.path / source, mounted.path / "new", RENAME_NOREPLACE)
        renameat2(mounted.path / "f", mounted.path / "free", RENAME_NOREPLACE)
    assert contents(bucket) == {"d/f": objects["d/f"], "free": b"ours", "unsaved": b"", theirs: b""}


@pytest.mark.each_store
def test_the_version_that_is_there_now_is_the_one_that_moves(bucket, mounted):
    fill(bucket, {"f": b"seen", "d/f": b"seen", "d/gone": b"seen"})
    assert [(mounted.path / key).read_bytes() for key in bucket.keys()] == [b"seen"] * 3
    fill(bucket, {"f": b"newer", "d/f": b"newer"})
    bucket.delete("d/gone")
    os.rename(mounted.path / "f", mounted.path / "g")
    os.rename(mounted.path / "d", mounted.path / "e")
    assert contents(bucket) == {"e/f": b"newer", "g": b"newer"}
    assert [(mounted.path / key).read_bytes() for key in ("e/f", "g")] == [b"newer"] * 2


@pytest.mark.parametrize("source, target", [("old/a", "old/b"), ("old", "new")])
@pytest.mark.each_store
def test_a_write_after_the_copy_is_not_deleted(bucket, front, mounted, source, target):
    bucket.put("old/a", b"copied")

    def then_overwrite(exchange):
        response = exchange.forward()
        fill(bucket, {"old/a": b"theirs", "old/late": b"theirs"})
        exchange.reply(response)

    front.inject(then_overwrite, "copy", times=1)
    os.rename(mounted.path / source, mounted.path / target)
    assert contents(bucket) == {"old/a".replace(source, target): b"copied", "old/a": b"theirs",
                                "old/late": b"theirs"}


@pytest.mark.parametrize("op", ["copy", "delete"])
@pytest.mark.parametrize("fault", [faults.lose_reply, faults.error(500, "InternalError"),
                                   faults.error(503, "SlowDown")], ids=["lost", "500", "503"])
def test_a_rename_outlasts_a_passing_fault(bucket, front, mounted, op, fault):
    bucket.put("f", DATA)
    rule = front.inject(fault, op, times=1)
    renameat2(mounted.path / "f", mounted.path / "g", RENAME_NOREPLACE)
    assert rule.fired and contents(bucket) == {"g": DATA}


@pytest.mark.parametrize("reply", [b"<Error><Code>InternalError</Code></Error>", b" ", b""])
def test_a_200_alone_is_no_copy(gateway_bucket, mount, proxy, reply):
    gateway_bucket.put("f", DATA)
    front = proxy(gateway_bucket.server)
    root = mount(gateway_bucket, endpoint=front.endpoint).path
    front.inject(lambda exchange: exchange.reply(Response(200, {}, reply)), "copy", times=1)
    os.rename(root / "f", root / "g")
    assert contents(gateway_bucket) == {"g": DATA}


def test_a_failed_rename_leaves_the_old_name(bucket, front, mounted):
    fill(bucket, objects := {"f": DATA, "g": b"target"})
    old, new = mounted.path / "f", mounted.path / "g"
    with open(new, "rb") as reader:
        front.inject(DENIED, "copy", "put")
        with fails_with(errno.EACCES):
            old.rename(new)
        assert (contents(bucket), new.read_bytes()) == (objects, b"target")
        front.heal()
        front.inject(DENIED, "delete")
        with fails_with(errno.EACCES):
            old.rename(new)
        assert reader.read() == b"target"
    assert contents(bucket) == {"f": DATA, "g": DATA}
    assert (old.read_bytes(), new.read_bytes()) == (DATA, DATA)


@pytest.mark.each_store
@pytest.mark.smoke
def test_a_directory_moves_whole_and_alone(bucket, mounted):
    fill(bucket, TREE | NEIGHBOURS)
    root, names = mounted.path, ["", "a", "sub", "sub/b"]
    (root / "old/made").mkdir(0o700)
    (root / "old/link").symlink_to("sub/b")
    (root / "new").mkdir()
    numbers = [(root / "old" / name).stat().st_ino for name in names]
    (root / "old").rename(root / "new")
    assert contents(bucket) == renamed(TREE) | NEIGHBOURS | {
        "new/": b"", "new/made/": b"", "new/link": b"sub/b"}
    assert not (root / "old").exists()
    assert [(root / "new" / name).stat().st_ino for name in names] == numbers
    mounted.remount()
    assert (root / "new/link").read_bytes() == DATA
    assert (root / "new/made").stat().st_mode & 0o777 == 0o700


@pytest.mark.threads
def test_a_directory_of_many_pages_moves_many_at_a_time(synthetic):
    # The names are long, so that the list of copied objects spills to disk.
    names = [f"{'x' * 200}{number:04}" for number in range(1500)]
    store = Synthetic(f"old/{name}" for name in names)
    mounted, front = synthetic(store, release=True)
    front.inject(together(16), "copy", times=16)
    os.rename(mounted.path / "old", mounted.path / "new")
    assert store.keys == [f"new/{name}" for name in names]
    order = [request.op for request in front.seen("copy", "delete")]
    assert order == sorted(order) and mounted.status()["spill_read_bytes"]


MANY = {f"old/{number:03}": b"x" for number in range(40)}


@pytest.mark.each_store
def test_a_directory_is_deleted_in_a_batch(bucket, front, mounted):
    odd = ["a&b", "<c>", "d'\"", "e+f%41", " g", "h ", "i\tj", "k\r", "l\x01", "ü/\uffff"]
    bucket.fill(objects := MANY | {f"old/{name}": b"y" for name in odd} | NEIGHBOURS)
    os.rename(mounted.path / "old", mounted.path / "new")
    assert sorted(bucket.keys()) == sorted(renamed(objects))
    assert len(front.seen("delete_many")) == 1
    assert sorted(seen.key for seen in front.seen("delete") if seen.key in objects) == [
        "old/h ", "old/i\tj", "old/k\r", "old/l\x01", "old/ü/\uffff"]


@pytest.mark.parametrize("looked_up", [False, True], ids=["unseen", "seen"])
def test_a_listing_checks_the_originals(gateway_bucket, mount, proxy, looked_up):
    gateway_bucket.fill(MANY)
    mounted = mount(gateway_bucket, endpoint=proxy(gateway_bucket.server).endpoint, ttl="inf")
    assert all((mounted.path / key).exists() for key in MANY if looked_up)
    assert (mounted.path / "old").exists()
    with counting(mounted) as made:
        os.rename(mounted.path / "old", mounted.path / "new")
    assert gateway_bucket.keys() == list(renamed(MANY))
    assert (made["copy"], made["delete_many"], made["delete"]) == (len(MANY), 1, 0)
    assert made["head"] <= len(MANY) + 8


@pytest.mark.each_store
def test_a_batch_spares_what_has_changed_since_its_copy(bucket, front, mounted):
    bucket.fill(MANY)
    changes = {"new/010": lambda: bucket.put("old/010", b"theirs"),
               "new/020": lambda: bucket.put("old/020", b"x", Metadata={"colour": "red"})}

    def then_change(exchange):
        response = exchange.forward()
        changes[exchange.seen.key]()
        exchange.reply(response)

    front.inject(then_change, "copy", when=lambda request: request.key in changes)
    os.rename(mounted.path / "old", mounted.path / "new")
    assert bucket.keys() == [*renamed(MANY), "old/010", "old/020"]


@pytest.mark.each_store
def test_a_batch_whose_reply_is_lost_spares_a_successor(bucket, front, mounted):
    bucket.fill(MANY)
    rule = front.inject(lose_reply_then(lambda: bucket.put("old/005", b"theirs")), "delete_many",
                        times=1)
    os.rename(mounted.path / "old", mounted.path / "new")
    assert rule.fired and bucket.keys() == [*renamed(MANY), "old/005"]


@pytest.mark.parametrize("fault, batches", [
    (faults.error(501, "NotImplemented"), 1), (faults.error(400, "MalformedXML"), 1), (DENIED, 2),
    (faults.error(503, "SlowDown"), 4), (faults.web_page(200), 4),
    (lambda exchange: exchange.reply(Response(200, {}, b"<DeleteResult/>")), 2),
], ids=["unknown", "malformed", "denied", "busy", "page", "silent"])
def test_what_a_batch_leaves_is_deleted_one_by_one(bucket, front, mounted, fault, batches):
    fill(bucket, TREE)
    front.inject(fault, "delete_many")
    os.rename(mounted.path / "old", mounted.path / "between")
    os.rename(mounted.path / "between", mounted.path / "new")
    assert (contents(bucket), len(front.seen("delete_many"))) == (renamed(TREE), batches)


def test_a_directory_replaces_only_an_empty_one(bucket, mounted):
    fill(bucket, TREE)
    (mounted.path / "new").mkdir()
    with open(mounted.path / "new/unsaved", "wb"), fails_with(errno.ENOTEMPTY):
        os.rename(mounted.path / "old", mounted.path / "new")
    with fails_with(errno.ENOTEMPTY):
        os.rename(mounted.path / "old", mounted.path / "new")
    assert contents(bucket) == TREE | {"new/": b"", "new/unsaved": b""}


def test_a_key_that_would_be_too_long_stops_a_directory(synthetic):
    store = Synthetic(keys := ["d/a", "d/" + "/".join(["x" * 200] * 5)])
    root = synthetic(store)[0].path
    with fails_with(errno.ENAMETOOLONG):
        os.rename(root / "d", root / ("e" * 20))
    assert store.keys == keys


def test_a_directory_whose_copy_fails_is_whole_under_its_old_name(bucket, front, mounted):
    fill(bucket, TREE)
    with open(mounted.path / "old/a", "ab") as file:
        front.inject(DENIED, "copy", "put", when=on_key("new/z"))
        with fails_with(errno.EACCES):
            os.rename(mounted.path / "old", mounted.path / "new")
        file.write(b"+")
    assert (TREE | {"old/a": b"1+"}).items() <= contents(bucket).items()
    assert '"old/" has all of it' in mounted.log()


def test_a_directory_whose_delete_fails_is_whole_under_its_new_name(bucket, front, mounted):
    fill(bucket, TREE)
    assert (mounted.path / "old/a").exists()
    front.inject(DENIED, "delete_many")
    front.inject(DENIED, "delete", when=on_key("old/z"))
    with fails_with(errno.EACCES):
        os.rename(mounted.path / "old", mounted.path / "new")
    assert renamed(TREE).items() | {("old/z", b"4")} <= contents(bucket).items()
    wait_until((mounted.path / "new").exists, "the new name to show")
    assert all((mounted.path / key).read_bytes() == body for key, body in contents(bucket).items())


@pytest.mark.parametrize("refused", [False, True], ids=["stored", "kept"])
def test_an_open_file_that_a_failed_rename_has_moved_keeps_its_changes(bucket, front, mounted,
                                                                       refused):
    fill(bucket, TREE)
    assert (mounted.path / "old/z").exists()

    def deny_once_the_file_has_moved(exchange):
        wait_until(lambda: not bucket.head("old/a"), "the open file's original to be deleted")
        DENIED(exchange)

    with open(mounted.path / "old/a", "ab", buffering=0) as file:
        file.write(b"+")
        front.inject(DENIED, "delete_many")
        front.inject(deny_once_the_file_has_moved, "delete", when=on_key("old/z"))
        with fails_with(errno.EACCES):
            os.rename(mounted.path / "old", mounted.path / "new")
        if refused:
            front.inject(DENIED, "put")
            with fails_with(errno.EACCES):
                file.close()
            front.heal()
            [change] = mounted.kept()
            assert (change["key"], bucket.get("new/a")) == ("new/a", b"1")
            mounted.recover("--store", change["id"])
    assert contents(bucket) == renamed(TREE) | {"old/z": b"4", "new/a": b"1+"}


@pytest.mark.parametrize("stored", [None, b"", LARGE], ids=["new", "changed", "large"])
@pytest.mark.parametrize("remove", [False, True], ids=["kept", "removed"])
def test_an_open_file_follows_its_directory(bucket, mounted, stored, remove):
    root = mounted.path
    (root / "old").mkdir()
    if stored is not None:
        bucket.put("old/f", stored)
    with open(root / "old/f", "ab", buffering=0) as file:
        file.write(b"before")
        os.rename(root / "old", root / "new")
        file.write(b"after")
        if remove:
            shutil.rmtree(root / "new")
    mounted.unmount()
    assert contents(bucket) == ({} if remove else
                                {"new/": b"", "new/f": (stored or b"") + b"beforeafter"})


@pytest.mark.threads
def test_work_inside_a_directory_loses_nothing_to_its_renames(gateway_bucket, mount):
    root = mount(gateway_bucket, ttl=0).path
    (root / "0/sub").mkdir(parents=True)
    inside = os.open(root / "0/sub", os.O_RDONLY)

    def work(worker):
        for name in (f"{worker}.{number}" for number in range(8)):
            with open(os.open(f"{name}~", os.O_CREAT | os.O_WRONLY, dir_fd=inside), "w") as file:
                file.write(name)
            os.chmod(f"{name}~", 0o600, dir_fd=inside)
            os.rename(f"{name}~", name, src_dir_fd=inside, dst_dir_fd=inside)

    with ThreadPoolExecutor(4) as threads:
        workers, turns = [threads.submit(work, worker) for worker in range(4)], 0
        while not all(worker.done() for worker in workers):
            os.rename(root / str(turns), root / str(turns := turns + 1))
            time.sleep(0.01)
        assert [worker.result() for worker in workers] == [None] * 4
    os.close(inside)
    names = [f"{worker}.{number}" for worker in range(4) for number in range(8)]
    assert contents(gateway_bucket) == {f"{turns}/": b"", f"{turns}/sub/": b""} | {
        f"{turns}/sub/{name}": name.encode() for name in names}


@pytest.mark.threads
def test_a_late_reply_brings_back_neither_name(bucket, front, mount):
    fill(bucket, {"d/f": DATA, "d/f.new": DATA[::-1]})
    directory, hold = mount(bucket, endpoint=front.endpoint, ttl=0.2).path / "d", Hold()
    assert (directory / "f.new").exists()
    # Let `ttl` pass, so that the kernel revalidates the name. It does that without the directory's
    # lock.
    time.sleep(0.3)
    with ThreadPoolExecutor(1) as thread:
        front.inject(hold, "head", times=1, when=lambda request: request.key == "d/f.new")
        late = thread.submit((directory / "f.new").exists)
        assert hold.done.wait(60)
        run("mv", directory / "f.new", directory / "f")
        hold.release()
        late.result()
    assert not (directory / "f.new").exists() and (directory / "f").read_bytes() == DATA[::-1]


@pytest.mark.threads
def test_a_listing_from_before_brings_back_neither_name(bucket, mounted):
    early = [f"a{number:0200}" for number in range(200)]  # more than one getdents(2) gives
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(bucket.put, early))
    fill(bucket, {"f": DATA, "f.new": DATA[::-1]})
    with os.scandir(mounted.path) as entries:
        next(entries)
        os.rename(mounted.path / "f.new", mounted.path / "f")
        assert [entry.name for entry in entries] == [*early[1:], "f"]
    assert not (mounted.path / "f.new").exists()
    assert (mounted.path / "f").read_bytes() == DATA[::-1]


def test_a_number_is_not_given_twice_after_a_rename(gateway_bucket, mount):
    root = mount(gateway_bucket).path
    for name in "abc":
        (root / "tmp").write_text(name)
        (root / "tmp").rename(root / name)
    numbers = [(root / name).stat().st_ino for name in "abc"]
    assert len(set(numbers)) == 3
    assert [entry.inode() for entry in os.scandir(root)] == numbers
