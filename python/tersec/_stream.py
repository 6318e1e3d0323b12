"""A context's reply as it arrives, sync and async."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._json import dumps

if TYPE_CHECKING:
    from typing_extensions import Self


class _Reading:
    def __init__(self, events: Any, format: str, append: Callable[[str], object]) -> None:
        self._events = events
        self._reply = _native.StreamedReply(format)
        self._append = append
        self._is_closed = False

    def _words_in(self, event: Any) -> str | None:
        return self._reply.take(dumps(event))

    def _end(self) -> None:
        if not self._is_closed and (response := self._reply.finish()):
            self._append(response)


class Stream(_Reading):
    """The SDK's events. The reply is appended after the last; if you stop before it, the context stays as it was."""

    def __iter__(self) -> Iterator[Any]:
        return (event for event, _ in self._read())

    @property
    def text_stream(self) -> Iterator[str]:
        """The model's words alone, in place of the events."""
        return (words for _, words in self._read() if words)

    def close(self) -> None:
        """Hangs up."""
        self._is_closed = True
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> Iterator[tuple[Any, str | None]]:
        for event in self._events:
            if self._is_closed:
                return
            yield event, self._words_in(event)
        self._end()


class AsyncStream(_Reading):
    """As `Stream`, from an async client."""

    def __aiter__(self) -> AsyncIterator[Any]:
        return (event async for event, _ in self._read())

    @property
    def text_stream(self) -> AsyncIterator[str]:
        """The model's words alone, in place of the events."""
        return (words async for _, words in self._read() if words)

    async def close(self) -> None:
        """Hangs up."""
        self._is_closed = True
        # Google's stream is a generator.
        await (self._events.aclose() if hasattr(self._events, "aclose") else self._events.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _read(self) -> AsyncIterator[tuple[Any, str | None]]:
        async for event in self._events:
            if self._is_closed:
                return
            yield event, self._words_in(event)
        self._end()
