"""What programs see of a file, and when the store sees it."""

import errno
import mmap
import os
import signal

import pytest

from harness import AS_ROOT, MiB, run, wait_until
from support.mounts import PART, fails_with, noise


@pytest.mark.each_store
def test_overwriting_replaces_the_object_at_close(bucket, mount):
    bucket.put("f", noise(2 * PART))
    path = mount(bucket).path / "f"
    with open(path, "wb", buffering=0) as file:
        file.write(b"new")
        assert path.read_bytes() == b"new"
        assert bucket.get("f") == noise(2 * PART)
    assert bucket.get("f") == b"new"


def test_closing_a_duplicate_does_not_publish_a_truncation(bucket, mount):
    bucket.put("f", b"old")
    with open(mount(bucket).path / "f", "wb", buffering=0) as file:
        os.close(os.dup(file.fileno()))
        assert bucket.get("f") == b"old"
    wait_until(lambda: bucket.get("f") == b"", "the last release to commit it")


def test_fsync_commits_and_writing_goes_on(bucket, mount):
    data = noise(2 * PART + 100)
    with open(mount(bucket).path / "f", "wb", buffering=0) as file:
        file.write(data[:PART + 50])
        os.fsync(file.fileno())
        assert bucket.get("f") == data[:PART + 50]
        file.write(data[PART + 50:])
    assert bucket.get("f") == data


@pytest.mark.each_store
def test_changes_in_place_keep_the_rest(bucket, mount):
    data = bytearray(noise(3 * PART))
    bucket.put("f", bytes(data))
    mounted = mount(bucket)
    with open(mounted.path / "f", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"across", PART - 3)
        data[PART - 3:PART + 3] = b"across"
        os.pwrite(file.fileno(), b"beyond", 4 * PART + 1)
        data += bytes(PART + 1) + b"beyond"
        assert file.read() == data
    with open(mounted.path / "f", "ab") as file:
        file.write(b"appended")
    assert bucket.get("f") == data + b"appended"


@pytest.mark.parametrize("size", [10, PART + 10])
def test_a_file_is_cut_below_parts_that_have_gone_up(bucket, mount, size):
    with open(mount(bucket).path / "f", "wb", buffering=0) as file:
        file.write(noise(3 * PART))
        file.truncate(size)
    assert bucket.get("f") == noise(3 * PART)[:size]
    assert bucket.uploads() == []


def test_truncating_by_path_is_stored_when_it_returns(bucket, mount):
    bucket.put("f", b"0123456789")
    path = mount(bucket).path / "f"
    for size, expected in (4, b"0123"), (6, b"0123\0\0"), (0, b""):
        os.truncate(path, size)
        assert bucket.get("f") == expected
        assert path.read_bytes() == expected


