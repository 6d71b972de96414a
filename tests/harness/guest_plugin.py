"""A pytest plugin that runs the tests marked `guest` in the Soft-RoCE guest, in one boot.

There a second pytest runs them with the usual fixtures and prints its reports, which the first
replays as its own. The guest runs while the host's tests do, since both spend much time waiting.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import pytest

from .environment import REPO, build_directory

_INSIDE = "S3RDMAFS_IN_GUEST"
_MARK = "guest report: "


class _Inside:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        print(f"\n{_MARK}{json.dumps(data)}", flush=True)


class _Outside:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Iterator[None]:
        collected = getattr(session, "items", [])  # the leader of xdist's workers has none
        items = [item for item in collected if item.get_closest_marker("guest")]
        session.items = [item for item in collected if item not in items]
        if not items or session.config.option.collectonly:
            yield
            return
        if hasattr(session.config, "workerinput"):
            raise pytest.UsageError("the guest's tests share one boot: with -n, add -m 'not guest'")
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            with _boot(session.config, items, log) as guest:
                outcome: Any = yield
                if outcome.excinfo:
                    guest.terminate()
            if not outcome.excinfo:
                log.seek(0)
                _replay(session.config, items, log.read(), guest.returncode)


def _boot(config: pytest.Config, items: list[pytest.Item], log: IO[str]) -> subprocess.Popen[bytes]:
    build = build_directory(release=True)  # emulation is slow enough without sanitizers
    return subprocess.Popen(
        [str(REPO / "tests/harness/guest/run"), "env", f"{_INSIDE}=1", f"S3RDMAFS_BUILD={build}",
         f"S3RDMAFS_RELEASE_BUILD={build}", sys.executable, "-m", "pytest", "-q", "--tb=short",
         "--basetemp=/run/disk/pytest", *(item.nodeid for item in items)],
        cwd=config.rootpath, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT)


def _replay(config: pytest.Config, items: list[pytest.Item], log: str, status: int) -> None:
    reports, output = [], []
    for line in log.splitlines():
        if line.startswith(_MARK):
            data = json.loads(line.removeprefix(_MARK))
            reports.append(config.hook.pytest_report_from_serializable(config=config, data=data))
        elif line:
            output.append(line)

    for item in items:
        own = [report for report in reports if report.nodeid == item.nodeid]
        if not own or own[-1].when != "teardown":
            problem = "\n".join([f"The guest ended with status {status}:", *output])
            own.append(pytest.TestReport(item.nodeid, item.location, {}, "failed", problem, "call"))
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in own:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def register(config: pytest.Config) -> None:
    config.pluginmanager.register(_Inside(config) if _INSIDE in os.environ else _Outside())
