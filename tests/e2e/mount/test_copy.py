"""copy_file_range(2) within a mount, as cp uses it: a copy in the store."""

import errno
import os
import random

import pytest

from harness import GiB, MiB, faults, run, wait_until
from harness.synthetic import Stored, Synthetic
from support.mounts import PART, SEED, causes, counting, fails_with, moved, noise

DATA = noise(PART + 100_000)


@pytest.fixture
def mounted(bucket, front, mount):
    bucket.put("a", DATA)
    return mount(bucket, endpoint=front.endpoint)


def traffic(mounted):
    return moved(mounted, "get") + moved(mounted, "put")


def cp(mounted, source, target, *options):
    run("cp", *options, mounted.path / source, mounted.path / target)


def copy_into(file, path, step=1 << 40):
    with open(path, "rb") as source:
        while os.copy_file_range(source.fileno(), file.fileno(), step):
            pass


@pytest.mark.each_store
def test_cp_moves_no_bytes_and_inherits_nothing(bucket, mounted):
    bucket.put("a", DATA, ContentType="video/mp4", ContentEncoding="gzip",
               Metadata={"colour": "red", "mode": "0100640", "mtime": "1000000000"})
    bucket.put("old", b"old", ContentEncoding="gzip", Metadata={"shape": "round", "md5": "0"})
    cp(mounted, "a", "new.txt")
    cp(mounted, "a", "old")
    cp(mounted, "a", "preserved", "-p")
    assert traffic(mounted) == 0 and bucket.uploads() == []
    for key in "new.txt", "old", "preserved":
        assert bucket.get(key) == (mounted.path / key).read_bytes() == DATA
        assert "ContentEncoding" not in (head := bucket.head(key))
        assert {"colour", "shape", "md5"} & head["Metadata"].keys() == (
            {"shape"} if key == "old" else set())
    assert bucket.head("new.txt")["ContentType"] == "text/plain"
    mounted.remount()
    preserved, new = (mounted.path / "preserved").stat(), (mounted.path / "new.txt").stat()
    assert (preserved.st_mode, preserved.st_mtime) == (0o100640, 1e9) and new.st_mtime > 1e9


def test_a_copy_keeps_the_tags_of_what_it_overwrites(minio_bucket, mount):
    minio_bucket.put("a", DATA, Tagging="of=source")
    minio_bucket.put("old", b"old", Tagging="of=target")
    mounted, client = mount(minio_bucket), minio_bucket.s3
    for key, tags in ("new", []), ("old", [{"Key": "of", "Value": "target"}]):
        cp(mounted, "a", key)
        assert client.get_object_tagging(Bucket=minio_bucket.name, Key=key)["TagSet"] == tags
    assert traffic(mounted) == 0


def test_a_file_too_large_for_one_call_moves_no_bytes(synthetic):
    store = Synthetic({"a": Stored(size := 5 * GiB + 1)})
    mounted, front = synthetic(store, part_size="100M", mem="512M")
    cp(mounted, "a", "b")
    starts, ends = zip(*(store.copied[number] for number in sorted(store.copied)))
    assert (0, *ends) == (*starts, size) and store.objects["b"].size == size
    assert not front.seen("get", "put", "part") and len(front.seen("create")) == 1


def test_a_small_file_takes_a_get_and_a_put(bucket, mounted):
    bucket.put("small", data := noise(MiB))
    with counting(mounted) as made:
        cp(mounted, "small", "b")
    assert bucket.get("b") == data
    assert (made["get"], made["put"], made["create_upload"]) == (1, 1, 0)


def test_a_copy_is_readable_at_once_and_stored_at_close(bucket, mounted):
    bucket.put("b", b"old")
    with open(mounted.path / "b", "w+b", buffering=0) as file:
        copy_into(file, mounted.path / "a")
        assert traffic(mounted) == 0
        assert (mounted.path / "b").read_bytes() == DATA
        assert bucket.get("b") == b"old"
    assert bucket.get("b") == DATA and moved(mounted, "put") == 0


