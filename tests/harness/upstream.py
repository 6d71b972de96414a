"""Gateways in front of other stores, and a store of several nodes."""

import contextlib
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .bucket import Bucket
from .daemon import wait_until
from .servers import Gateway, Minio, Server


class UpstreamGateway(Gateway):
    """s3rdma-gateway --upstream. Those that it stands before only need an endpoint."""

    def __init__(self, directory: Path, upstreams: Sequence[Any], **arguments: Any) -> None:
        super().__init__(directory, **arguments)
        self.upstream = "+".join(each.endpoint for each in upstreams)

    def command(self) -> Sequence[object]:
        return [self.program, "--listen", self.address, "--upstream", self.upstream,
                *self.arguments]

    def view(self, bucket: Bucket) -> Bucket:
        """The store's bucket, as it is seen through this gateway."""
        return Bucket(self, bucket.name)

    def metric(self, series: str) -> float:
        """One value, by its name and labels as written, less the common prefix; or 0."""
        with urllib.request.urlopen(f"{self.endpoint}/-/metrics", timeout=60) as reply:
            samples = [line.rpartition(" ") for line in reply.read().decode().splitlines()]
        return sum(float(value) for name, _, value in samples
                   if name == f"s3rdma_gateway_{series}")


class MinioNode(Minio):
    """One process of a cluster. It cannot serve before the others have started."""

    def __init__(self, directory: Path, nodes: list["MinioNode"]) -> None:
        super().__init__(directory)
        self.env["MINIO_CI_CD"] = "1"  # or it refuses drives that share the root's disk
        self.env["KUBERNETES_SERVICE_HOST"] = None
        self._nodes = nodes

    def command(self) -> Sequence[object]:
        """In a container MinIO takes no peer on loopback, so it gets a root that shows none."""
        minio, *arguments, _ = super().command()
        shown = "/usr", "/lib", "/lib64", "/etc", "/sys", Path(str(minio)).parents[1]
        return ["bwrap", "--die-with-parent", "--bind", "/proc", "/proc", "--dev", "/dev",
                *(word for path in shown for word in ("--ro-bind-try", path, path)),
                "--bind", self.root.parent, self.root.parent, minio, *arguments,
                *(f"{node.endpoint}{node.root}" for node in self._nodes)]

    def ready(self) -> bool:
        return True

    def serves(self) -> bool:
        return Server.ready(self)


@contextlib.contextmanager
def minio_cluster(directory: Path, count: int = 4) -> Iterator[list[MinioNode]]:
    nodes: list[MinioNode] = []
    nodes += [MinioNode(directory / f"node{number}", nodes) for number in range(count)]
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.callback(node.close)
            node.start()
        wait_until(lambda: all(node.serves() for node in nodes), "the cluster to form")
        yield nodes
