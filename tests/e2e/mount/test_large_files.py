"""Real files go in and out whole, by the transport that was asked for."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import GiB, KiB, MiB, digest, random_file, run, wait_until
from support.mounts import PART, Gate, blocks_in, disk_usage, moved, noise, token_share


def largest_library():
    libraries = [path for pattern in ("*.so*", "*/*.so*") for path in Path("/usr/lib").glob(pattern)
                 if path.is_file() and not path.is_symlink()]
    return max(libraries, key=lambda path: path.stat().st_size)


def expect_transport(mounted, direction):
    status, transport = mounted.status(), mounted.bucket.server.transport
    assert status["transport"] == transport
    share = token_share(status, direction)
    assert share == 0 if transport == "http" else share >= 0.95


def cp(source, target):
    run("cp", source, target, timeout=240)


def dd(source, target):
    run("dd", f"if={source}", f"of={target}", "bs=1M", timeout=240)


def carry(mounted, sources, copy, out):
    expected = {source.name: digest(source) for source in sources}
    for source in sources:
        copy(source, mounted.path / source.name)
    expect_transport(mounted, "put")
    mounted.remount()
    for name, wanted in expected.items():
        copy(mounted.path / name, out)
        assert digest(out) == wanted, name
        assert mounted.bucket.digest(name) == wanted, name
    out.unlink()
    expect_transport(mounted, "get")
    assert sorted(mounted.bucket.keys()) == sorted(expected)
    assert mounted.bucket.uploads() == []


@pytest.mark.parametrize("copy", [cp, dd])
@pytest.mark.each_store
@pytest.mark.smoke
def test_real_files_survive_a_remount(bucket, mount, tmp_path, copy):
    sizes = 0, 1, PART - 1, PART, PART + 1
    sources = [random_file(tmp_path / f"size-{size}", size, seed=size) for size in sizes]
    carry(mount(bucket), [*sources, largest_library()], copy, tmp_path / "out")


@pytest.fixture(scope="module")
def gibibyte(tmp_path_factory):
    path = random_file(tmp_path_factory.mktemp("large") / "large", GiB)
    yield path
    path.unlink()


@pytest.mark.parametrize("copy", [cp, dd])
@pytest.mark.full
def test_a_gibibyte_survives_a_remount(bucket, mount, tmp_path, gibibyte, copy):
    carry(mount(bucket), [gibibyte], copy, tmp_path / "out")


def test_memory_stays_within_mem(bucket, mount, gibibyte, cache_dir):
    """A gibibyte is ten times mem and cache_size together. S3RDMAFS_TEST_GIB asks for more."""
    count = int(os.environ.get("S3RDMAFS_TEST_GIB", 1))
    mounted = mount(bucket, release=True, mem="64M", cache_dir=cache_dir, cache_size="38M")
    source = "cat" + f" {gibibyte}" * count
    run("sh", "-c", f"{source} | dd of={mounted.path}/f bs=1M iflag=fullblock", timeout=240 * count)
    run("sh", "-c", f"{source} | cmp - {mounted.path}/f", timeout=240 * count)
    print(f"{count} GiB: a peak of {mounted.peak_rss() / MiB:.1f} MiB")
    assert moved(mounted, "put") == count * GiB
    assert moved(mounted, "get") >= count * GiB - 64 * MiB
    assert mounted.peak_rss() < 128 * MiB
    assert disk_usage(blocks_in(cache_dir)) <= 38 * MiB


@pytest.mark.each_store
def test_a_small_file_moves_in_one_request(bucket, mount):
    mounted, data = mount(bucket), noise(3 * MiB)
    before = mounted.status()["requests"]
    (mounted.path / "f").write_bytes(data)
    after = mounted.status()["requests"]
    assert (after["put"], after["upload_part"]) == (before["put"] + 1, before["upload_part"])

    mounted.remount()
    before = mounted.status()["requests"]
    assert (mounted.path / "f").read_bytes() == data
    assert mounted.status()["requests"]["get"] == before["get"] + 1


def test_a_small_file_takes_little_of_the_pool(gateway_bucket, mount):
    gateway_bucket.put("f", noise(20_000))
    mounted = mount(gateway_bucket)
    (mounted.path / "f").read_bytes()
    assert mounted.status()["pool_used_bytes"] == 32 * KiB


@pytest.mark.threads
@pytest.mark.each_store
def test_parts_go_up_while_the_program_writes(bucket, mount):
    mounted, data = mount(bucket), noise(4 * PART + 5)
    with open(mounted.path / "f", "wb", buffering=0) as file:
        file.write(data)
        wait_until(lambda: moved(mounted, "put") == 3 * PART, "the full parts after the first")
        assert mounted.status()["dirty_bytes"] == len(data)
        assert bucket.head("f") is None
    assert mounted.status()["dirty_bytes"] == 0
    assert bucket.get("f") == data


@pytest.mark.smoke
def test_a_sequential_reader_is_read_ahead_of(bucket, mount):
    """Read-ahead reaches at least 32 MiB. How much further depends on how slow the store is."""
    bucket.put("f", noise(48 * MiB))
    mounted = mount(bucket)
    with open(mounted.path / "f", "rb", buffering=0) as file:
        file.read(16 * MiB)
        wait_until(lambda: moved(mounted, "get") == 48 * MiB, "the rest of the file, once")


def test_a_random_reader_is_not(bucket, mount):
    data = noise(64 * MiB)
    bucket.put("f", data)
    mounted = mount(bucket)
    with open(mounted.path / "f", "rb", buffering=0) as file:
        for offset in 50 * MiB + 1, 9 * MiB, 33 * MiB - 7, len(data) - 10:
            assert os.pread(file.fileno(), 100, offset) == data[offset:offset + 100]
    assert moved(mounted, "get") <= MiB


@pytest.mark.threads
def test_many_streams_share_the_smallest_pool(bucket, mount):
    mounted = mount(bucket, mem="32M")
    files = {f"f{i}": noise(20 * MiB + i, seed=i) for i in range(8)}
    with ThreadPoolExecutor(len(files)) as threads:
        list(threads.map(lambda name: (mounted.path / name).write_bytes(files[name]), files))
        mounted.remount()
        copies = threads.map(lambda name: (mounted.path / name).read_bytes(), [*files, *files])
        assert [copy == data for copy, data in zip(copies, [*files.values()] * 2)] == [True] * 16


@pytest.mark.parametrize("checksum", ["crc32c", "crc64nvme", "off"])
@pytest.mark.each_store
def test_each_checksum_is_accepted(bucket, mount, checksum):
    mounted = mount(bucket, checksum=checksum, part_size="5M")
    files = {"small": noise(1000), "large": noise(11 * MiB)}
    for name, data in files.items():
        (mounted.path / name).write_bytes(data)
    mounted.remount()
    for name, data in files.items():
        assert (mounted.path / name).read_bytes() == data


def test_parts_in_flight_count_among_the_recent_ones_that_stay(gateway_bucket, mount, proxy):
    """The first part stays, and so do the last one and the quarter of `mem` before it."""
    front, early, late = proxy(gateway_bucket.server), Gate(), Gate()
    mounted, data = mount(gateway_bucket, endpoint=front.endpoint, mem="128M"), noise(9 * PART)
    front.inject(early, "part", when=lambda request: int(request.query["partNumber"]) <= 5)
    front.inject(late, "part")
    with open(mounted.path / "f", "wb") as file:
        file.write(data)
        early.await_requests(4)
        late.await_requests(4)
        early.open()
        try:
            wait_until(lambda: mounted.status()["pool_used_bytes"] == 6 * PART, "three to go")
        finally:
            late.open()
        os.pwrite(file.fileno(), data[4 * PART:][:KiB], 4 * PART)
        assert gateway_bucket.keys() == []
    assert gateway_bucket.get("f") == data
