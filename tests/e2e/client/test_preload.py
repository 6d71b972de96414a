"""Programs behave under `s3rdmafs run` as without it, and read by the direct path."""

import errno
import functools
import re
import signal
import subprocess
import textwrap
import zlib

import pytest

from harness import MiB, faults, program, run, wait_until
from harness.daemon import PATIENCE
from harness.data import noise
from harness.environment import build_directory
from support.mounts import Gate, counting, moved, on_key, python

SIZE = 12 * MiB + 13

# A script prints what it sees. `fd` is the file on the mount, and `data` what that holds.
PRELUDE = """
import ctypes, errno, zlib
from ctypes import c_char_p, c_long, c_void_p
K, M = 1 << 10, 1 << 20
path, original, scratch = sys.argv[1:]
data = mmap.mmap(os.open(original, os.O_RDONLY), 0, prot=mmap.PROT_READ)
fd = os.open(path, os.O_RDONLY)
libc = ctypes.CDLL(None, use_errno=True)

def tell(fd=fd):
    return os.lseek(fd, 0, os.SEEK_CUR)

def show(*values):
    print(*((len(each), zlib.crc32(each)) if isinstance(each, (bytes, bytearray, ctypes.Array))
            else each for each in values), flush=True)

def call(name, *arguments):
    "The result of a function of libc, and errno, which is EDOM beforehand."
    function = getattr(libc, name)
    function.restype = c_long
    ctypes.set_errno(errno.EDOM)
    result = function(*(c_long(each) if isinstance(each, int) else each for each in arguments))
    return result, errno.errorcode[ctypes.get_errno()]

def shared_memory():
    spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if "SYSV" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in spans) // M
"""


@functools.cache
def preloading():
    """The words before a command. A sanitized preload needs the sanitizer to be loaded first."""
    preload = build_directory(release=False) / "client/preload/libs3rdmafs-preload.so"
    runtime = "".join(re.findall(r"/\S+/libasan\.so\S*", run("ldd", preload).stdout))
    return ["env", f"LD_PRELOAD={runtime}", "ASAN_OPTIONS=detect_leaks=0", program("s3rdmafs"),
            "run"]


class Subject:
    """A file on a mount that nobody has read yet, and a local copy of it."""

    def __init__(self, bucket, mount, directory, size=SIZE, **options):
        self.original, self.scratch = directory / "original", directory / "scratch"
        self.original.write_bytes(noise(size))
        bucket.put("file", self.original)
        self.mounted = mount(bucket, mem="64M", **options)
        self.path = self.mounted.path / "file"

    def direct_bytes(self):
        return self.mounted.status()["direct_read_bytes"]

    def script(self, code):
        return [*python(PRELUDE + textwrap.dedent(code)), self.path, self.original, self.scratch]

    def shell(self, code):
        return ["bash", "-ec", code, "bash", self.path, self.original, self.scratch]

    def compare(self, command):
        """Return the output, which must be the same both ways. The plain run goes second, since it
        fills the page cache."""
        preloaded = run(*preloading(), *command).stdout
        assert preloaded == run(*command).stdout
        return preloaded


@pytest.fixture
def new_subject(gateway_bucket, mount, tmp_path):
    return functools.partial(Subject, gateway_bucket, mount, tmp_path)


@pytest.fixture
def subject(new_subject):
    return new_subject()


