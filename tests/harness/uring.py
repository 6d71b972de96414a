"""Run as a program, this executes a command with io_uring forbidden, as a container would."""

import ctypes
import errno
import os
import struct
import sys

# A wrapper for Mount. Only root can set a filter that leaves fusermount3 its setuid bit.
WITHOUT_URING = [sys.executable, "-I", __file__]
if os.geteuid():
    WITHOUT_URING = ["sudo", "-n", "-E", *WITHOUT_URING, "setpriv", f"--reuid={os.getuid()}",
                     f"--regid={os.getgid()}", "--init-groups"]

_IO_URING_SETUP = 425  # on every architecture that we build for
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2
_libc = ctypes.CDLL(None, use_errno=True)


def uring_allowed() -> bool:
    """Whether this host lets the tests have it at all."""
    ring = int(_libc.syscall(_IO_URING_SETUP, 1, ctypes.create_string_buffer(120)))
    if ring >= 0:
        os.close(ring)
    return ring >= 0


def _forbid() -> None:
    steps = [
        (0x20, 0, 0, 0),                         # load the call's number
        (0x15, 0, 1, _IO_URING_SETUP),           # if it is this one,
        (0x06, 0, 0, 0x00050000 | errno.EPERM),  # fail it,
        (0x06, 0, 0, 0x7FFF0000),                # and else allow it
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    if _libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), program):
        raise OSError(ctypes.get_errno(), "cannot install a seccomp filter")


if __name__ == "__main__":
    _forbid()
    os.execvp(sys.argv[1], sys.argv[1:])
