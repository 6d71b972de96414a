"""What a service manager and a Prometheus server would see of a daemon."""

import secrets
import socket
import subprocess

from .daemon import PATIENCE
from .environment import find_tool


class Notifications:
    """Stands in for systemd's socket. Start the daemon with env, under any uid."""

    def __init__(self) -> None:
        name = f"s3rdmafs-test-notify-{secrets.token_hex(8)}"
        self.env = {"NOTIFY_SOCKET": f"@{name}"}
        self.states: list[str] = []  # all that wait_for() has read, in order
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{name}")

    def __enter__(self) -> "Notifications":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def wait_for(self, state: str, timeout: float = PATIENCE) -> None:
        """Return once a state such as "READY=1" has been sent, be it before this call."""
        self._socket.settimeout(timeout)
        while state not in self.states:
            try:
                self.states += self._socket.recv(4096).decode().splitlines()
            except TimeoutError:
                raise TimeoutError(f"waited {timeout} s for {state}, after {self.states}") from None


def checked_metrics(text: str) -> dict[str, float]:
    """The value of each series, by its name and labels as written. promtool must accept them."""
    result = subprocess.run([find_tool("promtool") or "promtool", "check", "metrics"], input=text,
                            text=True, capture_output=True, timeout=PATIENCE)
    assert result.returncode == 0, f"promtool: {result.stdout}{result.stderr}\n{text}"
    samples = [line.rpartition(" ") for line in text.split("\n") if line and line[0] != "#"]
    values = {series: float(value) for series, _, value in samples}
    assert len(values) == len(samples), f"a series comes twice:\n{text}"
    return values
