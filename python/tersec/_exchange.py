"""One call of a wrapped client, from the caller's request to the reply that it sees. No network I/O."""

from __future__ import annotations

import hashlib
import json
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from . import _native
from ._apis import APIS, Api, summed
from ._compiler import Compiled, Compiler, Report
from ._errors import CompileWarning, Error
from ._json import Json, dumps
from ._stores import Store

# Conversations that stay in memory as they are, and so need not be restored.
MOST_LIVE = 64
# States are kept this many replies back, for retries and forks.
KEPT_BACK = 4


@contextmanager
def tolerated(consequence: str) -> Iterator[None]:
    """Nothing that goes wrong on our side, a store included, may fail the caller's request."""
    try:
        yield
    except Exception as cause:  # noqa: BLE001
        warnings.warn(f"{consequence}: {cause}", CompileWarning, stacklevel=3)


@dataclass
class Wrapping:
    """What all calls of one wrapped client share."""

    compiler: Compiler
    store: Store
    max_recalls: int
    shadow: bool
    on_report: Callable[[Report], object] | None
    live: OrderedDict[str, _native.Conversation] = field(default_factory=OrderedDict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.compilers = {api.format: self.compiler._native.derive(dumps({"format": api.format})) for api in APIS}

    def take(self, api: Api, keys: list[str]) -> _native.Conversation:
        """The conversation as it was at the latest of `keys` that is known."""
        compiler = self.compilers[api.format]
        with tolerated("the conversation's state could not be read"):
            for key in reversed(keys[-KEPT_BACK:]):
                with self.lock:
                    if key in self.live:
                        return self.live.pop(key)
                if state := self.store.get(key):
                    return compiler.conversation(state)
        return compiler.conversation(None)

    def keep(self, keys: list[str], conversation: _native.Conversation) -> None:
        state = conversation.save()
        with self.lock:
            self.live[keys[-1]] = conversation
            if len(self.live) > MOST_LIVE:
                self.live.popitem(last=False)
        self.store.put(keys[-1], state)
        if len(keys) > KEPT_BACK:
            self.store.delete(keys[-KEPT_BACK - 1])


def keys(api: Api, messages: list[Json]) -> list[str]:
    """A key for the conversation as it stood after each reply, from all that led to it."""

    def unmarked(value: Any) -> Any:
        if isinstance(value, dict):
            if value.get("type") in ("text", "input_text") and "text" in value:
                return value["text"]
            return {key: unmarked(item) for key, item in value.items() if "cache_" not in key}
        items = [unmarked(item) for item in value] if isinstance(value, list) else [value]
        return items[0] if len(items) == 1 else items

    found: list[str] = []
    chain, in_reply = hashlib.sha256(api.format.encode()), False
    for message in messages:
        said = api.said(message)
        # Callers drop reasoning and split or respell replies, so only their words and ids count.
        chain.update(
            dumps(unmarked(message)).encode() if said is None else dumps("".join("".join(said).split()))[1:-1].encode()
        )
        if said is not None:
            found[len(found) - in_reply :] = [chain.hexdigest()]
        in_reply = said is not None
    return found


class Exchange:
    def __init__(self, wrapping: Wrapping, api: Api, request: Json) -> None:
        self.wrapping, self.api, self.request = wrapping, api, request
        history = request.get(api.history) or []
        self.history = [{"role": "user", "content": history}] if isinstance(history, str) else history
        self.replies: list[Json] = []
        self.betas: list[str] = []
        self.repaired = False
        self.conversation = wrapping.take(api, keys(api, self.history))
        self.body = self.compile()

    def compile(self) -> Json:
        text = dumps(self.request)
        with tolerated("compiling failed, so the safest request is sent"):
            return self.send(self.conversation.compile(text, time.time(), None))
        return self.request if self.wrapping.shadow else dict(json.loads(self.conversation.fallback(text)))

    def send(self, native: _native.Compiled) -> Json:
        compiled = Compiled(native)
        if self.wrapping.on_report:
            with tolerated("on_report failed"):
                self.wrapping.on_report(compiled.report)
        if self.wrapping.shadow:
            return self.request
        if "context_management" in compiled.request:
            self.betas = compiled.report["betas"]
        return compiled.request

    def is_recall(self, tool: str) -> bool:
        return not self.wrapping.shadow and self.conversation.is_recall(tool)

    def refused(self, error: Exception) -> bool:
        """Repairs the conversation, once, if the provider refused its reasoning. `body` is then worth sending."""
        if self.repaired or self.replies or self.wrapping.shadow or not self.conversation.repair(str(error)):
            return False
        warnings.warn("the provider refused earlier reasoning, so it is left out", CompileWarning, stacklevel=2)
        self.repaired, self.body = True, self.compile()
        return True

    def receive(self, reply: Json) -> bool:
        """Takes one round's reply. If there is to be another round, `body` is its request."""
        self.replies.append(reply)
        if self.wrapping.shadow:
            return False
        # A Chat Completions stream has usage only if the caller asked for it.
        with suppress(Error):
            self.conversation.observe(dumps(reply))
        with tolerated("a recall could not be answered"):
            go_on = len(self.replies) <= self.wrapping.max_recalls
            if native := self.conversation.take_reply(dumps(self.api.messages(reply)), go_on):
                self.body = self.send(native)
                return True
        return False

    def finish(self, join: Callable[[list[Json]], Json] = lambda replies: replies[-1]) -> Json:
        """The reply for the caller: no recall calls, and the usage of all rounds."""
        shown = [self.api.without_recalls(reply, self.is_recall) for reply in self.replies]
        if len(shown) > self.wrapping.max_recalls and shown[-1] != self.replies[-1]:
            warnings.warn(
                "the model was still recalling at `max_recalls`, so its reply is cut short", CompileWarning, 2
            )
        reply = join(shown)
        if usage := reduce(summed, (reply.get("usage") for reply in self.replies)):
            reply = {**reply, "usage": usage}
        with tolerated("the conversation's state could not be kept"):
            messages = self.api.messages(reply)
            self.conversation.shown(dumps(messages))
            self.wrapping.keep(keys(self.api, [*self.history, *messages]), self.conversation)
        return reply
