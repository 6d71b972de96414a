"""A TCP relay that delays the bytes sent to a store, and counts requests and the bytes fetched.

It does not parse HTTP, so as to take little CPU time from the programs being measured. No S3 client
pipelines its requests, so each one begins at the start of a read.

    delay_relay.py PORT STORE_PORT DELAY_SECONDS COUNTER_FILE
"""

import asyncio
import collections
import mmap
import select
import selectors
import signal
import sys
from typing import cast

HOST = "127.0.0.1"
FETCHED, REQUESTS = range(2)  # the 64-bit numbers in the counter file
REQUEST_STARTS = b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /"


class PreciseSelector(selectors.EpollSelector):
    """Waits with select(). Epoll rounds up to whole milliseconds, adding 5% to the delay."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(0)
        if ready or timeout == 0 or not select.select([self], [], [], timeout)[0]:
            return ready
        return super().select(0)


class End(asyncio.BufferedProtocol):
    """One of the two sockets of a connection. Asyncio sets TCP_NODELAY on both."""

    transport: asyncio.Transport
    peer: "End"
    buffer = memoryview(bytearray(256 << 10))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.buffer

    def pause_writing(self) -> None:
        self.peer.transport.pause_reading()

    def resume_writing(self) -> None:
        self.peer.transport.resume_reading()

    def send(self, data: bytes) -> None:
        """Send the data, or close the socket if the data is empty."""
        if not data:
            self.transport.close()
        elif not self.transport.is_closing():
            self.transport.write(data)


class StoreEnd(End):
    def __init__(self, client: End, counter: memoryview) -> None:
        self.peer, self.counter = client, counter

    def buffer_updated(self, nbytes: int) -> None:
        self.counter[FETCHED] += nbytes
        self.peer.send(bytes(self.buffer[:nbytes]))

    def connection_lost(self, exc: Exception | None) -> None:
        self.peer.send(b"")


class ClientEnd(End):
    def __init__(self, store_port: int, delay: float, counter: memoryview) -> None:
        self.store_port, self.delay, self.peer = store_port, delay, StoreEnd(self, counter)
        self.counter, self.loop = counter, asyncio.get_running_loop()
        # A queue keeps the bytes in order, since timers that are due together fire in any order.
        self.held: collections.deque[bytes] = collections.deque()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.connecting = self.loop.create_task(
            self.loop.create_connection(lambda: self.peer, HOST, self.store_port))

    def buffer_updated(self, nbytes: int) -> None:
        data = bytes(self.buffer[:nbytes])
        self.counter[REQUESTS] += data.startswith(REQUEST_STARTS)
        self.hold(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.hold(b"")

    def hold(self, data: bytes) -> None:
        self.held.append(data)
        self.loop.call_later(self.delay, self.release)

    def release(self) -> None:
        if not self.connecting.done():
            self.connecting.add_done_callback(lambda _: self.release())
        elif self.connecting.exception():
            self.transport.close()
        else:
            self.peer.send(self.held.popleft())


def main(port: str, store_port: str, delay: str, counter_path: str) -> None:
    with open(counter_path, "r+b") as file:
        counter = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
    loop = asyncio.SelectorEventLoop(PreciseSelector())
    loop.add_signal_handler(signal.SIGTERM, loop.stop)
    loop.run_until_complete(loop.create_server(
        lambda: ClientEnd(int(store_port), float(delay), counter), HOST, int(port), backlog=1024))
    print("listening", flush=True)
    loop.run_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
