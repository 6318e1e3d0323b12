"""Where a wrapped client keeps its conversations' state."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from redis import Redis

WEEK = 7 * 24 * 3600


class Store(Protocol):
    """Text by key. States hold parts of their conversations, so guard them as you do those.

    A store that drops entries after a time says after how many `seconds`, in an attribute of that name.
    """

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, state: str) -> None: ...

    def delete(self, key: str) -> None: ...


class MemoryStore:
    """This process's memory, with the least recently used states dropped past `max_bytes`."""

    def __init__(self, max_bytes: int = 256 << 20) -> None:
        self._states: OrderedDict[str, str] = OrderedDict()
        self._room = max_bytes
        self._lock = threading.RLock()

    def get(self, key: str) -> str | None:
        with self._lock:
            if key in self._states:
                self._states.move_to_end(key)
            return self._states.get(key)

    def put(self, key: str, state: str) -> None:
        with self._lock:
            self.delete(key)
            self._states[key] = state
            self._room -= len(state)
            while self._room < 0 and len(self._states) > 1:
                self.delete(next(iter(self._states)))

    def delete(self, key: str) -> None:
        with self._lock:
            self._room += len(self._states.pop(key, ""))


class RedisStore:
    """Shared by all workers. `client` is a `redis.Redis`, and a state lives for `seconds` after it is written."""

    def __init__(self, client: Redis, *, prefix: str = "tersec:", seconds: int = WEEK) -> None:
        self._client, self._prefix, self.seconds = client, prefix, seconds

    def get(self, key: str) -> str | None:
        state = self._client.get(self._prefix + key)
        return state.decode() if isinstance(state, bytes) else state if isinstance(state, str) else None

    def get_many(self, keys: list[str]) -> list[str | None]:
        """The same for several keys, in one round trip."""
        pipeline = self._client.pipeline(transaction=False)
        for key in keys:
            pipeline.get(self._prefix + key)
        return [state.decode() if isinstance(state, bytes) else state for state in pipeline.execute()]

    def put(self, key: str, state: str) -> None:
        self._client.set(self._prefix + key, state, ex=self.seconds)

    def delete(self, key: str) -> None:
        self._client.delete(self._prefix + key)


@dataclass(frozen=True)
class SqliteStore:
    """A file that outlasts the process, and that one machine's workers can share. A state lives for `seconds`."""

    path: str | os.PathLike[str]
    seconds: int = WEEK


class Batches:
    """A store as the native module calls it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, keys: list[str]) -> list[str | None]:
        # A subclass may do more in `get`, such as decrypt.
        if type(self._store) is RedisStore and len(keys) > 2:
            return self._store.get_many(keys)
        return [self._store.get(key) or None for key in keys]

    def put(self, entries: list[tuple[str, str]]) -> None:
        for key, text in entries:
            self._store.put(key, text)