@pytest.fixture
def start(cleanup):
    """start(command): a preloaded process, with pipes."""
    def make(command):
        process = cleanup.enter_context(subprocess.Popen(
            [*preloading(), *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        cleanup.callback(process.kill)
        return process
    return make


@pytest.mark.parametrize("rdma", ["ucx", "off"])
def test_common_programs_read_each_byte_once_and_directly(new_subject, rdma):
    subject = new_subject(rdma=rdma)
    commands = [subject.shell(code) for code in [
        'dd if="$1" of="$3" bs=1M 2>&1 | grep -x "12+1 records in"', 'cp "$1" "$3"',
        'cat "$1" >"$3"', 'cat <"$1" | cat >"$3"']]
    commands += [subject.script(code) for code in [
        "open(scratch, 'wb').write(open(path, 'rb').read())",
        "import shutil; shutil.copyfile(path, scratch)"]]
    for count, command in enumerate(commands, 1):
        run(*preloading(), *command)
        assert subject.scratch.read_bytes() == subject.original.read_bytes()
        subject.scratch.unlink()
        assert subject.direct_bytes() == count * SIZE
    assert moved(subject.mounted, "get") <= len(commands) * SIZE


def test_each_way_to_read(subject):
    output = subject.compare(subject.script("""
        def vector(buffer):
            at = ctypes.addressof(buffer)
            return (c_long * 8)(at, 5, 0, 0, at + 5, M // 2, at + 5 + M // 2, M // 2 - 5)

        for offset in 4 * M + 7, len(data) - M // 2, len(data), len(data) + 1, -1, -2:
            buffer = ctypes.create_string_buffer(M)
            calls = [("read", buffer, M), ("__read_chk", buffer, M, M),
                     ("readv", vector(buffer), 4)]
            for bits in "", "64":
                calls += [(f"pread{bits}", buffer, M, offset),
                          (f"__pread{bits}_chk", buffer, M, offset, M),
                          (f"preadv{bits}", vector(buffer), 4, offset),
                          (f"preadv{bits and '64v'}2", vector(buffer), 4, offset, 0)]
            for name, *arguments in calls:
                ctypes.memset(buffer, 0, M)
                os.lseek(fd, max(offset, 0), os.SEEK_SET)
                show(name, call(name, fd, *arguments), buffer, tell())
        """))
    delivered = sum(map(int, re.findall(r"\((\d+), 'EDOM'\)", output)))
    assert subject.direct_bytes() >= delivered > 20 * MiB


def test_mistakes_get_the_kernel_s_errors(subject):
    output = subject.compare(subject.script("""
        area = mmap.mmap(-1, 2 * M)
        at = ctypes.addressof(ctypes.c_char.from_buffer(area))
        libc.mprotect(c_void_p(at + M), M, mmap.PROT_READ)
        show(call("read", fd, at, M), tell())
        for name, *arguments in [
                ("read", fd, 8, M), ("read", fd, at + M, M), ("read", fd, at + M // 2, M),
                ("read", os.open(path, os.O_PATH), at, M), ("read", 999, at, M),
                ("read", os.open(os.path.dirname(path), os.O_RDONLY), at, M),
                ("readv", fd, (c_long * 2)(at, M), -1), ("readv", fd, (c_long * 2)(at, -1), 1),
                ("readv", fd, 8, 1), ("readv", os.open(original, os.O_RDONLY), 8, 1),
                ("preadv2", fd, (c_long * 2)(at, M), 1, 0, 1 << 30),
                ("read", os.open(path, os.O_RDONLY | os.O_DIRECT), at + 1, M - 1),
                ("read", os.open(path, os.O_WRONLY), at, M)]:
            show(call(name, *arguments), tell(), area[:])
        """))
    assert "EFAULT" in output and subject.direct_bytes() >= MiB


def test_copies_into_files(subject, mount, gateway_bucket):
    other = mount(gateway_bucket, mem="64M")  # the kernel copies between two FUSE mounts
    subject.compare(subject.script(f"""
        import resource
        def copy(name, target, flags, source_offset, target_offset, size):
            out = os.open(target, os.O_CREAT | os.O_TRUNC | flags)
            os.lseek(fd, 3, os.SEEK_SET)
            offsets = [each if each is None else (c_long * 1)(each)
                       for each in (source_offset, target_offset)]
            result = (call(name, out, fd, offsets[0], size) if name.startswith("sendfile") else
                      call(name, fd, offsets[0], out, offsets[1], size, 0))
            show(name, result, [each and each[0] for each in offsets], tell(), tell(out))
            os.close(out)
            show(open(target, "rb").read())

        for name in "sendfile", "sendfile64":
            copy(name, scratch, os.O_WRONLY, None, None, 5 * M)
            copy(name, scratch, os.O_WRONLY, 11 * M + 1, None, 1 << 40)
        for offsets in (None, None), (M + 1, 7):
            copy("copy_file_range", "{other.path}/copy", os.O_WRONLY, *offsets, M)
        resource.setrlimit(resource.RLIMIT_FSIZE, (M + 1, -1))
        copy("sendfile", scratch, os.O_WRONLY, None, None, 2 * M)
        out = os.open(scratch, os.O_WRONLY)
        os.lseek(out, 0, os.SEEK_END)
        show(call("sendfile", out, fd, None, M), tell())
        for name in "sendfile", "copy_file_range":
            for flags, offset in (os.O_RDONLY, 0), (os.O_WRONLY | os.O_APPEND, 0), (os.O_RDWR, -1):
                copy(name, scratch, flags, offset, None, M)
        copy("copy_file_range", scratch, os.O_WRONLY, None, None, M)
        """))
    assert subject.direct_bytes() >= 16 * MiB


def test_a_copy_within_the_mount_is_left_to_the_daemon(subject):
    run(*preloading(), *subject.shell('cp "$1" "$1.copy"'))
    assert subject.mounted.bucket.get("file.copy") == subject.original.read_bytes()
    assert subject.direct_bytes() == 0


def test_fread(subject):
    subject.compare(subject.script("""
        buffer = ctypes.create_string_buffer(16 * M)
        def fread(name, size, count):
            room = [len(buffer)] if "chk" in name else []
            result = call(name, buffer, *room, size, count, file)
            show(result, buffer.raw[:result[0] * size], call("ftell", file),
                 libc.feof(c_void_p(file)), libc.ferror(c_void_p(file)))

        file = call("fdopen", fd, b"r")[0]
        for name in "fread", "fread_unlocked", "__fread_chk", "__fread_unlocked_chk":
            fread(name, K, K)
        show(tell())
        for size, count in (1, 5), (1, M + 3):
            fread("fread", size, count)
        call("fseek", file, -9, os.SEEK_CUR)
        for size, count in (1, 5), (1, M - 4), (1000, 16000), (1, M):
            fread("fread", size, count)
        call("rewind", file)
        fread("fread", 1, 1)
        call("ungetc", data[0] ^ 1, file)
        fread("fread", 1, M)
        """))
    assert subject.direct_bytes() >= 4 * MiB


def test_a_descriptor_can_be_duplicated_reused_and_inherited(subject):
    subject.mounted.bucket.put("file2", noise(SIZE, seed=2))
    subject.compare(subject.script("""
        twin = os.dup(fd)
        for each in fd, twin, fd:
            show(os.read(each, M), tell())
        os.dup2(os.open(path + "2", os.O_RDONLY), fd)
        show(os.pread(fd, M, 3 * M), os.read(twin, M))
        if not (child := os.fork()):
            assert shared_memory() == 0
            show(os.read(twin, M), os.read(fd, 9 * M))
            os.dup2(twin, 0)
            os.execlp("sh", "sh", "-c", "dd bs=1M count=2 status=none | cksum")
        show(os.waitpid(child, 0)[1], tell(twin), os.read(twin, M), os.pread(twin, M, 4 * M))
        os.dup2(os.open("/dev/zero", os.O_RDONLY), twin)
        show(os.read(twin, M))
        """))
    assert subject.direct_bytes() >= 19 * MiB


@pytest.mark.parametrize("how, forks", [("read", False), ("read", True), ("fread", True)])
def test_those_who_share_an_offset_get_each_block_once(subject, how, forks):
    output = run(*preloading(), *subject.script(f"""
        import threading
        def work():
            block = ctypes.create_string_buffer(256 * K)
            arguments = {{"read": (fd, block, len(block)),
                         "fread": (block, 1, len(block), call("fdopen", fd, b"r")[0])}}
            while (count := call("{how}", *arguments["{how}"])[0]) > 0:
                os.write(1, b"%d " % zlib.crc32(block[:count]))

        child = os.fork() if {forks} else None
        threads = [threading.Thread(target=work) for _ in range(3)]
        for action in threading.Thread.start, threading.Thread.join:
            list(map(action, threads))
        assert not child or os.waitpid(child, 0)[1] == 0
        assert child == 0 or tell() == len(data)
        """)).stdout
    data, block = subject.original.read_bytes(), MiB // 4
    assert sorted(map(int, output.split())) == sorted(
        zlib.crc32(data[offset:offset + block]) for offset in range(0, SIZE, block))
    assert subject.direct_bytes() > SIZE // 2


def test_a_write_shows_in_what_was_read_ahead(subject):
    run(*preloading(), *subject.script("""
        assert os.read(fd, M) + os.read(fd, M) == data[:2 * M]
        out = os.open(path, os.O_WRONLY)
        os.pwrite(out, b"unsaved", 2 * M)
        os.pwrite(out, b"stored", 3 * M)
        assert os.read(fd, M) == b"unsaved" + data[2 * M + 7:3 * M]
        os.close(out)
        assert os.read(fd, M) == b"stored" + data[3 * M + 6:4 * M]
        os.truncate(path, 9 * M)
        assert os.read(fd, 8 * M) == data[4 * M:9 * M] and tell() == 9 * M
        """))
    assert subject.direct_bytes() >= 4 * MiB


def test_random_reads_fetch_only_themselves(subject):
    run(*preloading(), *subject.script("""
        for block in 9, 2, 6, 0, 11, 4:
            assert os.pread(fd, M, block * M) == data[block * M:][:M]
        assert shared_memory() == 32
        """))
    assert subject.direct_bytes() == moved(subject.mounted, "get") == 6 * MiB


def test_a_program_that_keeps_jumping_is_left_to_the_kernel(subject):
    run(*preloading(), *subject.script("""
        for offset in range(len(data) - 256 * K, 0, -256 * K):
            assert os.pread(fd, 256 * K, offset) == data[offset:offset + 256 * K]
        """))
    assert 8 * MiB < subject.direct_bytes() < 10 * MiB


def test_samples_through_python_s_buffer_do_not_fetch_the_file_again_and_again(subject):
    run(*preloading(), *subject.script("""
        import random
        file = open(path, "rb")
        for offset in random.Random(1).sample(range(len(data)), 200):
            file.seek(offset)
            assert file.read(100) == data[offset:offset + 100]
        """))
    assert 0 < subject.direct_bytes() < 3 * SIZE


@pytest.mark.parametrize("flags", ["O_RDONLY", "O_DIRECT"])
def test_later_epochs_go_to_the_page_cache_if_they_can(subject, flags):
    run(*preloading(), *subject.script(f"""
        for _ in range(4):
            if not os.fork():
                os._exit(os.read(os.open(path, os.{flags}), 16 * M) != data[:])
            assert os.wait()[1] == 0
        """))
    assert subject.direct_bytes() == (4 if flags == "O_DIRECT" else 2) * SIZE


def test_reading_ahead_goes_on_across_small_gaps(subject):
    with counting(subject.mounted) as requests:
        run(*preloading(), *subject.script("""
            for offset in range(8, len(data), 400 * K + 8):
                assert os.pread(fd, 400 * K, offset) == data[offset:offset + 400 * K]
            """))
    assert subject.direct_bytes() >= SIZE and 0 < requests["get"] < 15


def test_small_reads_small_files_and_cached_files_are_left_to_the_kernel(subject):
    subject.mounted.bucket.put("file.small", noise(2 * MiB))
    run(*preloading(), *subject.script("""
        assert len(open(path + ".small", "rb").read()) == 2 * M
        assert open(original, "rb").read() == data[:]
        assert b"".join(iter(lambda: os.read(fd, 64 * K), b"")) == data[:]
        assert shared_memory() == 0
        pages = (c_long * 5)()
        knows = call("syscall", 451, fd, (c_long * 2)(), pages, 0)[0] == 0  # cachestat
        assert os.pread(fd, 16 * M, 0) == data[:]
        assert (shared_memory() == 0) == (knows and pages[0] * mmap.PAGESIZE >= len(data))
        """))


def test_the_window_grows_on_a_slow_store_and_is_given_back(new_subject, gateway, proxy):
    front = proxy(gateway)
    subject = new_subject(size=72 * MiB, endpoint=front.endpoint)
    front.inject(faults.delay(0.05), "get")
    run(*preloading(), *subject.script("""
        used = []
        while block := os.read(fd, M):
            assert block == data[tell() - M:tell()]
            used.append(shared_memory())
        assert 32 < max(used) <= 128 and used[-1] == 32, used
        """))
    assert subject.direct_bytes() == 72 * MiB


@pytest.mark.parametrize("how", ["read", "fork", "jump", "cancel", "vfork", "atfork"])
def test_a_reader_can_be_interrupted(subject, how):
    reader = build_directory(release=False) / "tests/harness/interrupted-reader/interrupted-reader"
    run(*preloading(), *subject.shell(f'exec "{reader}" {how} "$1" <"$2"'))
    # The children of vfork read through the kernel, which may put the file in the page cache.
    assert subject.direct_bytes() >= (2 * MiB if how == "vfork" else SIZE)


@pytest.fixture
def stalled(new_subject, gateway, proxy, start, cleanup):
    """stalled(code): the subject, a gate that holds its GETs, and a script that waits for one."""
    def make(code):
        front, gate = proxy(gateway), Gate()
        subject = new_subject(endpoint=front.endpoint)
        front.inject(gate, "get", when=on_key("file"))
        cleanup.callback(gate.open)
        process = start(subject.script(code))
        gate.await_requests()
        assert subject.mounted.status()["direct_buffer_bytes"]
        return subject, gate, process
    return make


def test_a_fatal_signal_ends_a_waiting_program(stalled):
    subject, gate, process = stalled("os.read(fd, M)")
    process.terminate()
    assert process.wait(PATIENCE) == -signal.SIGTERM
    gate.open()
    wait_until(lambda: not subject.mounted.status()["direct_buffer_bytes"], "the buffer to go")


def test_a_fatal_signal_ends_a_long_read_that_never_waits_for_the_store(new_subject, gateway, proxy,
                                                                        start, cleanup):
    """The copy is made to last by a buffer that maps a file which the store holds back."""
    front, gate = proxy(gateway), Gate()
    subject = new_subject(size=24 * MiB, endpoint=front.endpoint)
    subject.mounted.bucket.put("file.held", subject.original)
    front.inject(gate, "get", when=on_key("file.held"))
    cleanup.callback(gate.open)
    process = start(subject.script("""
        buffer = mmap.mmap(os.open(path + ".held", os.O_RDONLY), 9 * M, access=mmap.ACCESS_COPY)
        os.read(fd, M), os.read(fd, 7 * M)
        show("has read ahead")
        input()
        os.readv(fd, [buffer])
        """))
    assert process.stdout.readline()
    wait_until(lambda: subject.direct_bytes() >= 17 * MiB, "the read-ahead to arrive")
    print(file=process.stdin, flush=True)
    gate.await_requests()
    process.terminate()
    assert process.wait(PATIENCE) == -signal.SIGTERM


def test_other_signals_wait_for_the_read(stalled):
    _, gate, process = stalled("""
        signal.signal(signal.SIGTERM, lambda *_: show("handled"))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        show(call("read", fd, ctypes.create_string_buffer(M), M))
        assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == signal.sigpending()
        """)
    process.terminate()
    process.send_signal(signal.SIGUSR1)
    gate.open()
    assert process.communicate(timeout=PATIENCE)[0] == f"handled\n({MiB}, 'EDOM')\n"
    assert process.returncode == 0


def test_the_daemon_dies_under_a_waiting_program(stalled):
    subject, _, process = stalled("""
        for _ in range(2):
            show(call("read", fd, ctypes.create_string_buffer(M), M), tell())
        """)
    subject.mounted.crash()
    assert process.communicate(timeout=PATIENCE)[0] == "(-1, 'ENOTCONN') 0\n" * 2


def test_an_error_of_the_store_moves_no_offset_and_is_not_remembered(new_subject, gateway, proxy,
                                                                     start):
    front = proxy(gateway)
    subject = new_subject(endpoint=front.endpoint)
    front.inject(faults.error(403, "AccessDenied"), "get", when=on_key("file"))
    with pytest.raises(OSError) as plain:
        subject.path.read_bytes()
    process = start(subject.script("""
        show(call("read", fd, ctypes.create_string_buffer(M), M), tell())
        input()
        show(os.read(fd, 16 * M) == data[:])
        """))
    assert process.stdout.readline() == f"(-1, '{errno.errorcode[plain.value.errno]}') 0\n"
    front.heal()
    assert process.communicate("\n", timeout=PATIENCE)[0] == "True\n"
    assert subject.direct_bytes() == SIZE


@pytest.mark.parametrize("limit", ["0", "1M"])
def test_a_program_that_the_daemon_refuses_still_reads(new_subject, limit):
    subject = new_subject(direct_mem=limit)
    run(*preloading(), *subject.shell('dd if="$1" of="$3" bs=1M'))
    assert subject.scratch.read_bytes() == subject.original.read_bytes()
    assert subject.direct_bytes() == 0
