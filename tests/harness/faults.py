"""Ways for a store to fail, for Proxy.inject."""

from collections.abc import Callable

from .proxy import Exchange, Fault, Response


def error(status: int, code: str) -> Fault:
    """Answer with an S3 error. The store never sees the request."""
    body = ('<?xml version="1.0" encoding="UTF-8"?>\n'
            f"<Error><Code>{code}</Code><Message>{code}</Message></Error>").encode()
    return lambda exchange: exchange.reply(
        Response(status, {"content-type": "application/xml"}, body))


def delay(seconds: float) -> Fault:
    def fault(exchange: Exchange) -> None:
        exchange.proxy.closed.wait(seconds)
        exchange.relay()
    return fault


def none(exchange: Exchange) -> None:
    exchange.relay()


def reset(exchange: Exchange) -> None:
    """Reset the connection. The store never sees the request."""
    exchange.reset()


def stall(exchange: Exchange) -> None:
    """Never answer. The store never sees the request."""
    exchange.proxy.closed.wait()
    exchange.reset()


def short_body(exchange: Exchange) -> None:
    """Close the connection half way through the reply."""
    exchange.reply(exchange.forward(), cut=True)


def lose_reply(exchange: Exchange) -> None:
    """Let the store do the work, then reset the connection."""
    exchange.forward()
    exchange.reset()


def ignore_conditions(exchange: Exchange) -> None:
    """Write whatever the condition says. Inject it with trials=True, so that the mount learns."""
    exchange.rewrite(if_match=None, if_none_match=None)
    exchange.relay()


def web_page(status: int) -> Fault:
    """Answer as a proxy does that knows nothing of S3. The store never sees the request."""
    return lambda exchange: exchange.reply(
        Response(status, {"content-type": "text/html"}, b"<html><h1>Sorry</h1><hr></html>"))


def edit_reply(edit: Callable[[Response], object]) -> Fault:
    """Let the store do the work, and change its reply."""
    def fault(exchange: Exchange) -> None:
        edit(response := exchange.forward())
        exchange.reply(response)
    return fault


def stall_reply(exchange: Exchange) -> None:
    """Let the store do the work, and go silent half way through the reply."""
    exchange.reply(exchange.forward(), cut=True)
    stall(exchange)
