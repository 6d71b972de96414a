"""The cache_dir: what it saves, what it survives, and what it leaves alone."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import MiB, run, wait_until
from support.mounts import blocks_in, disk_usage, expect_refusal, moved, noise

DATA = noise(12 * MiB + 5)


def expect(mounted, name, data):
    assert hash((mounted.path / name).read_bytes()) == hash(data)


@pytest.fixture
def filled(gateway_bucket, mount, cache_dir):
    """A mount that has read DATA from "f", and put it in the cache_dir."""
    gateway_bucket.put("f", DATA)
    mounted = mount(gateway_bucket, mem="64M", cache_dir=cache_dir)
    expect(mounted, "f", DATA)
    wait_until(lambda: len(blocks_in(cache_dir)) == 13, "the blocks to be written")
    return mounted


@pytest.mark.smoke
def test_the_cache_outlives_a_crash(filled, cache_dir):
    filled.kill()
    filled.start()
    expect(filled, "f", DATA)
    assert moved(filled, "get") == 0
    status = filled.status()
    assert (status["cache_dir"], status["cache_read_bytes"]) == (str(cache_dir), len(DATA))
    assert len(DATA) < status["disk_used_bytes"] < status["disk_bytes"]
    lines = run(filled.program, "status", filled.path).stdout.splitlines()
    assert "cached     0 B written, 12.0 MiB read; 0 blocks evicted, 0 damaged" in lines


def flip(offset):
    def damage(path):
        data = bytearray(path.read_bytes())
        data[offset] ^= 0x10
        path.write_bytes(data)
    return damage


def test_a_damaged_block_is_fetched_again(filled, cache_dir):
    filled.unmount()
    blocks = [path for path in blocks_in(cache_dir) if path.stat().st_size > MiB]
    harms = [flip(-1), flip(MiB // 2), flip(17), lambda path: os.truncate(path, 0),
             lambda path: os.truncate(path, MiB // 2), lambda path: shutil.copy(blocks[-1], path)]
    for harm, path in zip(harms, blocks):
        harm(path)
    filled.start()
    expect(filled, "f", DATA)
    assert filled.status()["damaged_blocks"] == len(harms)
    filled.remount()
    expect(filled, "f", DATA)
    assert moved(filled, "get") == 0


def test_every_file_of_the_cache_may_be_emptied(filled, cache_dir, mount):
    for path in cache_dir.rglob("*"):
        if path.is_file():
            os.truncate(path, 0)
    expect(mount(filled.bucket, cache_dir=cache_dir), "f", DATA)
    run(filled.program, "warm", filled.path)


def test_a_deleted_cache_dir_is_made_again(filled, cache_dir):
    filled.remount()
    with open(filled.path / "unsaved", "w+b", buffering=0) as file:
        for offset in range(7 * MiB, 100 * MiB, 8 * MiB):
            os.pwrite(file.fileno(), b"kept", offset)
        assert filled.status()["spill_write_bytes"]
        shutil.rmtree(cache_dir)
        expect(filled, "f", DATA)
    assert hash(filled.bucket.get("unsaved")) == hash(
        bytes(7 * MiB) + bytes(8 * MiB - 4).join([b"kept"] * 12))
    run(filled.program, "warm", filled.path / "f")
    assert len(blocks_in(cache_dir)) == 13


def test_one_name_in_two_places_is_two_objects(gateway, new_bucket, mount, cache_dir):
    """Objects in different buckets or under different prefixes are cached apart, even if name, size
    and ETag are equal."""
    first, second = new_bucket(gateway), new_bucket(gateway)
    for count, (bucket, prefix) in enumerate([(first, "a"), (first, "b"), (second, "a")], 1):
        bucket.put(f"{prefix}/f", b"data")
        mounted = mount(bucket, prefix=prefix, mem="32M", cache_dir=cache_dir)
        run(mounted.program, "warm", mounted.path)
        assert (moved(mounted, "get"), len(blocks_in(cache_dir))) == (4, count)


@pytest.mark.threads
def test_two_mounts_share_a_cache_dir_and_its_budget(gateway_bucket, mount, cache_dir):
    files = {f"f{number}": noise(10 * MiB + number, seed=number) for number in range(4)}
    for name, data in files.items():
        gateway_bucket.put(name, data)
    mounts = [mount(gateway_bucket, mem="32M", cache_dir=cache_dir, cache_size="24M") for _ in "ab"]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda pair: expect(*pair, files[pair[1]]),
                         [(mounted, name) for name in files for mounted in mounts]))
    assert sum(mounted.status()["evicted_blocks"] for mounted in mounts)
    run(mounts[0].program, "warm", mounts[0].path / "f0")
    mounts[1].remount()
    expect(mounts[1], "f0", files["f0"])
    assert moved(mounts[1], "get") == 0
    assert disk_usage(cache_dir.rglob("*")) <= 24 * MiB


def test_foreign_files_are_kept_and_ours_are_private(filled, cache_dir, mount):
    filled.unmount()
    assert {path.stat().st_mode & 0o077 for path in [cache_dir, *cache_dir.rglob("*")]} == {0}
    directories = [cache_dir, *(path for path in cache_dir.rglob("*") if path.is_dir())]
    foreign = [directory / name for directory in directories for name in ("notes", "0" * 64)]
    for path in foreign:
        path.write_bytes(b"not ours")
    filled.bucket.put("g", DATA * 4)
    mounted = mount(filled.bucket, mem="64M", cache_dir=cache_dir, cache_size="16M")
    expect(mounted, "g", DATA * 4)
    assert mounted.status()["evicted_blocks"]
    mounted.unmount()
    assert {path.read_bytes() for path in foreign} == {b"not ours"}


@pytest.mark.parametrize("path", ["mnt0", "mnt0/a/b", "link/a", "dangling", "absent/../link/a"])
def test_a_cache_dir_under_the_mount_point_is_refused(gateway_bucket, mount, tmp_path, path):
    (tmp_path / "link").symlink_to(tmp_path / "mnt0")
    (tmp_path / "dangling").symlink_to("mnt0/cache")
    mounted = mount(gateway_bucket, start=False, cache_dir=f"{tmp_path}/{path}")
    before = set(tmp_path.rglob("*"))
    expect_refusal(mounted, "cache_dir.*under the mount point")
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("rdma", ["ucx", "auto"])
def test_a_bad_cache_dir_is_not_blamed_on_the_fabric(gateway_bucket, mount, tmp_path, rdma):
    (tmp_path / "file").touch()
    result = mount(gateway_bucket, start=False, rdma=rdma, cache_dir=tmp_path / "file").attempt()
    assert result.returncode == 1
    assert result.stderr.startswith("s3rdmafs: error: cache_dir ")
    assert result.stderr.endswith("Not a directory\n")


def test_a_relative_cache_dir_survives_going_into_the_background(gateway_bucket, mount, tmp_path):
    gateway_bucket.put("f", b"data")
    mounted = mount(gateway_bucket, start=False, cache_dir="./mnt0-cache/new",
                    wrapper=["env", "--chdir", tmp_path])
    assert mounted.attempt().returncode == 0
    run(mounted.program, "warm", mounted.path)
    assert len(blocks_in(tmp_path / "mnt0-cache" / "new")) == 1
    process = Path(f"/proc/{mounted.status()['pid']}")
    mounted.unmount()
    wait_until(lambda: not (process / "cwd").exists(), "the daemon to exit")
