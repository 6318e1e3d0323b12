"""`wrap`: an official SDK's client with the compiler in front of it.

Every method of both SDKs that creates a reply (`create`, `stream`, `parse`, and their beta forms) ends in the
client's `post` with the finished body, so that is the one place where a wrapped client differs.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from ._apis import APIS
from ._compiler import Compiler, Report, Settings
from ._exchange import Exchange, Wrapping, tolerated
from ._json import Json, plain
from ._stores import MemoryStore, Store

if TYPE_CHECKING:
    from typing_extensions import Unpack

Client = TypeVar("Client")


def wrap(
    client: Client,
    *,
    store: Store | None = None,
    max_recalls: int = 4,
    shadow: bool = False,
    on_report: Callable[[Report], object] | None = None,
    **settings: Unpack[Settings],
) -> Client:
    """A copy of an `anthropic` or `openai` client that compiles each request and answers recalls itself.

    `max_recalls` bounds the extra rounds of one call. With `shadow`, requests go out unchanged and `on_report`
    (by default, `print`) gets what would have been saved.
    """
    if shadow:
        settings.setdefault("past", "replay")
    store = MemoryStore() if store is None else store
    wrapping = Wrapping(Compiler(**settings), store, max_recalls, shadow, on_report or (print if shadow else None))
    return _attach(client.copy(), wrapping)  # type: ignore[attr-defined, no-any-return]


def _attach(client: Any, wrapping: Wrapping) -> Any:
    post, copy = client.post, client.copy

    def wrapped(path: str, **arguments: Any) -> Any:
        call = _Call.begin(wrapping, post, path, arguments)
        return call.run() if call else post(path, **arguments)

    async def wrapped_async(path: str, **arguments: Any) -> Any:
        call = await asyncio.to_thread(_Call.begin, wrapping, post, path, arguments)
        return await (call.run_async() if call else post(path, **arguments))

    client.post = wrapped_async if inspect.iscoroutinefunction(post) else wrapped
    client.copy = client.with_options = lambda **options: _attach(copy(**options), wrapping)
    return client


class _Call:
    def __init__(self, exchange: Exchange, post: Any, path: str, arguments: Json) -> None:
        self.exchange, self.post, self.path = exchange, post, path
        self.arguments, self.options = arguments, dict(arguments.get("options") or {})
        # `parse` would choke on a round that holds only a recall, so it is applied to the last alone.
        self.parser = None if arguments.get("stream") else self.options.pop("post_parser", None)
        self.stream = exchange.api.stream(exchange.is_recall)
        self.last_events: dict[str | None, Any] = {}

    @classmethod
    def begin(cls, wrapping: Wrapping, post: Any, path: str, arguments: Json) -> _Call | None:
        api = next((api for api in APIS if path.partition("?")[0] in (api.path, "/v1" + api.path)), None)
        headers = (arguments.get("options") or {}).get("headers") or {}
        if api and arguments.get("body") and not any("raw-response" in name.lower() for name in headers):
            with tolerated("the request could not be read, so it is sent as it is"):
                body = {
                    key: value
                    for key, value in arguments["body"].items()
                    if type(value).__name__ not in ("Omit", "NotGiven")
                }
                if not body.get("background") and (body.get("n") or 1) == 1:
                    return cls(Exchange(wrapping, api, plain(body)), post, path, arguments)
        return None

    def request(self) -> Any:
        options = dict(self.options)
        if self.exchange.betas:
            headers = dict(options.get("headers") or {})
            betas = ",".join(filter(None, [headers.get("anthropic-beta"), *self.exchange.betas]))
            options["headers"] = {**headers, "anthropic-beta": betas}
        return self.post(self.path, **{**self.arguments, "body": self.exchange.body, "options": options})

    def reply(self, last: Any) -> Any:
        reply = _like(last, self.exchange.finish())
        return self.parser(reply) if callable(self.parser) else reply

    def shown(self, event: Any) -> list[Any]:
        self.last_events[getattr(event, "type", None)] = event
        shown = self.stream.feed(plain(event))
        return [_like(event, shown)] if shown else []

    def ending(self) -> list[Any] | None:
        """The events that end the stream, unless there is to be another round."""
        if not self.stream.held:
            return []
        if self.exchange.receive(self.stream.reply):
            self.stream.begin()
            return None
        events = self.stream.end(self.exchange.finish(self.stream.join))
        return [_like(self.last_events[event.get("type")], event) for event in events]

    def send(self) -> Any:
        try:
            return self.request()
        except Exception as error:
            if not self.exchange.refused(error):
                raise
        return self.request()

    async def send_async(self) -> Any:
        try:
            return await self.request()
        except Exception as error:
            if not await asyncio.to_thread(self.exchange.refused, error):
                raise
        return await self.request()

    def run(self) -> Any:
        response = self.send()
        if self.arguments.get("stream"):
            # The SDK's own stream object stays, so that its helpers and `close` go on working.
            response._iterator = self.events(response, response._iterator)
            return response
        while self.exchange.receive(plain(response)):
            response = self.send()
        return self.reply(response)

    async def run_async(self) -> Any:
        response = await self.send_async()
        if self.arguments.get("stream"):
            response._iterator = self.events_async(response, response._iterator)
            return response
        while await asyncio.to_thread(self.exchange.receive, plain(response)):
            response = await self.send_async()
        return await asyncio.to_thread(self.reply, response)

    def events(self, outer: Any, events: Any) -> Iterator[Any]:
        while True:
            for event in events:
                yield from self.shown(event)
            if (ending := self.ending()) is not None:
                yield from ending
                return
            events = self.send()
            outer.response = events.response

    async def events_async(self, outer: Any, events: Any) -> AsyncIterator[Any]:
        while True:
            async for event in events:
                for shown in self.shown(event):
                    yield shown
            if (ending := await asyncio.to_thread(self.ending)) is not None:
                for shown in ending:
                    yield shown
                return
            events = await self.send_async()
            outer.response = events.response


def _like(original: Any, fields: Json) -> Any:
    """An SDK object of the same class as `original`, which is itself returned if nothing differs."""
    if plain(original) == fields:
        return original
    changed = type(original).construct(**fields)
    if hasattr(original, "_request_id"):
        changed._request_id = original._request_id
    return changed
