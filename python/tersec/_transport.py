"""The exchange as a transport for `httpx2` and `httpx`."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._compiler import Compiler, Path, Report, Settings
from ._errors import InputError, SettingsError
from ._outcomes import LATEST, Listeners, Outcome, Totals
from ._rounds import AsyncRounds, Rounds, library_of
from ._stores import WEEK, Batches, SqliteStore, Store

if TYPE_CHECKING:
    import httpx2
    from typing_extensions import Self, Unpack

    class _Base(httpx2.BaseTransport, httpx2.AsyncBaseTransport): ...
else:
    _Base = object


class Transport(_Base):
    """Compiles the requests of an `httpx2` or `httpx` client, sync or async, and answers recalls itself.

    `inner` is the client or transport that sends them; by default, a new client. The rest is as for `wrap`.
    """

    def __init__(
        self,
        inner: Any = None,
        *,
        store: Store | SqliteStore | None = None,
        max_recalls: int = 4,
        shadow: bool = False,
        records: Path | None = None,
        on_report: Callable[[Report], object] | None = None,
        on_outcome: Callable[[Outcome], object] | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        if not isinstance(max_recalls, int) or max_recalls < 0:
            raise SettingsError(f"max_recalls: {max_recalls!r} is not a number of rounds", "max_recalls")
        if not (store is None or isinstance(store, SqliteStore) or (hasattr(store, "get") and hasattr(store, "put"))):
            raise SettingsError(f"store: a {type(store).__name__} is not a store; see tersec.Store", "store")
        seconds = getattr(store, "seconds", None) or WEEK
        self._exchanger = _native.Exchanger(
            Compiler(**settings)._native, _place(store), seconds, max_recalls, shadow, records
        )
        self._listeners = Listeners(on_report or (print if shadow and not on_outcome else None), on_outcome)
        self._inner = inner
        self._defaults: dict[type, Any] = {}
        self._owner: Any = None

    @property
    def totals(self) -> Totals:
        """The sums of its outcomes so far."""
        return Totals._of(self._exchanger)

    def record_task(self, *, succeeded: bool, conversation: str | None = None) -> None:
        """As `tersec.record_task`."""
        if conversation is None:
            listeners, conversation = LATEST.get() or (None, "")
            if listeners is not self._listeners:
                raise InputError("the last call in this thread or task was not this client's; give `conversation`")
        self._exchanger.record_task(conversation, succeeded)

    def handle_request(self, request: Any) -> Any:
        inner = self._sender(library_of(request).Client)

        def send(request: Any) -> Any:
            if hasattr(inner, "handle_request"):
                return inner.handle_request(request)
            return inner.send(request, stream=True, follow_redirects=False)

        def sign_and_send(request: Any) -> Any:
            self._owner._prepare_request(request)
            return send(request)

        if not _native.Exchanger.concerns(request.method, str(request.url)):
            return send(request)
        exchange = self._begin(request, request.read())
        return Rounds(request, exchange, self._listeners).run(sign_and_send if self._signs(request) else send)

    async def handle_async_request(self, request: Any) -> Any:
        inner = self._sender(library_of(request).AsyncClient)

        async def send(request: Any) -> Any:
            if hasattr(inner, "handle_async_request"):
                return await inner.handle_async_request(request)
            return await inner.send(request, stream=True, follow_redirects=False)

        async def sign_and_send(request: Any) -> Any:
            await self._owner._prepare_request(request)
            return await send(request)

        if not _native.Exchanger.concerns(request.method, str(request.url)):
            return await send(request)
        exchange = self._begin(request, await request.aread())
        return await AsyncRounds(request, exchange, self._listeners).run(
            sign_and_send if self._signs(request) else send
        )

    def close(self) -> None:
        for sender in self._senders("close"):
            sender.close()

    async def aclose(self) -> None:
        for sender in self._senders("aclose"):
            await sender.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _around(self, client: Any, owner: Any = None) -> Any:
        """An HTTP client like `client` that sends through it, with this transport's state and totals.

        `owner` is the SDK's client that `client` belongs to, which would close it on being collected.
        """
        library = library_of(client)
        transport = copy.copy(self)
        kind = library.AsyncClient if isinstance(client, library.AsyncClient) else library.Client
        earlier = client._transport if isinstance(client._transport, Transport) else None
        # A request is compiled once, however often its client was wrapped.
        transport._inner = earlier._sender(kind) if earlier else client
        transport._owner = owner
        names = ("base_url", "cookies", "follow_redirects", "headers", "max_redirects", "params", "timeout")
        return kind(transport=transport, trust_env=False, **{name: getattr(client, name) for name in names})

    def _begin(self, request: Any, body: bytes) -> _native.Exchange:
        headers = [it for it in request.headers.raw if not (self._signs(request) and it[0].lower() == b"authorization")]
        return self._exchanger.begin(str(request.url), headers, body)

    def _signs(self, request: Any) -> bool:
        """Whether the SDK has signed the body, and can sign each one that is sent in its place."""
        return hasattr(self._owner, "_prepare_request") and request.headers.get("authorization", "").startswith("AWS4-")

    def _sender(self, kind: type) -> Any:
        if self._inner is not None:
            return self._inner
        return self._defaults.get(kind) or self._defaults.setdefault(kind, kind())

    def _senders(self, closer: str) -> list[Any]:
        """Those that `closer` closes. A default one is made anew if another client goes on using this transport."""
        own = [self._defaults.pop(kind) for kind in list(self._defaults) if hasattr(kind, closer)]
        return [*own, self._inner] if hasattr(self._inner, closer) else own


def _place(store: Store | SqliteStore | None) -> Batches | str | os.PathLike[str] | None:
    """A store as the native module takes it."""
    if isinstance(store, SqliteStore):
        return store.path
    return None if store is None else Batches(store)
