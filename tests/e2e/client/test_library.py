"""The client library gives what pread() would, by the direct path wherever it can."""

import errno
import mmap
import os

import pytest

from harness import KiB, MiB, dc, faults, personalities, program, wait_until
from support.direct_client import DirectClient, await_detached
from support.mounts import Gate, counting, moved, noise, on_key

SIZE = 20 * MiB + 12345
SEGMENT = 256 * MiB
PAGE = mmap.PAGESIZE


@pytest.fixture
def client(cleanup):
    return DirectClient(cleanup, 24 * MiB)


@pytest.fixture(scope="module")
def data():
    return noise(SIZE)


@pytest.mark.smoke
@pytest.mark.each_store
def test_the_store_writes_into_the_programs_buffer(bucket, mount, client, data):
    bucket.put("file", data)
    mounted = mount(bucket)
    assert client.load(mounted.path / "file", 24 * MiB) == data
    status = mounted.status()
    assert status["direct_read_bytes"] == SIZE
    assert status["direct_copied_bytes"] < PAGE and status["pool_used_bytes"] <= 64 * KiB
    by = "http" if bucket.server.transport == "http" else "rdma"
    assert SIZE <= status[f"{by}_get_bytes"] == moved(mounted, "get") <= SIZE + 64 * KiB


@pytest.mark.parametrize("rdma", ["ucx", "off"])
def test_a_range_arrives_and_nothing_beside_it_changes(gateway_bucket, mount, cleanup, data, rdma):
    gateway_bucket.put("file", data)
    mounted, client = mount(gateway_bucket, rdma=rdma), DirectClient(cleanup, SEGMENT + 16 * MiB)
    file = client.open(mounted.path / "file")
    for at, size, offset in [(PAGE, 300 * KiB, 0), (PAGE + 1, 9 * MiB, 7), (5000, MiB, SIZE - 9),
                             (2 * PAGE - 1, MiB + 2, 4 * MiB - 1), (PAGE, MiB, SIZE),
                             (PAGE, MiB, 1 << 62), (PAGE, 100, 5), (PAGE, 0, 0),
                             (SEGMENT - MiB - 3, 2 * MiB, 11 * MiB)]:
        expected = data[offset:offset + size]
        client.call("fill", at - PAGE, size + 2 * PAGE, ord("x"))
        before = moved(mounted, "get")
        assert client.call("read", file, at, size, offset) == len(expected)
        assert client.bytes(at - PAGE, size + 2 * PAGE) == (
            b"x" * PAGE + expected).ljust(size + 2 * PAGE, b"x")
        assert size < 256 * KiB or moved(mounted, "get") - before <= len(expected) + 512 * KiB


def test_a_huge_read_from_a_local_gateway_takes_larger_requests(gateway_bucket, mount, cleanup):
    size, places = 2 * SEGMENT, range(0, 2 * SEGMENT, 7 * MiB)
    with open(gateway_bucket.server.root / gateway_bucket.name / "sparse", "wb") as file:
        file.truncate(size)
        for place in places:
            os.pwrite(file.fileno(), b"%10d" % place, place)
    mounted, client = mount(gateway_bucket), DirectClient(cleanup, size)
    with counting(mounted) as requests:
        assert client.call("read", client.open(mounted.path / "sparse"), 0, size, 0) == size
    assert requests["get"] == 16 + (size - 16 * 8 * MiB) // (32 * MiB)
    assert [int(client.bytes(place, 10)) for place in places] == list(places)


@pytest.mark.parametrize("personality", [personalities.Versitygw, personalities.CephStaged,
                                         personalities.Dell])
def test_a_vendors_server_writes_into_the_buffer(dc_mount, client, data, personality):
    mounted, server = dc_mount(personality(), rdma_header=(
        "x-rdma-info" if personality is personalities.Dell else None))
    mounted.bucket.put("file", data)
    assert client.load(mounted.path / "file", SIZE) == data
    assert dc.moved(server, "file", "get") >= SIZE
    assert mounted.status()["direct_copied_bytes"] < PAGE


