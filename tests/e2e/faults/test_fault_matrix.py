"""Each kind of fault on each kind of request, by HTTP and with tokens in use."""

import errno
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from harness import MiB, faults
from harness.proxy import Response
from support.mounts import fails_with, noise

OLD, SMALL, LARGE = b"old", noise(1000), noise(5 * MiB + 1)


@dataclass
class Job:
    """What a program does to cause one kind of request. `before` and `after` are the bucket's
    objects, by the suffix that is added to the test case's key."""

    op: str  # as the proxy calls it
    before: dict[str, bytes]
    act: Callable[..., object]
    after: dict[str, bytes]
    by_token: bool = False


def read(path):
    assert path.read_bytes() == SMALL


def stat(path):
    """A listing can answer a lookup, but an open for writing always sends a HEAD."""
    with open(path, "r+b", 0) as file:
        assert os.fstat(file.fileno()).st_size == len(SMALL)


def scan(path):
    assert sorted(os.listdir(path)) == ["a", "b"]


def write(data, flags=os.O_TRUNC):
    def act(path):
        descriptor = os.open(path, os.O_WRONLY | flags)
        try:
            os.write(descriptor, data)
        finally:
            os.close(descriptor)
    return act


def rename(path):
    path.rename(f"{path}.new")


def give_up(path):
    with fails_with(errno.EDQUOT):
        write(LARGE)(path)


JOBS = {
    "get": Job("get", {"": SMALL}, read, {"": SMALL}, by_token=True),
    "head": Job("head", {"": SMALL}, stat, {"": SMALL}),
    "list": Job("list", {"/a": OLD, "/b": OLD}, scan, {"/a": OLD, "/b": OLD}),
    "put": Job("put", {"": OLD}, write(SMALL), {"": SMALL}, by_token=True),
    "delete": Job("delete", {"": SMALL}, rename, {".new": SMALL}),
    "copy": Job("copy", {"": SMALL}, rename, {".new": SMALL}),
    "create_upload": Job("create", {"": OLD}, write(LARGE), {"": LARGE}),
    "upload_part": Job("part", {"": OLD}, write(LARGE), {"": LARGE}, by_token=True),
    "copy_part": Job("copy", {"": LARGE}, write(b"more", os.O_APPEND), {"": LARGE + b"more"}),
    "complete_upload": Job("complete", {"": OLD}, write(LARGE), {"": LARGE}),
    "abort_upload": Job("abort", {"": OLD}, give_up, {"": OLD}),
}


def refuse(status, code):
    """The code is in a header too, where some stores put it for a HEAD."""
    body = f"<Error><Code>{code}</Code></Error>".encode()
    return lambda exchange: exchange.reply(Response(status, {"x-amz-error-code": code}, body))


PASSING = {
    "500": faults.error(500, "InternalError"),
    "503": faults.error(503, "SlowDown"),
    "429": faults.error(429, "TooManyRequests"),
    "request-timeout": refuse(400, "RequestTimeout"),
    "error-in-200": faults.error(200, "InternalError"),
    "proxy-200": faults.web_page(200),
    "proxy-404": faults.web_page(404),
    "proxy-502": faults.web_page(502),
    "reset": faults.reset,
    "lost-reply": faults.lose_reply,
    "short-reply": faults.short_body,
}
STALLS = {"stall": faults.stall, "stalled-reply": faults.stall_reply}
LASTING = [(403, "InvalidAccessKeyId", errno.EACCES), (507, "StorageFull", errno.ENOSPC),
           (404, "NoSuchBucket", errno.EIO)]

# A request that never carries a token is the same with tokens in use and without. So the mount
# with tokens tries only these faults on such requests, and `scripts/test all` adds the others.
SAMPLE = ["503", "lost-reply"]

# The store has begun an upload, and we never hear its id.
ORPHANS = {("create_upload", name) for name in ("lost-reply", "short-reply", "stalled-reply")}


