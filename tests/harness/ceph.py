"""Ceph RGW, over a cluster of one monitor and one OSD that keeps its objects in memory."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from .bucket import Bucket
from .daemon import Daemon, Environment, run
from .data import KiB
from .environment import ACCESS_KEY, REPO, SECRET_KEY
from .servers import Server, free_port

_USR = REPO / ".tools/ceph/usr"

_CONFIGURATION = """
[global]
fsid = {fsid}
mon host = v2:127.0.0.1:{monitor_port}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
ms bind msgr1 = false
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
ms client mode = crc
ms async op threads = 1
ms crc data = false

run dir = {root}
crash dir = {root}
mon data = {root}/mon
osd data = {root}/osd
rgw data = {root}
keyring = /dev/null
admin socket =
log file =
mon cluster log file =
log to stderr = false
err to stderr = true
plugin dir = {libraries}/ceph
erasure code dir = {libraries}/ceph/erasure-code
osd class dir = {libraries}/rados-classes

mon data avail crit = 0
paxos propose interval = 0.01
paxos min wait = 0.01
osd objectstore = memstore
memstore device bytes = 64G
osd crush chooseleaf type = 0
osd pool default size = 1
osd pool default pg num = 1
osd pool default pg autoscale mode = off

rgw frontends = beast endpoint={address} tcp_nodelay=1
rgw thread pool size = 32
rgw num control oids = 1
rgw override bucket index max shards = 1
rgw enable lc threads = false
rgw dynamic resharding = false
# Give the memory of deleted objects back soon, but not under a reader.
rgw gc max objs = 1
rgw gc obj min wait = 60
rgw gc processor period = 10

[mon]
public addr = v2:127.0.0.1:{monitor_port}
"""


class _Member(Daemon):
    """A monitor or an OSD. It counts as ready at once, since the daemons that need it wait for it
    themselves."""

    def __init__(self, log_path: Path, command: Sequence[object], env: Environment) -> None:
        super().__init__(log_path, env)
        self._command = command

    def command(self) -> Sequence[object]:
        return self._command

    def ready(self) -> bool:
        return True


class Ceph(Server):
    """RGW. Stopping or killing it leaves the cluster, and so the data, until close()."""

    guards_completion = keeps_checksums = False

    def __init__(self, directory: Path) -> None:
        if not (_USR / "bin/radosgw").exists():
            raise FileNotFoundError(f"{_USR} is missing: `scripts/test e2e` unpacks Ceph there")
        libraries = next(_USR.glob("lib/*/rados-classes")).parent
        super().__init__(directory, env={"LD_LIBRARY_PATH": f"{libraries}:{_USR / 'lib'}"})
        self._configuration = directory / "ceph.conf"
        self._configuration.write_text(_CONFIGURATION.format(
            fsid=uuid.uuid4(), monitor_port=free_port(), address=self.address, root=self.root,
            libraries=libraries))
        self._cluster: list[_Member] = []

    def command(self) -> Sequence[object]:
        # RGW needs these two settings before it has read its configuration file.
        return self._program("radosgw", "-f", "--auth-client-required", "none",
                             "--ms-mon-client-mode", "crc")

    def start(self) -> None:
        if not self._cluster:
            self._start_cluster()
        super().start()

    def check(self) -> None:
        for member in self._cluster:
            member.check()
        super().check()

    def close(self) -> None:
        super().close()
        while self._cluster:
            self._cluster.pop().kill()  # a clean stop would write all the objects to disk

    def remove_bucket(self, bucket: Bucket) -> None:
        """Small objects take more time to delete than room to keep, so they go with the cluster."""
        for key, size in bucket.sizes().items():
            if size > 64 * KiB:
                bucket.delete(key)

    def _start_cluster(self) -> None:
        self._run("ceph-mon", "-i", "a", "--mkfs")
        self._join("ceph-mon", "a")
        self._run("ceph", "osd", "create")
        (self.root / "osd").mkdir()
        self._run("ceph-osd", "-i", 0, "--mkfs")
        self._join("ceph-osd", "0")
        self._run("radosgw-admin", "user", "create", "--uid", "test", "--display-name", "test",
                  "--max-buckets", 0, "--access-key", ACCESS_KEY, "--secret-key", SECRET_KEY)
        storage_class = ("placement", "add", "--placement-id", "default-placement",
                         # The other stores have this class too.
                         "--storage-class", "REDUCED_REDUNDANCY")
        self._run("radosgw-admin", "zonegroup", *storage_class)
        self._run("radosgw-admin", "zone", *storage_class,
                  "--data-pool", "default.rgw.buckets.data")

    def _join(self, name: str, identity: str) -> None:
        member = _Member(self.log_path.with_name(f"{name}.log"),
                         self._program(name, "-f", "-i", identity), self.env)
        self._cluster.append(member)
        member.start()

    def _run(self, name: str, *arguments: object) -> None:
        run(*self._program(name, *arguments), env=self.env)

    def _program(self, name: str, *arguments: object) -> list[object]:
        return [_USR / "bin" / name, "--conf", self._configuration, "--no-mon-config", *arguments]