def test_a_synchronous_copy_is_stored_at_once(bucket, mounted):
    with open(os.open(mounted.path / "b", os.O_WRONLY | os.O_CREAT | os.O_SYNC), "wb") as file:
        copy_into(file, mounted.path / "a")
        assert bucket.get("b") == DATA and traffic(mounted) == 0


EDITS = {
    "patch": lambda file: os.pwrite(file.fileno(), b"patch", 5),
    "append": lambda file: file.write(b"more"),
    "hole": lambda file: os.pwrite(file.fileno(), b"far", 2 * PART + 5),
    "grow": lambda file: os.posix_fallocate(file.fileno(), 0, 2 * PART + 5),
    "shrink": lambda file: file.truncate(PART - 5),
    "empty": lambda file: file.truncate(0),
}


@pytest.mark.parametrize("source", ["stays", "goes"])
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_copy_can_be_changed_before_close(bucket, mounted, tmp_path, edit, source):
    with open(mounted.path / "b", "wb", buffering=0) as file, \
            open(tmp_path / "b", "wb", buffering=0) as local:
        copy_into(file, mounted.path / "a")
        local.write(DATA)
        if source == "goes":
            bucket.delete("a")
        edit(file)
        edit(local)
        assert source == "goes" or not bucket.head("b")
    assert bucket.get("b") == (tmp_path / "b").read_bytes() and bucket.uploads() == []


@pytest.mark.parametrize("change", [os.unlink, lambda path: path.write_bytes(b"other"),
                                    lambda path: path.rename(path.with_name("c"))],
                         ids=["deleted", "rewritten", "renamed"])
def test_a_copy_outlives_its_source(bucket, mounted, change):
    with open(mounted.path / "b", "wb") as unread, open(mounted.path / "read", "w+b") as read:
        copy_into(unread, mounted.path / "a")
        copy_into(read, mounted.path / "a")
        change(mounted.path / "a")
        assert not bucket.head("b")
        assert os.pread(read.fileno(), len(DATA) + 1, 0) == DATA
    assert bucket.get("b") == bucket.get("read") == DATA


def test_a_deleted_copy_stays_readable(bucket, mounted):
    with open(mounted.path / "b", "w+b") as file:
        copy_into(file, mounted.path / "a")
        os.unlink(mounted.path / "b")
        bucket.delete("a")
        assert os.pread(file.fileno(), len(DATA) + 1, 0) == DATA
    assert bucket.keys() == []


@pytest.mark.each_store
def test_a_source_replaced_during_the_copy_is_an_error(bucket, front, mounted):
    def replace_first(exchange):
        bucket.put("a", DATA[::-1])
        exchange.relay()

    front.inject(replace_first, "copy", times=1)
    with open(mounted.path / "b", "wb") as file, fails_with(errno.ESTALE):
        copy_into(file, mounted.path / "a")
    assert bucket.get("b") == b"" and bucket.uploads() == []


@pytest.mark.each_store
def test_a_copy_overwrites_no_other_writer(bucket, mounted):
    with fails_with(errno.ESTALE), open(mounted.path / "b", "wb") as file:
        copy_into(file, mounted.path / "a")
        bucket.put("b", b"theirs")
    assert (bucket.get("b"), causes(mounted)) == (b"theirs", [("b", "conflict")])


@pytest.mark.parametrize("source", ["stays", "goes"])
def test_a_copy_that_loses_a_race_is_kept(bucket, mounted, tmp_path, source):
    with fails_with(errno.ESTALE), open(mounted.path / "b", "wb") as file:
        copy_into(file, mounted.path / "a")
        bucket.put("b", b"theirs")
        if source == "goes":
            bucket.delete("a")
    change, = mounted.kept()
    if source == "stays":
        mounted.recover("--extract", change["id"], tmp_path / "b")
        assert (tmp_path / "b").read_bytes() == DATA
    mounted.recover("--store", "--replace", change["id"])
    assert bucket.get("b") == DATA
    wait_until(lambda: bucket.uploads() == [], "the upload to end")


