"""O_EXCL across nodes."""

import contextlib
import errno
import os

import pytest

from harness import run, wait_until
from support.locks import leases
from support.mounts import fails_with


def can_create(path):
    with contextlib.suppress(FileExistsError):
        path.touch(exist_ok=False)
        return True
    return False


@pytest.mark.each_store
def test_open_lock_file_excludes_another_node(bucket, mount):
    a, b = mount(bucket).path, mount(bucket).path
    with open(a / "claim", "x"):
        assert not can_create(b / "claim")
        assert bucket.keys() == leases(bucket) and not os.listdir(b)
    assert bucket.keys() == ["claim"]
    assert not can_create(b / "claim")
    (a / "claim").unlink()
    wait_until(lambda: can_create(b / "claim"), "the name to be free")


@pytest.mark.parametrize("end", ["unlink", "rename", "fsync"])
def test_lease_goes_before_the_file_is_closed(gateway_bucket, mount, end):
    here = mount(gateway_bucket).path
    with open(here / "claim", "x") as file:
        assert leases(gateway_bucket)
        if end == "unlink":
            (here / "claim").unlink()
        elif end == "rename":
            (here / "claim").rename(here / "other")
        else:
            os.fsync(file)
        wait_until(lambda: not leases(gateway_bucket), "the lease to go")


def test_name_that_was_just_missing_is_asked_for_again(gateway_bucket, mount):
    a, b = mount(gateway_bucket).path, mount(gateway_bucket, ttl="1h").path
    assert not (b / "claim").exists()
    assert can_create(a / "claim") and not can_create(b / "claim")
    assert not leases(gateway_bucket)


def test_creator_sees_all_that_the_last_one_stored(gateway_bucket, mount):
    """However often a thread does this, it is not taken for a program that copies a tree."""
    tops = mount(gateway_bucket, ttl="1h").path, mount(gateway_bucket, ttl="1h").path
    (tops[0] / "count").write_text("")
    for turn in range(20):
        here, there = tops[turn % 2], tops[1 - turn % 2]
        with open(here / "busy", "x"):
            assert not can_create(there / "busy")
            assert (here / "count").stat().st_size == turn
            (here / "count").write_text((here / "count").read_text() + "x")
        (here / "busy").unlink()
    assert gateway_bucket.get("count") == b"x" * 20


@pytest.mark.parametrize("command", ["tar xf {0}.tar", "cp -r {0} .", "rsync -a {0} ."])
def test_copying_a_tree_takes_only_a_few_leases(gateway_bucket, proxy, mount, tmp_path, command):
    for i in range(60):
        (tmp_path / f"src/d{i % 6}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"src/d{i % 6}/f{i}").write_text("x")
    run("tar", "cf", tmp_path / "src.tar", "-C", tmp_path, "src")
    front = proxy(gateway_bucket.server)
    here = mount(gateway_bucket, endpoint=front.endpoint, rdma="off").path
    run("env", "-C", here, *command.format(tmp_path / "src").split())
    assert 0 < sum(request.op == "put" for request in front.leases) < 20
    assert len([key for key in gateway_bucket.keys() if not key.endswith("/")]) == 60


def test_in_a_run_the_commit_decides_except_for_a_lock_s_name(gateway_bucket, mount):
    here = mount(gateway_bucket).path
    for i in range(8):
        (here / f"f{i}").touch(exist_ok=False)
    with open(here / "model.lock", "x"):
        assert leases(gateway_bucket)

    def opens_without_a_lease():
        files.append(open(here / f"g{len(files)}", "x"))
        return not leases(gateway_bucket) or files[-1].close()

    files = []
    wait_until(opens_without_a_lease, "a run of new files")
    gateway_bucket.put(os.path.basename(files[-1].name), b"theirs")
    with fails_with(errno.ESTALE):
        files[-1].close()
