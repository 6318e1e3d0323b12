"""`wrap`: a copy of a client, whose HTTP client has a `Transport` under it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from . import _boto
from ._compiler import Path, Report, Settings
from ._errors import UnsupportedError
from ._outcomes import Outcome, Totals
from ._rounds import library_of
from ._stores import SqliteStore, Store
from ._transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack

Client = TypeVar("Client")

CAN_WRAP = (
    "tersec.wrap takes a client of anthropic, openai, google-genai, boto3, httpx2 or httpx, LangChain's ChatOpenAI, "
    "ChatAnthropic or ChatBedrockConverse, or Strands' BedrockModel; for another library, wrap the client that it "
    "takes, or give it one with a tersec.Transport"
)


def wrap(
    client: Client,
    *,
    store: Store | SqliteStore | None = None,
    max_recalls: int = 4,
    shadow: bool = False,
    records: Path | None = None,
    on_report: Callable[[Report], object] | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
    **settings: Unpack[Settings],
) -> Client:
    """A copy of a client that compiles each request and answers recalls itself.

    `max_recalls` bounds the rounds of recall in one call. `on_outcome` gets what each call cost and saved, and
    `on_report` the plan of each request. With `shadow`, requests go out unchanged, and reports are printed unless
    there is a callback. The file `records` gets each choice, and counts of what was hidden and recalled.
    """
    transport = Transport(
        store=store,
        max_recalls=max_recalls,
        shadow=shadow,
        records=records,
        on_report=on_report,
        on_outcome=on_outcome,
        **settings,
    )
    wrapped: Client = _attach(client, transport)
    return wrapped


def totals(client: object) -> Totals:
    """The sums of the outcomes of a wrapped client and its copies."""
    return _transport_of(client).totals


def record_task(client: object, *, succeeded: bool, conversation: str | None = None) -> None:
    """Adds to a wrapped client's `records` how a task went.

    `conversation` is an outcome's. By default it is that of the last call in this thread or task.
    """
    _transport_of(client).record_task(succeeded=succeeded, conversation=conversation)


def _transport_of(client: object) -> Transport:
    transport = getattr(client, "_tersec", None) or getattr(client, "_transport", None)
    if not isinstance(transport, Transport):
        raise UnsupportedError(f"this {type(client).__name__} did not come from tersec.wrap")
    return transport


def _attach(client: Any, transport: Transport) -> Any:
    # By name, so that no library is imported that the caller does not use.
    attachers = (
        attach
        for kind in type(client).__mro__
        for package, name, attach in ATTACHERS
        if kind.__name__ == name and f"{kind.__module__}.".startswith(f"{package}.")
    )
    attach = next(attachers, None)
    if attach is None:
        raise UnsupportedError(f"cannot wrap a {type(client).__name__}: {CAN_WRAP}")
    wrapped = attach(client, transport)
    vars(wrapped)["_tersec"] = transport
    return wrapped


def _http(client: Any, transport: Transport) -> Any:
    return transport._around(client)


def _sdk(client: Any, transport: Transport) -> Any:
    wrapped = type(client).copy(client, http_client=transport._around(client._client, client))
    # A copy may get another HTTP client, or other keys to sign with.
    wrapped.copy = wrapped.with_options = lambda **options: _attach(type(wrapped).copy(wrapped, **options), transport)
    return wrapped


def _genai(client: Any, transport: Transport) -> Any:
    api = client._api_client
    if not library_of(api._async_httpx_client) or api._use_google_auth_sync():
        cure = "give it httpx clients with a tersec.Transport, in `http_options`"
        raise UnsupportedError(f"cannot wrap a google-genai client that sends through google-auth; {cure}")
    clients = {
        "httpx_client": transport._around(api._httpx_client, client),
        "httpx_async_client": transport._around(api._async_httpx_client, client),
    }
    return type(client)(
        vertexai=bool(api.vertexai),
        api_key=api.api_key,
        credentials=None if api.api_key else api._credentials,
        **({"project": api.project, "location": api.location} if api.vertexai else {}),
        http_options=api._http_options.model_copy(update=clients),
    )


def _chat_openai(model: Any, transport: Transport) -> Any:
    clients = {}
    for root, completions in (("root_client", "client"), ("root_async_client", "async_client")):
        if getattr(model, root) is not None:
            clients[root] = _attach(getattr(model, root), transport)
            clients[completions] = clients[root].chat.completions
    return model.model_copy(update=clients)


def _chat_anthropic(model: Any, transport: Transport) -> Any:
    wrapped = model.model_copy()
    # These are cached properties.
    vars(wrapped).update({name: _attach(getattr(model, name), transport) for name in ("_client", "_async_client")})
    return wrapped


def _holder_of_boto(model: Any, transport: Transport) -> Any:
    wrapped = copy.copy(model)
    wrapped.client = _attach(model.client, transport)
    return wrapped


ATTACHERS: list[tuple[str, str, Callable[[Any, Transport], Any]]] = [
    *((package, name, _http) for package in ("httpx2", "httpx") for name in ("Client", "AsyncClient")),
    *((package, name, _sdk) for package in ("anthropic", "openai") for name in ("SyncAPIClient", "AsyncAPIClient")),
    ("google.genai", "Client", _genai),
    ("langchain_openai", "BaseChatOpenAI", _chat_openai),
    ("langchain_anthropic", "ChatAnthropic", _chat_anthropic),
    ("botocore", "BaseClient", _boto.attach),
    ("langchain_aws", "ChatBedrockConverse", _holder_of_boto),
    ("strands", "BedrockModel", _holder_of_boto),
]