def test_a_large_copy_is_fetched_only_if_its_upload_has_gone(bucket, front, mount):
    bucket.put("a", DATA)
    mounted = mount(bucket, endpoint=front.endpoint, mem="32M")
    with fails_with(errno.ESTALE), open(mounted.path / "b", "wb") as file:
        copy_into(file, mounted.path / "a")
        bucket.put("b", b"theirs")
    assert traffic(mounted) == 0
    front.inject(faults.error(404, "NoSuchUpload"), "complete")
    with fails_with(errno.EIO), open(mounted.path / "c", "wb") as file:
        copy_into(file, mounted.path / "a")
    front.heal()
    mounted.recover("--store", *(each["id"] for each in mounted.kept() if each["key"] == "c"))
    assert bucket.get("c") == DATA


def test_a_copy_outlasts_an_outage_without_its_source(bucket, front, mount):
    bucket.put("a", DATA)
    mounted = mount(bucket, endpoint=front.endpoint, timeout=1)
    with fails_with(errno.EIO), open(mounted.path / "b", "wb") as file:
        copy_into(file, mounted.path / "a")
        front.inject(faults.error(500, "InternalError"), "complete")
    bucket.delete("a")
    front.heal()
    wait_until(lambda: bucket.head("b"), "the commit to be retried")
    assert bucket.get("b") == DATA and traffic(mounted) == 0


@pytest.mark.parametrize("refusal", [(501, "NotImplemented"), (403, "InvalidObjectState")])
def test_a_refused_copy_goes_through_the_mount(bucket, front, mounted, refusal):
    front.inject(faults.error(*refusal), "copy")
    cp(mounted, "a", "b")
    assert bucket.get("b") == DATA and bucket.uploads() == []


def test_what_the_store_cannot_copy_goes_through_the_mount(bucket, mounted):
    root = mounted.path
    with open(root / "twice", "wb") as twice, open(root / "steps", "wb") as steps:
        copy_into(twice, root / "a")
        copy_into(twice, root / "a")
        copy_into(steps, root / "a", step=3 * MiB)
    with open(root / "a", "ab", buffering=0) as source:
        source.write(b"unsaved")
        cp(mounted, "a", "b")
    assert [bucket.get(key) for key in ("twice", "steps", "b")] == [
        DATA * 2, DATA, DATA + b"unsaved"]


def test_copies_mixed_with_other_changes_match_a_local_file(bucket, mounted):
    sources = {"a": DATA, "long": (DATA * 2)[::-1]}
    bucket.put("long", sources["long"])
    rng, expected = random.Random(SEED), bytearray()
    places = [0, 5, PART - 5, PART, len(DATA), 2 * PART, 2 * len(DATA)]

    def place(offset, data):
        if data:
            expected.extend(bytes(max(offset - len(expected), 0)))
            expected[offset:offset + len(data)] = data

    with open(mounted.path / "b", "w+b", buffering=0) as file:
        for step in rng.choices(["copy", "write", "truncate", "read", "fsync"], [4, 2, 2, 1, 2],
                                k=16):
            offset = rng.choice(places)
            if step == "copy":
                key, offset = rng.choice(list(sources)), rng.choice([0, 0, PART, 2 * PART])
                with open(mounted.path / key, "rb") as source:
                    done = os.copy_file_range(source.fileno(), file.fileno(),
                                              rng.choice([PART, GiB]), offset, offset)
                place(offset, sources[key][offset:offset + done])
            elif step == "write":
                place(offset, b"0123456789"[:os.pwrite(file.fileno(), b"0123456789", offset)])
            elif step == "truncate":
                file.truncate(offset)
                expected = expected[:offset].ljust(offset, b"\0")
            elif step == "read":
                assert os.pread(file.fileno(), 10, offset) == expected[offset:offset + 10], SEED
            else:
                os.fsync(file.fileno())
    assert bucket.get("b") == expected, SEED
