"""Moves the bytes of one exchange between an HTTP client and the native module, sync and async.

`httpx` and `httpx2` have the same interface and different classes, so each request says which one to use.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from functools import cache
from typing import Any

from . import _native
from ._outcomes import Listeners, Reporter

Headers = list[tuple[bytes, bytes]]


def library_of(value: object) -> Any:
    """`httpx2` or `httpx`, if `value` is of one of their classes."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((sys.modules[package] for package in packages if package in ("httpx2", "httpx")), None)


class _Rounds:
    def __init__(self, request: Any, exchange: _native.Exchange, listeners: Listeners) -> None:
        self.request = request
        self.exchange = exchange
        self.reporter = Reporter(listeners, exchange)
        self.library = library_of(request)
        self.upstream: Any = None

    def next_request(self, headers: Headers, body: bytes) -> Any:
        self.reporter.update()
        return self.build_request(headers, body)

    def take_head(self, response: Any) -> None:
        self.upstream = response
        self.exchange.receive_head(*self.head_of(response))

    def build_request(self, headers: Headers, body: bytes) -> Any:
        own = self.request
        return self.library.Request(own.method, own.url, headers=headers, content=body, extensions=own.extensions)

    def head_of(self, response: Any) -> tuple[int, Headers]:
        return response.status_code, response.headers.raw

    def response(self, head: tuple[int, Headers], steps: Any) -> Any:
        base = self.library.AsyncByteStream if isinstance(steps, AsyncGenerator) else self.library.SyncByteStream
        version = {key: value for key, value in self.upstream.extensions.items() if key == "http_version"}
        return self.library.Response(head[0], headers=head[1], stream=_body_class(base)(steps), extensions=version)


class Rounds(_Rounds):
    def run(self, send: Callable[[Any], Any]) -> Any:
        """The response for the caller. Reading its body takes the exchange to its end."""
        steps = self._steps(send)
        return self.response(next(steps), steps)

    def _steps(self, send: Callable[[Any], Any]) -> Generator[Any, None, None]:
        """Yields the head, and then the bytes."""
        try:
            while action := self.exchange.poll():
                match action:
                    case "work", *_:
                        self.exchange.work()
                    case "send", _, headers, body:
                        if self.upstream is not None:
                            self.upstream.close()
                        self.take_head(send(self.next_request(headers, body)))
                        chunks = self.upstream.iter_bytes()
                    case "read", *_:
                        self.exchange.receive(next(chunks, None))
                    case kind, status, headers, data:
                        yield (status, headers) if kind == "head" else data
        finally:
            if self.upstream is not None:
                self.upstream.close()
            self.reporter.end()


class AsyncRounds(_Rounds):
    async def run(self, send: Callable[[Any], Awaitable[Any]]) -> Any:
        steps = self._steps(send)
        return self.response(await anext(steps), steps)

    async def _steps(self, send: Callable[[Any], Awaitable[Any]]) -> AsyncGenerator[Any, None]:
        try:
            while action := self.exchange.poll():
                match action:
                    case "work", *_:
                        await in_thread(self.exchange.work)
                    case "send", _, headers, body:
                        if self.upstream is not None:
                            await self.upstream.aclose()
                        self.take_head(await send(self.next_request(headers, body)))
                        chunks = self.upstream.aiter_bytes()
                    case "read", *_:
                        self.exchange.receive(await anext(chunks, None))
                    case kind, status, headers, data:
                        yield (status, headers) if kind == "head" else data
        finally:
            try:
                if self.upstream is not None:
                    await self.upstream.aclose()
            finally:
                self.reporter.end()


async def in_thread(work: Callable[[], None]) -> None:
    """Compiling and the store would hold up the event loop."""
    from anyio import to_thread

    await to_thread.run_sync(work)


class _Body:
    def __init__(self, steps: Any) -> None:
        self._steps = steps

    def __iter__(self) -> Iterator[bytes]:
        yield from self._steps

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._steps:
            yield data

    def close(self) -> None:
        self._steps.close()

    async def aclose(self) -> None:
        await self._steps.aclose()


@cache
def _body_class(base: type) -> type:
    """The libraries take only subclasses of their own streams."""
    return type("Body", (_Body, base), {})
