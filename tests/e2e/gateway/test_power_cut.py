"""What the gateway acknowledged outlasts a power cut. This needs root and a loop device."""

import fcntl
import os
import struct

import pytest

from harness import MiB, run
from support.gateway_writes import Trial, disk_in, each_write

pytestmark = pytest.mark.full

EXT4_IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2


def attach(directory):
    """With commit=, nothing reaches the image in time unless it was synced."""
    run("mount", "-o", "loop,commit=600", directory / "image", directory / "root")


def cut_power(root):
    descriptor = os.open(root, os.O_RDONLY)
    try:
        assert os.fstat(descriptor).st_dev != root.parent.stat().st_dev, "this is not our image"
        fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
    finally:
        os.close(descriptor)


@pytest.fixture
def disk(tmp_path, cleanup):
    (tmp_path / "root").mkdir()
    (tmp_path / "image").touch()
    cleanup.callback((tmp_path / "image").unlink)
    os.truncate(tmp_path / "image", 32 * MiB)
    run("mkfs.ext4", "-q", "-b", 4096, "-I", 256, tmp_path / "image")
    attach(tmp_path)
    cleanup.callback(run, "umount", tmp_path / "root")
    disk = cleanup.enter_context(disk_in(tmp_path))
    disk.start()
    return disk


@each_write
def test_an_acknowledged_write_outlasts_a_power_cut(disk, tmp_path, prepare):
    trial, root = Trial(disk, prepare), disk.server.root
    run("sync", "--file-system", root)
    assert trial.send().status < 300
    acknowledged = disk.state()
    (root / "unsynced").write_bytes(b"lost")
    cut_power(root)
    disk.server.kill()
    run("umount", root)
    attach(tmp_path)
    assert not (root / "unsynced").exists()
    disk.start()
    assert disk.state() == acknowledged != trial.before and disk.litter(acknowledged[0]) == []
