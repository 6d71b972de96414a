"""An open gives some whole version of a file, whatever other clients have done before it."""

import contextlib
import errno
import itertools
import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MiB
from harness.synthetic import Stored, Synthetic
from support.mounts import counting, fails_with, noise, on_key

SMALL, LARGE = 5000, 5 * MiB
LONG_TTL = 600


def by_read(descriptor, size):
    return os.pread(descriptor, size + 1, 0)


def by_mapping(descriptor, size):
    with mmap.mmap(descriptor, size, prot=mmap.PROT_READ) as pages:
        return pages[:]


def whole(path, read=by_read, flags=0):
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        data = read(descriptor, size := os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)
    assert len(data) == size
    return data


@pytest.mark.each_store
def test_an_open_after_a_stat_gives_the_new_version(bucket, mount):
    writer, reader = mount(bucket).path, mount(bucket, ttl=LONG_TTL).path
    for old, new in itertools.product([SMALL, LARGE], repeat=2):
        name, data = f"{old}-{new}", noise(new + 1, seed=2)
        (writer / name).write_bytes(noise(old, seed=1))
        assert (reader / name).stat().st_size == old
        (writer / name).write_bytes(data)
        assert whole(reader / name) == data


@pytest.mark.parametrize("options", [{}, {"ttl": "inf"}, {"ttl": 0}, {"attrs": "off"},
                                     {"commit": "background"}], ids=str)
def test_each_way_to_read_gives_the_new_version(gateway_bucket, mount, cache_dir, options):
    mounted = mount(gateway_bucket, cache_dir=cache_dir, **{"ttl": LONG_TTL, **options})
    root = mounted.path
    ways = {"read": {}, "mapped": {"read": by_mapping}, "direct": {"flags": os.O_DIRECT}}
    for size, (way, arguments) in itertools.product([SMALL, LARGE], ways.items()):
        gateway_bucket.put(name := f"{way}{size}", noise(size, seed=1))
        (root / name).stat()
        gateway_bucket.put(name, data := noise(size - 1, seed=2))
        assert whole(root / name, **arguments) == data
    assert "error" not in mounted.log() and not mounted.status()["errors"]


@pytest.mark.each_store
def test_files_that_were_listed_or_prefetched_are_whole(bucket, mount):
    old, new = ({f"d/{number:02}": noise(size, seed=number) for number in range(20)}
                for size in (SMALL, SMALL + 1))
    bucket.fill(old)
    root = mount(bucket, ttl=LONG_TTL).path
    names = [f"d/{name}" for name in os.listdir(root / "d")]
    for name in names[:4]:
        assert whole(root / name) == old[name]
    bucket.fill(new)
    for name in names:
        assert whole(root / name) in (old[name], new[name])


def test_a_partly_cached_file_is_checked(gateway_bucket, mount, cache_dir):
    gateway_bucket.put("f", noise(2 * LARGE, seed=1))
    path = mount(gateway_bucket, ttl=LONG_TTL, cache_dir=cache_dir).path / "f"
    with open(path, "rb", buffering=0) as file:
        os.pread(file.fileno(), 100, LARGE)
    gateway_bucket.put("f", data := noise(LARGE, seed=2))
    assert whole(path) == data


@pytest.mark.parametrize("ttl", [LONG_TTL, "inf"])
def test_a_file_that_only_the_kernel_has_costs_no_request(gateway_bucket, mount, ttl):
    files = {str(number): noise(4 * MiB - 1, seed=number) for number in range(12)}
    gateway_bucket.fill(files)
    mounted = mount(gateway_bucket, ttl=ttl, mem="32M")
    for name, data in files.items():
        assert whole(mounted.path / name) == data
    with counting(mounted) as made:
        for name, data in files.items():
            assert whole(mounted.path / name) == data
    assert not made

    with open(mounted.path / "0", "rb") as file:
        os.posix_fadvise(file.fileno(), 2 * MiB, 0, os.POSIX_FADV_DONTNEED)
    gateway_bucket.put("0", b"new")
    assert whole(mounted.path / "0") == b"new"


def test_what_an_open_costs(gateway_bucket, mount):
    gateway_bucket.fill({"small": noise(SMALL), "large": noise(LARGE), "empty": b""})
    mounted = mount(gateway_bucket, ttl=LONG_TTL)
    for name, cost in ("small", {"get": 1}), ("large", {"head": 1}), ("empty", {}):
        (path := mounted.path / name).stat()
        with counting(mounted) as made:
            path.open("rb").close()
        assert made == cost
        path.read_bytes()
        with counting(mounted) as made:
            path.read_bytes()
        assert not made