class Matrix:
    def __init__(self, mounted, front, tokens):
        self.mounted, self.bucket, self.front, self.tokens = mounted, mounted.bucket, front, tokens

    def prepare(self, name, key, fault, **limits):
        """Return the rule, which takes the job's own request on this key and no other."""
        def is_wanted(request):
            if request.op == "list":
                return request.query["prefix"] == f"{key}/" and "max-keys" not in request.query
            return (request.key == (f"{key}.new" if name == "copy" else key) and
                    request.query.get("partNumber", "1") == "1")

        for ending, data in JOBS[name].before.items():
            self.bucket.put(key + ending, data)
        if name == "abort_upload":
            self.front.inject(faults.error(403, "QuotaExceeded"), "complete", when=is_wanted)
        return self.front.inject(fault, JOBS[name].op, when=is_wanted, **limits)

    def act(self, name, key):
        JOBS[name].act(self.mounted.path / key)

    def check(self, name, key, rule, expected, uploads=0):
        hit = [request for request in self.front.seen(*rule.ops)
               if request.faulted and rule.when(request)]
        assert hit and hit[0].has_token == (self.tokens and JOBS[name].by_token), key
        stored = {each[len(key):]: self.bucket.get(each) for each in self.bucket.keys(key)}
        assert stored == expected, key
        assert len(self.bucket.uploads(key)) == uploads, key

    def outlast(self, name, kind):
        """The job must succeed though its request meets this passing fault once."""
        rule = self.prepare(name, key := f"{name}+{kind}", PASSING[kind], times=1)
        self.act(name, key)
        self.check(name, key, rule, JOBS[name].after, uploads=(name, kind) in ORPHANS)
        self.reassure(name, key)

    def reassure(self, name, key):
        """Let one token succeed. After three failures in a row, the mount would stop sending tokens
        for a while."""
        if self.tokens and JOBS[name].by_token:
            self.prepare(name, f"after-{key}", faults.none)
            self.act(name, f"after-{key}")


@pytest.fixture(params=["off", "ucx"], ids=["http", "tokens"])
def matrix(request, gateway_bucket, proxy, mount):
    def make(**options):
        front = proxy(gateway_bucket.server)
        mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma=request.param,
                        part_size="5M", **options)
        return Matrix(mounted, front, request.param != "off")
    return make


@pytest.mark.smoke
def test_a_passing_fault_costs_only_time(matrix):
    matrix = matrix()
    for name, job in JOBS.items():
        for kind in SAMPLE if matrix.tokens and not job.by_token else PASSING:
            matrix.outlast(name, kind)


@pytest.mark.full
@pytest.mark.parametrize("matrix", ["ucx"], indirect=True)
def test_so_do_the_faults_that_the_sample_leaves_out(matrix):
    matrix = matrix()
    for name, job in JOBS.items():
        for kind in PASSING:
            if not job.by_token and kind not in SAMPLE:
                matrix.outlast(name, kind)


def test_a_stalled_request_is_made_again(matrix):
    matrix = matrix(timeout=9)
    # Each in a directory of its own, as the kernel locks that for a rename.
    cells = [(name, kind, f"{name}+{kind}/f") for name in JOBS for kind in STALLS]
    rules = [matrix.prepare(name, key, STALLS[kind], times=1) for name, kind, key in cells]
    with ThreadPoolExecutor(len(cells)) as pool:
        list(pool.map(lambda cell: matrix.act(cell[0], cell[2]), cells))
    for (name, kind, key), rule in zip(cells, rules):
        matrix.check(name, key, rule, JOBS[name].after, uploads=(name, kind) in ORPHANS)


def test_a_refusal_gives_its_errno_and_one_line_in_the_log(matrix):
    matrix = matrix()
    for name, job in JOBS.items():
        for status, code, number in LASTING:
            rule = matrix.prepare(name, key := f"{name}+{code}", refuse(status, code))
            if name == "abort_upload":  # the program has heard of the failure that came first
                matrix.act(name, key)
            else:
                with fails_with(number):
                    matrix.act(name, key)
            left = {**job.before, **job.after} if name == "delete" else job.before
            matrix.check(name, key, rule, left, uploads=name == "abort_upload")
            lines = re.findall(f'error: {name} "{re.escape(key)}(?:/|.new)?": HTTP {status} {code}',
                               matrix.mounted.log())
            # The kernel asks a second time for a page that it could not read ahead.
            assert len(lines) in ((1, 2) if name == "get" else (1,)), key
            matrix.reassure(name, key)
