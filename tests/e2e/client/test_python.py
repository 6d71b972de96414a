"""The Python package's buffers, read_into() and read_many()."""

import array
import errno
import mmap
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import KiB, MiB, faults, python_package, run
from harness.daemon import PATIENCE
from harness.data import noise
from support.mounts import Gate, fails_with, moved, together

SIZE = 33 * MiB + 12345


@pytest.fixture(scope="module")
def data():
    return noise(SIZE)


def program(code):
    return [sys.executable, "-S", "-c",
            f"import os, sys\nsys.path.append({str(python_package())!r})\nimport s3rdmafs\n{code}"]


def is_shared_memory(address):
    return any(int(start, 16) <= address < int(end, 16) for start, end in re.findall(
        r"^(\w+)-(\w+) .*/SYSV", Path("/proc/self/maps").read_text(), re.M))


def test_a_buffer_is_bytes_like(s3rdmafs):
    buffer = s3rdmafs.Buffer(size=5)
    assert (len(buffer), bytes(buffer), repr(buffer)) == (5, bytes(5), "s3rdmafs.Buffer(5)")
    buffer[1:3], buffer[-1], memoryview(buffer)[0] = b"bc", ord("e"), ord("a")
    assert (bytes(buffer), buffer[1], buffer[3:]) == (b"abc\0e", ord("b"), b"\0e")
    assert bytes(s3rdmafs.Buffer(0)) == b""
    for size, error in (-1, ValueError), (1 << 60, MemoryError), (1.0, TypeError):
        with pytest.raises(error):
            s3rdmafs.Buffer(size)


def test_the_memory_lives_as_long_as_a_view(s3rdmafs, np):
    view = np.frombuffer(s3rdmafs.Buffer(MiB)[mmap.PAGESIZE:], "u1")
    view[:], address = 7, view.ctypes.data
    assert is_shared_memory(address) and view[-1] == 7
    del view
    assert not is_shared_memory(address)


@pytest.mark.smoke
def test_a_buffer_and_its_views_take_the_direct_path(s3rdmafs, np, gateway_bucket, mount, data):
    gateway_bucket.put("file", data)
    mounted, buffer = mount(gateway_bucket), s3rdmafs.Buffer(64 * MiB)
    path, total = mounted.path / "file", 0
    for view, offset in [(buffer, 0), (buffer[7:17 * MiB], 11), (buffer[:MiB], SIZE - 5),
                         (buffer, SIZE + 1), (np.frombuffer(buffer, "f2", MiB).reshape(4, -1), 3)]:
        expected = data[offset:offset + memoryview(view).nbytes]
        assert s3rdmafs.read_into(path, view, offset=offset) == len(expected)
        assert memoryview(view).cast("B")[:len(expected)].tobytes() == expected
        total += len(expected)
        assert mounted.status()["direct_read_bytes"] == total


def test_any_file_and_any_writable_memory_will_do(s3rdmafs, np, tmp_path, data):
    (path := tmp_path / "file").write_bytes(data)
    with path.open("rb") as file:
        for source, memory in [
                (path, bytearray(SIZE + 9)), (str(path), array.array("d", [0] * 9)),
                (bytes(path), mmap.mmap(-1, MiB)), (file.fileno(), s3rdmafs.Buffer(17 * MiB)),
                (path, np.zeros((), "i4")), (path, np.zeros((0, 3))), (path, s3rdmafs.Buffer(0))]:
            expected = data[1:1 + memoryview(memory).nbytes]
            assert s3rdmafs.read_into(source, memory, np.int64(1)) == len(expected)
            assert memoryview(memory).tobytes()[:len(expected)] == expected
        assert file.tell() == 0
    for memory in b"read-only", memoryview(bytearray(8))[::2], "text":
        with pytest.raises(TypeError):
            s3rdmafs.read_into(path, memory)
    with pytest.raises(ValueError, match="offset"):
        s3rdmafs.read_into(path, bytearray(1), -1)


def test_an_error_names_its_file(s3rdmafs, gateway_bucket, proxy, mount):
    gateway_bucket.fill({"refused": noise(MiB), "refused-small": b"x", "folder/file": b""})
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    front.inject(faults.error(403, "AccessDenied"), "get")
    for name, code in [("missing", errno.ENOENT), ("folder", errno.EISDIR),
                       ("refused", errno.EACCES), ("refused-small", errno.EACCES)]:
        for read in (lambda path: s3rdmafs.read_into(path, s3rdmafs.Buffer(MiB)),
                     lambda path: s3rdmafs.read_many([path])):
            with pytest.raises(OSError) as caught:
                read(mounted.path / name)
            assert (caught.value.errno, caught.value.filename) == (code, str(mounted.path / name))


def test_a_read_releases_the_gil_and_holds_its_memory(s3rdmafs, gateway_bucket, proxy, mount):
    gateway_bucket.put("file", data := noise(MiB))
    front, memory = proxy(gateway_bucket.server), bytearray(MiB)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    front.inject((gate := Gate()), "get")
    with ThreadPoolExecutor() as pool:
        try:
            count = pool.submit(s3rdmafs.read_into, mounted.path / "file", memory)
            gate.await_requests()
            with pytest.raises(BufferError):
                memory.clear()
        finally:
            gate.open()
    assert count.result() == MiB and memory == data
    memory.clear()


