"""The fake ConnectX NIC of tests/harness/fake-mlx5, from the wire's side."""

import collections
import contextlib
import dataclasses
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .daemon import PATIENCE, Environment
from .environment import build_directory

DEFAULT_DC_KEY = 0xffeeddcc
_TOKEN = re.compile("(H{16}):(H{8}):(H{8}):(H{4}):(H{6}):1:(H{32})".replace("H", "[0-9a-f]"))
_OVERRIDES = ("VGWRDMA_RDMA_DEV", "VGWRDMA_RDMA_PORT", "VGWRDMA_GID_INDEX", "VGWRDMA_DC_KEY")


class WireError(Exception):
    """An RDMA operation failed."""


@dataclass(frozen=True)
class Token:
    """A cuObject token."""

    address: int
    size: int
    rkey: int
    lid: int
    dct: int
    gid: ipaddress.IPv6Address

    @staticmethod
    def parse(text: str) -> "Token | None":
        if not (match := _TOKEN.fullmatch(text)):
            return None
        address, size, rkey, lid, dct, gid = (int(field, 16) for field in match.groups())
        return Token(address, size, rkey, lid, dct, ipaddress.IPv6Address(gid))


def roce_gids(*addresses: str) -> tuple[str, ...]:
    """A table as Linux fills it: link-local first, and each address as RoCE v1 and then v2."""
    return tuple(f"{version}={address if ':' in address else '::ffff:' + address}"
                 for address in ("fe80::1", *addresses) for version in ("v1", "v2"))


@dataclass(frozen=True)
class Port:
    device: str = "mlx5_0"
    number: int = 1
    driver: str = "mlx5"
    active: bool = True
    link: str = "ethernet"  # or infiniband
    lid: int = 0
    mtu: int = 1024
    gids: tuple[str, ...] = roce_gids("127.0.0.1")  # v1=, v2= or ib=ADDRESS; - if empty

    def __str__(self) -> str:
        return (f"{self.device} {self.driver} {self.number} {'active' if self.active else 'down'} "
                f"{self.link} {self.lid} {self.mtu} {','.join(self.gids)}")


class FakeNic:
    """The devices that every program started with `env` sees. By default, one RoCE port.

    Registration fails with ENOMEM once a process would have more than memlock bytes registered.
    """

    def __init__(self, directory: Path, *ports: Port, memlock: int | None = None,
                 release: bool = False) -> None:
        self.directory, self.ports = directory, list(ports or [Port()])
        library = build_directory(release) / "tests/harness/fake-mlx5/libfake-mlx5.so"
        if not library.exists():
            raise FileNotFoundError(f"{library} is missing: it needs -Dtests=enabled and mlx5dv.h")
        self.env: Environment = {
            "LD_PRELOAD": str(library),
            # ASan wants to be first so that its malloc is used, and the fake defines none.
            "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
            "FAKE_MLX5_DIR": str(directory),
            "FAKE_MLX5_PORTS": ";".join(map(str, self.ports)),
            "FAKE_MLX5_MEMLOCK": None if memlock is None else str(memlock),
            **dict.fromkeys(_OVERRIDES),
        }

    def write(self, token: Token, data: bytes, offset: int = 0,
              dc_key: int = DEFAULT_DC_KEY) -> None:
        """An RDMA WRITE. As on a real wire, the token's size limits nothing."""
        self._transfer("write", token, offset, len(data), dc_key, data)

    def read(self, token: Token, length: int, dc_key: int = DEFAULT_DC_KEY) -> bytes:
        return self._transfer("read", token, 0, length, dc_key)

    def change(self, index: int = 0, **changes: Any) -> None:
        """Change fields of ports[index] in the running programs, which get the events for it."""
        self.ports[index] = dataclasses.replace(self.ports[index], **changes)
        self._tell_all(f"port {self.ports[index]}")

    def inject(self, event: str, device: str = "mlx5_0") -> None:
        """The event is qp-fatal, qp-access-error (which a target survives) or device-fatal."""
        self._tell_all(f"{event} {device}")

    def counts(self) -> dict[str, int]:
        """The live objects by context, pd, cq, srq, qp and mr, and the bytes that are locked."""
        total: collections.Counter[str] = collections.Counter()
        for _, text in self._ask_each("count"):
            total.update({name: int(number)
                          for name, number in map(str.split, text.decode().splitlines())})
        return dict(total)

    def check(self) -> None:
        """Raise if a program has misused a device, or has exited without freeing something."""
        if (violations := self.directory / "violations").exists():
            raise AssertionError(f"the fake NIC was misused:\n{violations.read_text()}")

    def _transfer(self, verb: str, token: Token, offset: int, length: int, dc_key: int,
                  data: bytes = b"") -> bytes:
        numbers = token.lid, token.dct, dc_key, token.rkey, token.address + offset, length
        command = " ".join([verb, str(token.gid), *(f"{number:x}" for number in numbers)])
        for verdict, answer in self._ask_each(command, data):
            if verdict == "ok" and (verb == "write" or len(answer) == length):
                return answer
            if verdict != "no such target":
                raise WireError(verdict)
        raise WireError("no such target")

    def _tell_all(self, command: str) -> None:
        verdicts = {verdict for verdict, _ in self._ask_each(command)}
        assert verdicts == {"ok"}, f"{command}: {verdicts or 'no program has a device open'}"

    def _ask_each(self, command: str, data: bytes = b"") -> Iterator[tuple[str, bytes]]:
        """A program that has ended leaves its socket behind, and is passed over."""
        for path in self.directory.glob("*.sock"):
            with socket.socket(socket.AF_UNIX) as wire, contextlib.suppress(ConnectionError):
                wire.settimeout(PATIENCE)
                wire.connect(str(path))
                wire.sendall(f"{command}\n".encode() + data)
                with wire.makefile("rb") as answer:
                    verdict, rest = answer.readline().decode().strip(), answer.read()
                yield verdict, rest