def test_a_buffer_that_cannot_be_pinned_is_filled_by_http(dc_mount, new_nic, client, data):
    mounted, _ = dc_mount(personalities.Versitygw(), new_nic(memlock=72 * MiB))
    mounted.bucket.put("file", data)
    assert client.load(mounted.path / "file", SIZE) == data
    assert mounted.status()["direct_read_bytes"] == mounted.status()["http_get_bytes"] == SIZE
    assert "a program's buffer is filled by HTTP" in mounted.log()


def test_other_files_and_other_memory_are_read_as_by_pread(gateway_bucket, mount, client, data,
                                                           tmp_path, small_disk):
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket)
    for folder in tmp_path, small_disk(tmp_path / "tmpfs", "32M"):
        (folder / "local").write_bytes(data)
        assert client.load(folder / "local", 24 * MiB, offset=3) == data[3:]
    assert client.load("/dev/zero", MiB) == bytes(MiB)
    file = client.open(mounted.path / "file")
    assert client.call("read_heap", file, 0, MiB, 9) == MiB
    assert client.bytes(0, MiB) == data[9:9 + MiB]

    for descriptor, offset, error in [
            (client.open(mounted.path / "file", os.O_WRONLY), 0, errno.EBADF),
            (client.open(mounted.path / "file", os.O_PATH), 0, errno.EBADF),
            (client.open(mounted.path), 0, errno.EISDIR), (999, 0, errno.EBADF),
            (0, 0, errno.ESPIPE), (file, -1, errno.EINVAL)]:
        assert client.call("read", descriptor, 0, MiB, offset) == -error
    assert mounted.status()["direct_read_bytes"] == 0
    assert [client.call("alloc", size) for size in (0, -1, 1 << 50)] == [
        -errno.EINVAL, -errno.ENOMEM, -errno.ENOMEM]


def test_every_write_is_seen_at_once(gateway_bucket, mount, client, data):
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket)
    file = client.open(mounted.path / "file")

    def start():
        assert client.call("read", file, 0, 8 * MiB, 0) == 8 * MiB
        return client.bytes(0, 8 * MiB)

    assert start() == data[:8 * MiB]
    with open(mounted.path / "file", "r+b", 0) as writer, mmap.mmap(writer.fileno(), 0) as view:
        view[:6] = b"mapped"  # only the kernel has these bytes
        assert start() == b"mapped" + data[6:8 * MiB]
        writer.write(b"put")
        assert start() == b"putped" + data[6:8 * MiB]
    wait_until(lambda: not mounted.status()["writers"], "the writer to be released")
    before = mounted.status()["direct_read_bytes"]
    (mounted.path / "file").rename(mounted.path / "moved")
    assert start() == b"putped" + data[6:8 * MiB]
    assert mounted.status()["direct_read_bytes"] == before + 8 * MiB
    (mounted.path / "moved").unlink()
    assert start() == b"putped" + data[6:8 * MiB]


def test_a_replaced_object_and_a_refusal_give_their_errors(gateway_bucket, proxy, mount, client,
                                                           data):
    front = proxy(gateway_bucket.server)
    gateway_bucket.put("replaced", data)
    gateway_bucket.put("refused", data)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, ttl="inf")
    file = client.open(mounted.path / "replaced")
    gateway_bucket.put("replaced", data[::-1])
    assert client.call("read", file, 0, SIZE, 0) == -errno.ESTALE

    front.inject(faults.error(403, "AccessDenied"), "get", when=on_key("refused"))
    assert client.call("read", client.open(mounted.path / "refused"), 0, SIZE, 0) == -errno.EACCES


def test_what_is_in_the_pool_is_not_fetched_again(gateway_bucket, mount, client, data):
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket, ttl="inf")
    (mounted.path / "file").read_bytes()
    with counting(mounted) as requests:
        assert client.load(mounted.path / "file", SIZE) == data
    assert not requests and mounted.status()["direct_copied_bytes"] == SIZE


def test_the_disk_cache_is_filled_and_used(gateway_bucket, cache_dir, mount, client, data):
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket, cache_dir=cache_dir)
    assert client.load(mounted.path / "file", SIZE) == data
    client.call("fill", 0, SIZE, 0)
    mounted.remount()
    assert client.load(mounted.path / "file", SIZE, at=77) == data
    assert mounted.status()["direct_read_bytes"] == SIZE and moved(mounted, "get") == 0


