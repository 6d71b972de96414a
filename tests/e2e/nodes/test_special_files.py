"""FIFOs, sockets and device nodes: empty objects that every node shows with their type."""

import errno
import json
import os
import socket
import stat

import pytest

from harness import program, run
from harness.trees import shell
from support.mounts import counting, fails_with

NULL = os.makedev(1, 3)
NODES = {"fifo": (stat.S_IFIFO | 0o640, 0), "socket": (stat.S_IFSOCK | 0o755, 0),
         "null": (stat.S_IFCHR | 0o644, NULL),
         "disk": (stat.S_IFBLK | 0o600, os.makedev(259, 70_000))}


def make_nodes(directory):
    directory.mkdir()
    for name, (mode, device) in NODES.items():
        os.mknod(directory / name, mode, device)


def nodes_in(directory):
    return {path.name: (path.lstat().st_mode, path.lstat().st_rdev) for path in directory.iterdir()}


@pytest.mark.each_store
def test_another_node_sees_each_type(bucket, mount):
    first, second = mount(bucket), mount(bucket)
    make_nodes(first.path / "d")
    assert nodes_in(first.path / "d") == nodes_in(second.path / "d") == NODES
    assert bucket.sizes() == {"d/": 0, **{f"d/{name}": 0 for name in NODES}}
    stored = bucket.head("d/null")["Metadata"]
    assert {name.lower(): stored[name] for name in stored}.items() >= {
        "mode": "020644", "rdev": "259"}.items()
    with fails_with(errno.EEXIST):
        os.mkfifo(second.path / "d/fifo")


@pytest.mark.parametrize("options", [{"ttl": 0}, {"ttl": "inf"}, {"commit": "background"}],
                         ids=str)
def test_they_are_renamed_changed_and_removed(gateway_bucket, mount, cache_dir, options):
    mounted = mount(gateway_bucket, cache_dir=cache_dir, **options)
    make_nodes(mounted.path / "d")
    shell(mounted.path, "mv d/null d/void; mv d e; chmod 604 e/void e/fifo; rm e/disk")
    expected = {"fifo": (stat.S_IFIFO | 0o604, 0), "void": (stat.S_IFCHR | 0o604, NULL),
                "socket": NODES["socket"]}
    assert nodes_in(mounted.path / "e") == expected
    for _ in range(2):  # with ttl=inf, the second mount has the first one's index
        mounted.remount()
        assert nodes_in(mounted.path / "e") == expected


def test_a_listing_gives_their_types(gateway_bucket, mount):
    make_nodes(mount(gateway_bucket).path / "d")
    reader = mount(gateway_bucket)
    found = shell(reader.path, r"find d -mindepth 1 -printf '%f:%y\n' | sort")
    assert found.split() == ["disk:b", "fifo:p", "null:c", "socket:s"]
    calls = json.loads(run(program("s3rdmafs"), "status", "--json", reader.path).stdout)["calls"]
    assert calls["lookup"]["count"] == 1  # of the directory, since find needed no stat


def test_tar_and_rsync_copy_them(gateway_bucket, mount, tmp_path):
    make_nodes(tmp_path / "tree")
    shell(mount(gateway_bucket).path, 'rsync -a "$TREE/" synced; mkdir unpacked; '
          'tar -cC synced --exclude socket . | tar -xC unpacked', TREE=tmp_path / "tree")
    root = mount(gateway_bucket).path
    assert nodes_in(root / "synced") == NODES
    assert nodes_in(root / "unpacked") == {name: NODES[name] for name in NODES.keys() - {"socket"}}
    assert run("rsync", "-aXi", f"{tmp_path}/tree/", root / "synced").stdout == ""


def test_a_fifo_and_a_socket_carry_bytes_within_a_node(gateway_bucket, mount, monkeypatch):
    mounted = mount(gateway_bucket, ttl=0)
    assert shell(mounted.path, "mkfifo fifo; echo through >fifo & cat fifo; wait") == "through"
    with monkeypatch.context() as patch, socket.socket(socket.AF_UNIX) as server, \
            socket.socket(socket.AF_UNIX) as client:
        patch.chdir(mounted.path)  # the whole path may be too long for an address
        server.bind("bound")
        server.listen()
        shell(mounted.path, "chmod 600 bound; mv bound socket")
        run(program("s3rdmafs"), "refresh", "socket", "fifo")
        refused = run(program("s3rdmafs"), "sync", "fifo", check=False)
        assert refused.returncode == 1 and "neither a file nor a directory" in refused.stderr
        other = mount(gateway_bucket)
        (other.path / "socket").chmod(0o660)
        client.connect("socket")
        client.send(b"hello")
        with server.accept()[0] as peer:
            assert peer.recv(9) == b"hello"
        patch.chdir(other.path)
        with socket.socket(socket.AF_UNIX) as remote, fails_with(errno.ECONNREFUSED):
            remote.connect("socket")
    assert gateway_bucket.sizes() == {"fifo": 0, "socket": 0}


def test_no_object_gives_access_to_a_device(gateway_bucket, mount):
    gateway_bucket.put("null", Metadata={"mode": "020666", "rdev": str(NULL)})
    root = mount(gateway_bucket, dev=True).path
    assert (root / "null").is_char_device() and os.statvfs(root).f_flag & os.ST_NODEV
    with fails_with(errno.EACCES):
        os.open(root / "null", os.O_RDONLY)


def test_a_replacement_shows_though_it_is_just_as_empty(gateway_bucket, mount):
    path = mount(gateway_bucket, ttl=0).path / "x"
    for mode, device in [(stat.S_IFREG | 0o644, 0), NODES["fifo"], NODES["null"],
                         (NODES["null"][0], os.makedev(1, 5))]:
        gateway_bucket.put("x", Metadata={"mode": str(mode), "rdev": str(device)})
        assert (path.stat().st_mode, path.stat().st_rdev) == (mode, device)


def test_an_object_with_bytes_is_a_regular_file_whatever_it_claims(gateway_bucket, mount):
    for name, (mode, _) in NODES.items():
        gateway_bucket.put(name, b"bytes", Metadata={"mode": str(mode)})
    mounted = mount(gateway_bucket)
    for name in NODES:
        assert (mounted.path / name).is_file() and (mounted.path / name).read_bytes() == b"bytes"
        os.truncate(mounted.path / name, 0)
    mounted.remount()
    assert nodes_in(mounted.path) == {name: (stat.S_IFREG | stat.S_IMODE(mode), 0)
                                      for name, (mode, _) in NODES.items()}


def test_attrs_off_refuses_them(gateway_bucket, mount):
    gateway_bucket.put("theirs", Metadata={"mode": "010644"})
    mounted = mount(gateway_bucket, attrs="off")
    assert (mounted.path / "theirs").is_file()
    with counting(mounted) as made:
        for name, (mode, device) in NODES.items():
            with fails_with(errno.EPERM):
                os.mknod(mounted.path / name, mode, device)
    assert not made["put"]
    assert mounted.log().count("FIFOs, sockets or device nodes with attrs=off") == 1