@pytest.mark.parametrize("call", [
    "read_into('large', s3rdmafs.Buffer(1 << 30))",
    "read_into('large', __import__('mmap').mmap(-1, 1 << 30))",
    "read_many(['large'] * 1000, threads=1)",
], ids=["direct", "pread", "many"])
def test_ctrl_c_ends_a_long_read(gateway_bucket, proxy, mount, cleanup, call):
    gateway_bucket.put("large")
    os.truncate(gateway_bucket.server.root / gateway_bucket.name / "large", 1 << 30)
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, mem="64M")
    front.inject((gate := Gate()), "get")
    child = cleanup.enter_context(subprocess.Popen(
        program(f"s3rdmafs.{call}"), cwd=mounted.path, stderr=subprocess.PIPE, text=True))
    cleanup.callback(child.kill)
    cleanup.callback(gate.open)
    gate.await_requests()
    child.send_signal(signal.SIGINT)
    gate.open()
    assert child.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")
    assert moved(mounted, "get") < 768 * MiB


def test_many_files_come_back_in_order(s3rdmafs, gateway_bucket, mount):
    sizes = [5 * MiB, 0, 1, 300 * KiB, 2 * MiB, *range(1000, 1040)]
    files = {f"file{size}": noise(size, size) for size in sizes}
    gateway_bucket.fill(files)
    mounted = mount(gateway_bucket)
    for threads in 2, 32, 1:
        results = s3rdmafs.read_many((mounted.path / name for name in files), threads=threads)
        assert results == list(files.values()) and {type(each) for each in results} == {bytes}
    assert mounted.status()["direct_read_bytes"] >= 3 * (7 * MiB + 300 * KiB)
    assert s3rdmafs.read_many([]) == []
    with pytest.raises(TypeError, match="list of paths"):
        s3rdmafs.read_many("file1")
    with pytest.raises(ValueError, match="threads"):
        s3rdmafs.read_many(["file1"], threads=0)


def test_the_opens_overlap(s3rdmafs, gateway_bucket, proxy, mount):
    files = {f"file{number}": b"%d" % number for number in range(4)}
    gateway_bucket.fill(files)
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    mounted.status()  # until INIT is answered, the kernel sends one lookup at a time
    rule = front.inject(together(4), "head", times=4, when=lambda request: request.key in files)
    assert s3rdmafs.read_many(mounted.path / name for name in files) == list(files.values())
    assert rule.fired == 4


def test_a_missing_file_fails_the_call_or_takes_its_place(s3rdmafs, tmp_path):
    (tmp_path / "file").write_bytes(b"data")
    paths = [tmp_path / name for name in ("file", "missing", "", "file")]
    with fails_with(errno.ENOENT):
        s3rdmafs.read_many(paths)
    assert [getattr(each, "errno", each) for each in s3rdmafs.read_many(
        paths, return_exceptions=True)] == [b"data", errno.ENOENT, errno.EISDIR, b"data"]


def test_a_fifo_is_refused_without_waiting_for_a_writer(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    for call, error in [(f"read_many(['{fifo}'])", "Not a regular file"),
                        (f"read_into('{fifo}', bytearray(1))", "Illegal seek")]:
        result = run(*program(f"s3rdmafs.{call}"), check=False, timeout=PATIENCE)
        assert result.stderr.endswith(f"{error}: '{fifo}'\n")


def test_there_may_be_more_files_than_descriptors(tmp_path):
    (tmp_path / "file").write_bytes(b"data")
    assert run("prlimit", "--nofile=48", *program(
        f"print(s3rdmafs.read_many(['{tmp_path}/file'] * 500).count(b'data'))")).stdout == "500\n"


def test_the_module_is_clean_under_the_sanitizers(tmp_path):
    """Reads that fail, and a batch that is dropped while it has reads, let go of everything."""
    (tmp_path / "file").write_bytes(b"0123456789")
    package = python_package(release=False)
    runtime = re.findall(r"\S+/libasan\S+", run("ldd", package / "_native.so").stdout)
    run(sys.executable, "-S", "-c", f"""if True:
        from s3rdmafs._native import Batch, Buffer, gather
        def fails(function, *arguments):
            try:
                function(*arguments)
            except (TypeError, ValueError):
                return True
        file, memory, batch = open("{tmp_path}/file"), bytearray(4), Batch()
        for number in range(100):
            batch.add(file.fileno(), Buffer(9)[1:], number, [number])
        batch.add(-1, memory, 0, "bad")
        assert batch.wait(0)[3] == ([3], 7) and len(batch) == 37
        assert fails(batch.add, 0, b"", 0, 0) and fails(Buffer(1).__delitem__, 0)
        del batch
        memory.append(0)
        with Batch() as batch:
            pass
        assert fails(batch.wait, 0) and fails(batch.add, 0, memory, 0, 0)
        gather(memory, b"0123456789", 1, ((5, 2),))
        assert memory == b"02468"
        for dimensions in ((5, 3),), ((4, 2),), ((5, -1),), ((5, 1 << 62),), ((1, 1),) * 65:
            assert fails(gather, memory, b"0123456789", 1, dimensions)
        """, env={"PYTHONPATH": str(package), "PYTHONMALLOC": "malloc",
                  "LD_PRELOAD": " ".join(runtime), "ASAN_OPTIONS": "detect_leaks=0"})
