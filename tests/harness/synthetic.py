"""A store without bytes, for what no real one here can hold: odd keys, huge objects, huge lists."""

import bisect
import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote

from .proxy import Exchange, Request, Response

PAGE = 1000
COPY_MAX = 5 << 30
DATE = "Fri, 14 Jul 2017 02:40:00 GMT"


@dataclass(frozen=True)
class Stored:
    size: int = 4096
    etag: str = "first"
    headers: dict[str, str] = field(default_factory=dict)


def _xml(root: str, inside: str) -> Response:
    return Response(200, {}, f"<{root}>{inside}</{root}>".encode())


class Synthetic:
    """A fault that answers every request itself. The `synthetic` fixture mounts one.

    Objects read as zeros. A list is cut after `page` entries.
    """

    def __init__(self, keys: Iterable[str] | dict[str, Stored], page: int = PAGE) -> None:
        self.objects = dict(keys) if isinstance(keys, dict) else dict.fromkeys(keys, Stored())
        self.keys = sorted(self.objects)
        self.page = page
        self.copied: dict[int, tuple[int, int]] = {}  # by part number, the source's range
        self._upload = Stored()
        self._etags = (f"etag{number}" for number in itertools.count())
        self._lock = threading.Lock()

    def __call__(self, exchange: Exchange) -> None:
        if exchange.seen.is_trial:  # which the real store behind the proxy can take
            return exchange.relay()
        with self._lock:
            response = getattr(self, f"_{exchange.seen.op}")(exchange.seen)
        exchange.reply(response)

    def _entries(self, prefix: str, after: str, grouped: bool) -> Iterator[str]:
        index = max(bisect.bisect_left(self.keys, prefix), bisect.bisect_right(self.keys, after))
        while index < len(self.keys) and (key := self.keys[index]).startswith(prefix):
            slash = key.find("/", len(prefix)) if grouped else -1
            yield key if slash < 0 else key[:slash + 1]
            index = index + 1 if slash < 0 else bisect.bisect_left(self.keys, key[:slash] + "0")

    def _list(self, request: Request) -> Response:
        query, grouped = request.query, "delimiter" in request.query
        prefix, token = query["prefix"], bytes.fromhex(query.get("continuation-token", "")).decode()
        limit = min(int(query.get("max-keys", PAGE)), self.page)
        entries = self._entries(prefix, token or query.get("start-after", ""), grouped)
        page = list(itertools.islice((key for key in entries if key != token), limit + 1))
        body = "".join(
            f"<CommonPrefixes><Prefix>{quote(key)}</Prefix></CommonPrefixes>"
            if grouped and key != prefix and key.endswith("/") else
            f"<Contents><Key>{quote(key)}</Key><Size>{self.objects[key].size}</Size>"
            f"<ETag>{self.objects[key].etag}</ETag></Contents>" for key in page[:limit])
        if more := len(page) > limit:
            body += f"<NextContinuationToken>{page[-2].encode().hex()}</NextContinuationToken>"
        return _xml("ListBucketResult", f"{body}<IsTruncated>{str(more).lower()}</IsTruncated>"
                                        "<EncodingType>url</EncodingType>")

    def _head(self, request: Request) -> Response:
        if not (stored := self.objects.get(request.key)):
            return Response(404, {})
        return Response(200, {"etag": stored.etag, "content-length": str(stored.size),
                              "last-modified": DATE, **stored.headers})

    def _get(self, request: Request) -> Response:
        head = self._head(request)
        return replace(head, body=bytes(int(head.headers.get("content-length", 0))))

    def _tagging(self, request: Request) -> Response:
        return Response(501, {})

    _acl = _delete_many = _tagging

    def _described(self, request: Request, size: int) -> Stored:
        return Stored(size, next(self._etags), {
            name: value for name, value in request.headers.items()
            if name == "content-type" or name.startswith(("x-amz-meta-", "x-amz-server-"))})

    def _store(self, key: str, stored: Stored) -> str:
        if key not in self.objects:
            bisect.insort(self.keys, key)
        self.objects[key] = stored
        return stored.etag

    def _put(self, request: Request) -> Response:
        return Response(200, {"etag": self._store(request.key,
                                                  self._described(request, request.size))})

    def _delete(self, request: Request) -> Response:
        if self.objects.pop(request.key, None):
            self.keys.remove(request.key)
        return Response(204, {})

    def _copy(self, request: Request) -> Response:
        source = self.objects[unquote(request.headers["x-amz-copy-source"]).split("/", 2)[2]]
        if number := request.query.get("partNumber"):
            first, last = request.headers["x-amz-copy-source-range"][len("bytes="):].split("-")
            self.copied[int(number)] = int(first), int(last) + 1
            return _xml("CopyPartResult", "<ETag>part</ETag>")
        assert source.size <= COPY_MAX
        etag = self._store(request.key, self._described(request, source.size))
        return _xml("CopyObjectResult", f"<ETag>{etag}</ETag>")

    def _create(self, request: Request) -> Response:
        self._upload, self.copied = self._described(request, 0), {}
        return _xml("InitiateMultipartUploadResult", "<UploadId>only</UploadId>")

    def _part(self, request: Request) -> Response:
        self.copied[int(request.query["partNumber"])] = 0, request.size
        return Response(200, {"etag": "part"})

    def _complete(self, request: Request) -> Response:
        size = sum(end - start for start, end in self.copied.values())
        etag = self._store(request.key, replace(self._upload, size=size))
        return _xml("CompleteMultipartUploadResult", f"<ETag>{etag}</ETag>")
