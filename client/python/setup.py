"""Builds the extension module.

In a checkout the C library is compiled into the module, so that the wheel needs nothing but libc.
Apart from one, as in a source distribution, the module links the installed libs3rdmafs.
"""

import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup

CHECKOUT = Path(__file__).resolve().parent.parent.parent

# The stable ABI has the buffer protocol from Python 3.11 on. A free-threaded Python lacks that ABI.
STABLE_ABI = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")


def in_checkout(*patterns):
    return sorted(str(path) for pattern in patterns for path in CHECKOUT.glob(pattern))


native = Extension(
    "s3rdmafs._native",
    sources=["native/module.c"],
    define_macros=[("_GNU_SOURCE", "1"), ("_FILE_OFFSET_BITS", "64")],
    extra_compile_args=["-std=gnu11", "-fvisibility=hidden", "-pthread"],
    # With -Bsymbolic, another copy of the library in the process replaces no part of ours.
    extra_link_args=["-pthread", "-Wl,-Bsymbolic"],
    py_limited_api=STABLE_ABI,
)
if STABLE_ABI:
    native.define_macros.append(("Py_LIMITED_API", "0x030b0000"))
if in_checkout("client/include/s3rdmafs.h"):
    native.sources += in_checkout("client/lib/*.c", "base/huge_pages.c", "base/shared_segment.c")
    native.include_dirs += in_checkout("client/include", "include")
    native.depends += in_checkout("client/*/*.h", "include/*/*.h")
else:
    native.libraries.append("s3rdmafs")

setup(ext_modules=[native],
      options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {})
