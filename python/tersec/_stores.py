"""Where a wrapped client keeps its conversations' state."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from redis import Redis


class Store(Protocol):
    """Text by key. States hold parts of their conversations, so guard them as you do those."""

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, state: str) -> None: ...

    def delete(self, key: str) -> None: ...


class MemoryStore:
    """The default: this process's memory, with the least recently used states dropped past `max_bytes`."""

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

    def __init__(self, client: Redis, *, prefix: str = "tersec:", seconds: int = 7 * 24 * 3600) -> None:
        self._client, self._prefix, self._seconds = client, prefix, seconds

    def get(self, key: str) -> str | None:
        state = self._client.get(self._prefix + key)
        return state.decode() if isinstance(state, bytes) else state if isinstance(state, str) else None

    def put(self, key: str, state: str) -> None:
        self._client.set(self._prefix + key, state, ex=self._seconds)

    def delete(self, key: str) -> None:
        self._client.delete(self._prefix + key)
