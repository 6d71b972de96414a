"""pip builds the package from a copy of the checkout, and the wheel works away from it."""

import sys

from harness import MiB, program, run
from harness.data import noise
from support.pip import install_package

USER_PROGRAM = """
import importlib.metadata, sys
import s3rdmafs

buffer = s3rdmafs.Buffer(1 << 20)
count = s3rdmafs.read_into(sys.argv[1], buffer[:], offset=0)
files = s3rdmafs.read_many([sys.argv[1]])
assert files == [buffer[:count]]
print("s3rdmafs", importlib.metadata.version("s3rdmafs"))
"""


def test_the_wheel_needs_neither_the_checkout_nor_the_library(gateway_bucket, mount, tmp_path):
    site = install_package(sys.executable, tmp_path)
    [module] = site.glob("s3rdmafs/_native*.so")
    assert "libs3rdmafs" not in run("ldd", module).stdout
    assert (module.parent / "py.typed").exists() and (module.parent / "_native.pyi").exists()

    gateway_bucket.put("file", noise(MiB))
    mounted = mount(gateway_bucket)
    assert run(sys.executable, "-S", "-c", USER_PROGRAM, mounted.path / "file",
               env={"PYTHONPATH": str(site)}
               ).stdout == run(program("s3rdmafs"), "--version").stdout
    assert mounted.status()["direct_read_bytes"] == 2 * MiB