@pytest.mark.threads
def test_threads_share_a_buffer_and_a_descriptor(gateway_bucket, mount, client, data):
    gateway_bucket.put("file", data)
    mounted, size = mount(gateway_bucket), SIZE // 8 * 8
    assert client.call("read_threads", client.open(mounted.path / "file"), 0, size, 0) == size
    assert client.bytes(0, size) == data[:size]
    assert mounted.status()["direct_read_bytes"] == size


@pytest.mark.threads
def test_a_batch_spans_files_and_mounts(gateway_bucket, mount, client, tmp_path):
    files = {f"{number}": noise(number * 997, number) for number in range(150)}
    gateway_bucket.fill(files)
    (tmp_path / "149").write_bytes(files["149"])
    mounts = mount(gateway_bucket), mount(gateway_bucket, rdma="off")
    slot = 150 * KiB + 1
    for tag, name in enumerate(files):
        folder = tmp_path if name == "149" else mounts[tag % 2].path
        assert client.call("add", client.open(folder / name), tag * slot, slot, 0, tag) == 0
    assert client.call("add", 999, 0, 1, 0, 1000) == 0

    assert client.wait_for_all() == {
        **{tag: len(data) for tag, data in enumerate(files.values())}, 1000: -errno.EBADF}
    assert [client.bytes(tag * slot, len(data))
            for tag, data in enumerate(files.values())] == list(files.values())
    assert all(each.status()["direct_read_bytes"] for each in mounts)


def test_a_batch_runs_in_parallel_and_can_be_cancelled(gateway_bucket, proxy, mount, client, data):
    front, gate = proxy(gateway_bucket.server), Gate()
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    front.inject(gate, "get")
    file = client.open(mounted.path / "file")
    for tag in range(80):
        client.call("add", file, tag * 256 * KiB, 256 * KiB, tag * 256 * KiB, tag)
    gate.await_requests(8)
    assert client.wait(0) == client.wait(50) == {}

    client.send("destroy")
    gate.open()
    assert client.answer() == 0
    await_detached(mounted)
    assert 0 < mounted.status()["direct_read_bytes"] <= 64 * 256 * KiB


def test_a_child_reads_into_a_copy_of_its_own(gateway_bucket, proxy, mount, client, data):
    front, gate = proxy(gateway_bucket.server), Gate()
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    file = client.open(mounted.path / "file")
    assert client.call("read", file, 0, 2 * MiB, 0) == 2 * MiB
    front.inject(gate, "get", times=1)
    client.call("add", file, 2 * MiB, MiB, 2 * MiB, 7)
    gate.await_requests()

    assert client.call("fork") == 0
    assert client.wait() == {7: MiB}  # the child repeats the read that it has inherited
    before = mounted.status()["direct_read_bytes"]
    assert client.call("read", file, 0, MiB, 9 * MiB) == MiB
    assert mounted.status()["direct_read_bytes"] == before + MiB
    assert client.bytes(0, 3 * MiB) == data[9 * MiB:10 * MiB] + data[MiB:3 * MiB]
    assert client.call("alloc", PAGE) == 0  # frees the child's buffer
    assert client.call("exit") == 0

    gate.open()
    assert client.wait() == {7: MiB}
    assert client.bytes(0, 3 * MiB) == data[:3 * MiB]


def test_a_buffer_outlives_its_mount(gateway_bucket, mount, client, data):
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket)
    assert client.load(mounted.path / "file", MiB) == data[:MiB]
    mounted.remount()
    assert client.load(mounted.path / "file", MiB, at=MiB, offset=MiB) == data[MiB:2 * MiB]
    assert mounted.status()["direct_read_bytes"] == MiB
    mounted.unmount()
    assert client.bytes(0, 2 * MiB) == data[:2 * MiB]


def test_a_program_in_a_container_is_served(gateway_bucket, mount, cleanup, data):
    gateway_bucket.put("file", data)
    mounted = mount(gateway_bucket)
    client = DirectClient(cleanup, SIZE, wrapper=["unshare", "--ipc", "--net"],
                          path=program("direct-client", release=True))
    assert client.load(mounted.path / "file", SIZE) == data
    assert mounted.status()["direct_read_bytes"] == SIZE
