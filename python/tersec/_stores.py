"""Where a wrapped client keeps its conversations' state, besides its own memory."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from . import _native

if TYPE_CHECKING:
    from redis import Redis

WEEK = 7 * 24 * 3600


class Store(Protocol):
    """Text by key. States hold parts of their conversations, so guard them as you do those.

    It is called from threads of tersec's, so that a call which hangs holds up no request. A store that drops entries
    after a time says after how many `seconds`, in an attribute of that name.
    """

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, state: str) -> None: ...

    def delete(self, key: str) -> None: ...


class MemoryStore:
    """This process's memory, for several clients to share. Past `max_bytes`, the least recently used is dropped."""

    def __init__(self, max_bytes: int = 256 << 20) -> None:
        self._native = _native.MemoryStore(max_bytes)

    def get(self, key: str) -> str | None:
        return self._native.get(key)

    def put(self, key: str, state: str) -> None:
        self._native.put(key, state)

    def delete(self, key: str) -> None:
        self._native.delete(key)


class RedisStore:
    """Shared by all workers. `client` is a `redis.Redis`, and a conversation lives for `seconds` after a reply."""

    def __init__(self, client: Redis, *, prefix: str = "tersec:", seconds: int = WEEK) -> None:
        self._client = client
        self._prefix = prefix
        self.seconds = seconds

    def get(self, key: str) -> str | None:
        return _text(self._client.get(self._prefix + key))

    def get_many(self, keys: list[str]) -> list[str | None]:
        """The same for several keys, in one round trip."""
        pipeline = self._client.pipeline(transaction=False)
        for key in keys:
            pipeline.get(self._prefix + key)
        return [_text(state) for state in pipeline.execute()]

    def put(self, key: str, state: str) -> None:
        self._client.set(self._prefix + key, state, ex=_native.entry_seconds(self.seconds))

    def delete(self, key: str) -> None:
        self._client.delete(self._prefix + key)


@dataclass(frozen=True)
class SqliteStore:
    """A file that outlasts the process, and that one machine's workers can share. A conversation lives for `seconds`."""

    path: str | os.PathLike[str]
    seconds: int = WEEK


class Batches:
    """A store as the native module calls it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, keys: list[str]) -> list[str | None]:
        # A subclass may do more in `get`, such as decrypt.
        if type(self._store) is RedisStore and len(keys) > 1:
            return self._store.get_many(keys)
        return [self._store.get(key) or None for key in keys]

    def put(self, entries: list[tuple[str, str]]) -> None:
        for key, text in entries:
            self._store.put(key, text)


def _text(value: object) -> str | None:
    """A client of Redis gives bytes, unless it was told to decode them."""
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, str) else None