def test_opens_stop_fetching_where_nothing_is_read(gateway_bucket, mount):
    gateway_bucket.fill(dict.fromkeys(names := [f"{number:03}" for number in range(100)], b"old"))
    mounted = mount(gateway_bucket, ttl=LONG_TTL)
    *unread, replaced, last = (mounted.path / name for name in names)
    with counting(mounted) as made:
        for path in unread:
            path.open("rb").close()
    assert made["get"] == 64

    assert replaced.exists() and last.exists()
    gateway_bucket.put(replaced.name, b"newer")
    assert whole(replaced) == b"newer"
    with counting(mounted) as made:
        assert whole(last) == b"old"
    assert not made["head"]


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_deleted_file_is_not_found(gateway_bucket, mount, size):
    path = mount(gateway_bucket, ttl=LONG_TTL).path / "f"
    gateway_bucket.put("f", noise(size))
    path.stat()
    gateway_bucket.delete("f")
    with fails_with(errno.ENOENT):
        path.open("rb")


def test_a_link_that_keeps_its_target_in_its_contents(gateway_bucket, mount):
    def link_to(target):
        gateway_bucket.put("link", target, Metadata={"mode": str(0o120777)})

    root = mount(gateway_bucket, ttl=LONG_TTL).path
    gateway_bucket.put("second", b"old")
    link_to(b"first")
    assert (root / "link").is_symlink() and (root / "second").exists()
    link_to(b"second")
    gateway_bucket.put("second", b"newer")
    assert (root / "link").read_bytes() == b"newer"
    assert os.readlink(root / "link") == "second"


def version(number):
    """Contents that show whether they are whole."""
    return b"%08d" % number * (600 + number % 7)


def is_whole(data):
    return data == version(int(data[:8]))


def open_only(flags):
    def use(path):
        descriptor = os.open(path, flags)
        with contextlib.suppress(OSError):  # its commit may lose a race
            os.close(descriptor)
    return use


def query(path):
    os.stat(path)
    assert os.access(path, os.R_OK)
    assert os.listxattr(path) == []


def read_and_check(path):
    data = whole(path)
    assert not data or is_whole(data)


@pytest.mark.parametrize("ttl", [0, LONG_TTL])
def test_an_open_succeeds_though_every_reply_is_outdated(gateway_bucket, mount, proxy, ttl):
    def replace_afterwards(exchange):
        response = exchange.forward()
        gateway_bucket.put("f", version(next(numbers)))
        exchange.reply(response)

    numbers, front = itertools.count(1), proxy(gateway_bucket.server)
    gateway_bucket.put("f", version(0))
    path = mount(gateway_bucket, endpoint=front.endpoint, ttl=ttl).path / "f"
    front.inject(replace_afterwards, "head", "get", when=on_key("f"))
    assert is_whole(whole(path))
    for flags in os.O_RDWR, os.O_WRONLY | os.O_APPEND | os.O_CREAT, os.O_WRONLY | os.O_TRUNC:
        open_only(flags)(path)


def test_a_file_that_comes_and_goes_is_whole_or_missing(gateway_bucket, mount, proxy):
    def exist_by_turns(exchange):
        if next(turns):
            gateway_bucket.put(name, version(next(numbers)))
        else:
            gateway_bucket.delete(name)
        exchange.reply(exchange.forward())

    name, numbers, front = None, itertools.count(), proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint)
    front.inject(exist_by_turns, "head", "get", when=lambda request: request.key == name)
    for number, pattern in enumerate(itertools.product([False, True], repeat=4)):
        name = f"f{number}"
        turns = itertools.chain([True, False], pattern, itertools.repeat(False))
        with contextlib.suppress(FileNotFoundError):
            assert is_whole(whole(mounted.path / name))


def test_a_stat_succeeds_though_every_listing_is_outdated(synthetic):
    def replace_first(exchange):
        store.objects[exchange.seen.key] = Stored(SMALL + 1, f"etag{next(numbers)}")
        store(exchange)

    numbers, store = itertools.count(), Synthetic({f"{n:02}": Stored(SMALL) for n in range(30)})
    mounted, front = synthetic(store, ttl=LONG_TTL)
    front.inject(replace_first, "head", when=lambda request: request.key in store.objects)
    names = os.listdir(mounted.path)
    assert {(mounted.path / name).stat().st_size for name in names} == {SMALL + 1}


@pytest.mark.threads
@pytest.mark.parametrize("options", [{"ttl": 0}, {}, {"default_permissions": True}], ids=str)
def test_many_opens_succeed_while_another_client_keeps_replacing(gateway_bucket, mount, options):
    def replace():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
            gateway_bucket.fill({"f": version(number)})

    def repeat(use):
        for _ in range(50):
            use(path)

    gateway_bucket.put("f", version(0))
    path, done = mount(gateway_bucket, **options).path / "f", threading.Event()
    keeping = [read_and_check, os.stat, open_only(os.O_RDWR), open_only(os.O_WRONLY | os.O_APPEND)]
    emptying = [open_only(os.O_WRONLY | os.O_TRUNC | os.O_CREAT), open_only(os.O_RDWR), query]
    with ThreadPoolExecutor(2 * len(keeping) + 1) as pool:
        replacing = pool.submit(replace)
        try:
            for uses in keeping, emptying:
                list(pool.map(repeat, 2 * uses))
        finally:
            done.set()
        replacing.result()
