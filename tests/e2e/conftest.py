"""The fixtures of the end-to-end tests. docs/contributing/testing.md shows their use."""

import contextlib
import ctypes
import gc
import importlib
import itertools
import os
import shutil
import signal
import sys
import time
import warnings

import pytest

from harness import (AS_ROOT, Ceph, FakeNic, Gateway, Minio, Mount, Proxy, Vendor, find_tool,
                     guest_plugin, isolate, python_package, run, serving)
from harness.upstream import UpstreamGateway

pytest.register_assert_rewrite("support")

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory():
    """Tests make and drop many large strings. Each would otherwise be faulted in page by page."""
    for option, value in (M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 512 << 20):
        ctypes.CDLL(None).mallopt(option, value)


def pytest_configure(config):
    keep_freed_memory()
    isolate()
    guest_plugin.register(config)


def repeats_on_another_store(item):
    """Whether this is the run on MinIO or Ceph of a test that does not depend on the store."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return (parameters.get("bucket") in ("minio", "ceph") and
            not item.get_closest_marker("each_store"))


def pytest_collection_modifyitems(config, items):
    """Adds the markers that follow from a test's fixtures, before -m selects by them."""
    for item in items:
        if {"minio", "minio_tls"} & set(item.fixturenames):
            item.add_marker("minio")
        if repeats_on_another_store(item):
            item.add_marker("full")
    items.sort(key=lambda item: not item.get_closest_marker("early"))

    on_minio = [item for item in items if item.get_closest_marker("minio")]
    if on_minio and not find_tool("minio"):  # in CI, scripts/test refuses to start without it
        warnings.warn(f"The {len(on_minio)} MinIO tests DID NOT RUN, for want of minio")
        config.hook.pytest_deselected(items=on_minio)
        items[:] = [item for item in items if item not in on_minio]


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests stay, so the collector need not visit them again