def test_stores_through_a_mapping_are_committed(bucket, mount):
    bucket.put("f", bytes(10_000))
    with open(mount(bucket).path / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[5000:5004] = b"here"
    assert bucket.get("f") == bytes(5000) + b"here" + bytes(4996)


def test_a_reader_sees_each_write_at_once(gateway_bucket, mount):
    path = mount(gateway_bucket, ttl="inf").path / "f"
    with open(path, "wb", buffering=0) as writer, open(path, "rb", buffering=0) as reader:
        for offset, data, expected in (0, b"aaaa", b"aaaa"), (4, b"bb", b"aaaabb"), \
                (1, b"c", b"acaabb"):
            os.pwrite(writer.fileno(), data, offset)
            assert os.pread(reader.fileno(), 100, 0) == expected
        os.fsync(writer.fileno())
        assert os.pread(reader.fileno(), 100, 0) == b"acaabb"


def test_direct_io_both_ways(bucket, mount, tmp_path):
    mounted, data = mount(bucket), noise(PART + 3 * MiB)
    (tmp_path / "in").write_bytes(data)
    run("dd", f"if={tmp_path}/in", f"of={mounted.path}/f", "bs=1M", "oflag=direct")
    mounted.remount()
    run("dd", f"if={mounted.path}/f", f"of={tmp_path}/out", "bs=3000K", "iflag=direct")
    assert (tmp_path / "out").read_bytes() == data


def test_an_open_sees_what_another_client_stored(bucket, mount):
    path = mount(bucket, ttl=0).path / "f"
    assert not path.exists()
    for data in b"first", b"other", b"a longer one":
        bucket.put("f", data)
        assert path.read_bytes() == data
    bucket.delete("f")
    assert not path.exists()


@pytest.mark.each_store
def test_an_open_file_never_mixes_versions(bucket, mount):
    old, new = noise(4 * PART, seed=1), noise(4 * PART, seed=2)
    bucket.put("f", old)
    path = mount(bucket, ttl="inf").path / "f"
    with open(path, "rb", buffering=0) as file:
        assert file.read(100) == old[:100]
        bucket.put("f", new)
        with fails_with(errno.ESTALE):
            os.pread(file.fileno(), 100, 3 * PART)
        assert path.read_bytes() == new
        assert file.read(100) == old[100:200]
        with fails_with(errno.ESTALE):
            os.pread(file.fileno(), 100, 3 * PART)


def test_opening_to_write_starts_from_the_current_version(bucket, mount):
    bucket.put("f", b"old ")
    path = mount(bucket, ttl="inf").path / "f"
    assert path.read_bytes() == b"old "
    bucket.put("f", b"replaced ")
    with open(path, "ab") as file:
        file.write(b"and appended")
    assert bucket.get("f") == b"replaced and appended"


def test_opening_to_write_finds_a_file_that_was_absent(bucket, mount):
    root = mount(bucket, ttl="inf").path
    assert not (root / "f").exists() and not (root / "g").exists()
    bucket.put("f", b"theirs ")
    with open(root / "f", "ab") as file:
        file.write(b"and ours")
    assert bucket.get("f") == b"theirs and ours"


@pytest.mark.parametrize("size", [10, 2 * PART + 1])
@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.each_store
def test_the_second_of_two_writers_is_refused(bucket, mount, size, existed):
    if existed:
        bucket.put("f", b"old")
    path = mount(bucket, ttl="inf").path / "f"
    with fails_with(errno.ESTALE), open(path, "wb", buffering=0) as file:
        file.write(noise(size))
        bucket.put("f", b"the winner")
    assert bucket.get("f") == b"the winner"
    assert path.read_bytes() == b"the winner"
    assert bucket.uploads() == []


@pytest.mark.parametrize("size", [10, 2 * PART + 1])
@pytest.mark.each_store
def test_a_file_deleted_by_another_client_is_created_anew(bucket, mount, size):
    bucket.put("f", b"old")
    with open(mount(bucket).path / "f", "wb", buffering=0) as file:
        file.write(noise(size))
        bucket.delete("f")
    assert bucket.get("f") == noise(size)


def test_an_unlinked_file_is_usable_and_never_stored(bucket, mount):
    mounted, data = mount(bucket), noise(2 * PART + 9)
    with open(mounted.path / "f", "w+b", buffering=0) as file:
        file.write(data)
        os.unlink(mounted.path / "f")
        (mounted.path / "f").write_bytes(b"successor")
        file.write(b"more")
        assert os.pread(file.fileno(), 3 * PART, 0) == data + b"more"
        assert os.fstat(file.fileno()).st_nlink == 0
    mounted.unmount()
    assert bucket.get("f") == b"successor"
    assert bucket.uploads() == []


def test_sigterm_commits_what_is_still_open(bucket, mount):
    mounted = mount(bucket)
    descriptor = os.open(mounted.path / "f", os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, b"so far")
    assert mounted.status()["dirty_bytes"] == 6
    os.kill(mounted.pid, signal.SIGTERM)
    mounted.expect_exit()
    with fails_with(errno.ENOTCONN):
        os.close(descriptor)
    assert bucket.get("f") == b"so far"


@pytest.mark.parametrize("how", ["SIGTERM", "umount -f", "umount -fl"])
def test_a_writer_that_is_cut_off_does_not_commit_half_a_rewrite(bucket, mount, how):
    bucket.put("f", b"precious")
    mounted = mount(bucket)
    descriptor = os.open(mounted.path / "f", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, b"ha")
    run("true")  # which closes its copy of the descriptor
    if how == "SIGTERM":
        os.kill(mounted.pid, signal.SIGTERM)
    else:  # this ends the connection even if it then finds the mount busy
        run(*AS_ROOT, *how.split(), mounted.path, check=False)
    mounted.expect_exit(1)
    with fails_with(errno.ENOTCONN):
        os.close(descriptor)
    assert bucket.get("f") == b"precious"
    assert '"f" was not stored' in mounted.log()