def forbid_skip(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"A skipped or expected failure shows nothing: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    forbid_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    forbid_skip((yield).get_result())


@pytest.fixture(scope="session")
def shared_servers():
    return []


def shared_server(name, kind, **arguments):
    @pytest.fixture(scope="session", name=name)
    def fixture(tmp_path_factory, shared_servers):
        with serving(kind(tmp_path_factory.mktemp(name), **arguments)) as server:
            server.is_shared = True
            shared_servers.append(server)
            yield server
    return fixture


gateway = shared_server("gateway", Gateway)
tcp_gateway = shared_server("tcp_gateway", Gateway, arguments=["--ucx-transports", "sysv,tcp"])
minio = shared_server("minio", Minio)
minio_tls = shared_server("minio_tls", Minio, tls=True)
ceph = shared_server("ceph", Ceph)


@pytest.fixture(autouse=True)
def cleanup(shared_servers):
    """Undoes a test's mounts, proxies, buckets and servers, newest first, whatever fails.

    Then a shared server's death or sanitizer report is laid on the test that caused it, and the
    next test finds the server running.
    """
    def check(server):
        try:
            server.check()
        finally:
            if not server.running:
                server.start()

    with contextlib.ExitStack() as checks:
        with contextlib.ExitStack() as stack:
            yield stack
            for server in shared_servers:
                checks.callback(check, server)


@pytest.fixture
def new_gateway(tmp_path_factory, cleanup):
    """new_gateway(host="::1", release=True, env=...): a running gateway for this test alone."""
    return lambda **arguments: cleanup.enter_context(
        serving(Gateway(tmp_path_factory.mktemp("gateway"), **arguments)))


@pytest.fixture
def relay(tmp_path_factory, cleanup):
    """relay(store, ..., arguments=, env=, host=, release=): a gateway with those as --upstream."""
    return lambda *upstreams, **arguments: cleanup.enter_context(serving(
        UpstreamGateway(tmp_path_factory.mktemp("relay"), upstreams, **arguments)))


@pytest.fixture
def new_bucket(cleanup):
    """new_bucket(server): an empty bucket for this test alone."""
    def remove(bucket):
        if bucket.server.running:
            bucket.remove()

    def make(server, name=None):
        cleanup.callback(remove, bucket := server.make_bucket(name))
        return bucket
    return make


@pytest.fixture
def gateway_bucket(gateway, new_bucket):
    return new_bucket(gateway)


@pytest.fixture
def minio_bucket(minio, new_bucket):
    return new_bucket(minio)


@pytest.fixture
def ceph_bucket(ceph, new_bucket):
    return new_bucket(ceph)


@pytest.fixture(params=[pytest.param("gateway", id="ucx-gateway"),
                        pytest.param("minio", id="http-minio", marks=pytest.mark.minio),
                        pytest.param("ceph", id="http-ceph", marks=pytest.mark.ceph)])
def bucket(request, new_bucket):
    """An empty bucket on each store in turn. Unless the test is marked `each_store`, only
    `scripts/test all` goes beyond the gateway.

    bucket.server.transport says what should carry the bytes.
    """
    return new_bucket(request.getfixturevalue(request.param))


@pytest.fixture
def proxy(cleanup):
    """proxy(server): a Proxy in front of it. Mount with endpoint=that.endpoint."""
    return lambda server: cleanup.enter_context(contextlib.closing(Proxy(server)))


@pytest.fixture
def front(bucket, proxy):
    """A Proxy in front of the store of `bucket`."""
    return proxy(bucket.server)


@pytest.fixture
def new_nic(tmp_path_factory, cleanup):
    """new_nic(Port(...), ..., memlock=None): fake devices. Mount with env=that.env."""
    def make(*ports, **arguments):
        nic = FakeNic(tmp_path_factory.mktemp("nic"), *ports, **arguments)
        cleanup.callback(nic.check)
        return nic
    return make


@pytest.fixture
def vendor(gateway, cleanup):
    """vendor(personality, nic): a cuObject server for the gateway's buckets, at that.endpoint."""
    return lambda personality, nic, **arguments: cleanup.enter_context(
        contextlib.closing(Vendor(gateway, personality, nic, **arguments)))


@pytest.fixture
def dc_mount(gateway_bucket, new_nic, vendor, mount):
    """dc_mount(personality, nic=None, ...): a Mount with rdma=dc, and the Vendor that it is on.

    host and dc_key_of_server are the vendor's. The other arguments are those of mount.
    """
    def make(personality, nic=None, host="127.0.0.1", dc_key_of_server=None, env=(), **options):
        nic = nic or new_nic()
        server = vendor(personality, nic, host=host, dc_key=dc_key_of_server)
        options = {"endpoint": server.endpoint, "rdma": "dc", "mem": "64M", **options}
        return mount(gateway_bucket, env={**nic.env, **dict(env)}, **options), server
    return make


@pytest.fixture
def synthetic(gateway_bucket, proxy, mount):
    """synthetic(store, **options): a Mount on a Synthetic store, and the Proxy that serves it."""
    def make(store, **options):
        front = proxy(gateway_bucket.server)
        front.answer = store
        return mount(gateway_bucket, endpoint=front.endpoint, rdma="off", **options), front
    return make


@pytest.fixture(scope="session")
def s3rdmafs():
    """The Python package, with the optimised build's module."""
    sys.path.append(str(python_package()))
    return importlib.import_module("s3rdmafs")


@pytest.fixture(scope="session")
def np():
    """NumPy. An import at the top of a file would slow down every run, above all the guest's."""
    return importlib.import_module("numpy")


@pytest.fixture
def cache_dir(tmp_path, cleanup):
    """A path that does not exist yet. Ask for it before mounting, as it is removed afterwards."""
    cleanup.callback(shutil.rmtree, tmp_path / "cache", ignore_errors=True)
    return tmp_path / "cache"


@pytest.fixture
def small_disk(cleanup):
    """small_disk(path, size): a tmpfs. Mounting it takes root, or sudo."""
    def make(path, size):
        path.mkdir(exist_ok=True)
        run(*AS_ROOT, "mount", "-t", "tmpfs", "-o", f"size={size},uid={os.geteuid()}", "test", path)
        cleanup.callback(run, *AS_ROOT, "umount", "--lazy", path)
        return path
    return make


@pytest.fixture
def bucket_on_tmpfs(tmp_path, small_disk, cleanup, new_bucket):
    """bucket_on_tmpfs(size): a bucket on a gateway of its own, whose root is a small_disk."""
    def make(size):
        small_disk(tmp_path / "root", size)
        server = Gateway(tmp_path)
        cleanup.callback(server.kill)
        server.start()
        cleanup.callback(server.stop)
        return new_bucket(server)
    return make


@pytest.fixture
def mount(tmp_path, cleanup):
    """mount(bucket, prefix="", release=False, env=None, **options): a running Mount.

    With start=False it is only prepared, for attempt(). A daemon is killed shortly before the
    test's time-out, which frees a test that is blocked on the mount.
    """
    time_left, _ = signal.getitimer(signal.ITIMER_REAL)  # pytest-timeout's alarm
    deadline = time.monotonic() + 0.95 * time_left if time_left else None
    paths = (tmp_path / f"mnt{number}" for number in itertools.count())

    def make(bucket, start=True, **arguments):
        mounted = Mount(next(paths), bucket, deadline=deadline, **arguments)
        cleanup.callback(mounted.unmount)
        if start:
            mounted.start()
        return mounted
    return make
