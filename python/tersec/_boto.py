"""The exchange under a client of boto3, which has an HTTP layer of its own."""

from __future__ import annotations

import copy
import re
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import UnsupportedError
from ._rounds import Headers, Rounds

if TYPE_CHECKING:
    from ._transport import Transport

SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=(?P<key_id>[^/]*)/\d+/(?P<region>[^/]+)/(?P<service>[^/]+)/")
SIGNED_WITH = ("authorization", "x-amz-date", "x-amz-security-token")


def attach(client: Any, transport: Transport) -> Any:
    """A copy of a `bedrock-runtime` client that sends through an exchange."""
    service = client.meta.service_model.service_name
    if service != "bedrock-runtime" or hasattr(client, "__aenter__"):
        raise UnsupportedError(f"cannot wrap this client of {service}; give it boto3.client('bedrock-runtime')")
    # `copy.copy` would ask the empty copy for attributes, which a client cannot answer.
    wrapped = object.__new__(type(client))
    vars(wrapped).update(vars(client))
    wrapped._endpoint = copy.copy(client._endpoint)
    wrapped._endpoint.http_session = _Session(client, transport)
    return wrapped


class _Session:
    """Stands in for botocore's HTTP session. It is below the SDK's retries, which each begin an exchange."""

    def __init__(self, client: Any, transport: Transport) -> None:
        session = client._endpoint.http_session
        # A request is compiled once, however often its client was wrapped.
        self._inner: Any = session._inner if isinstance(session, _Session) else session
        self._client = client
        self._transport = transport

    def send(self, request: Any) -> Any:
        if not _native.Exchanger.concerns(request.method, request.url):
            return self._inner.send(request)
        headers = {name.lower(): _text(value) for name, value in request.headers.items()}
        signature = SIGNATURE.match(headers.get("authorization", ""))
        if signature:
            # Each round is signed anew. Until then the id of the key tells callers apart.
            headers = {name: value for name, value in headers.items() if name not in SIGNED_WITH}
            headers["authorization"] = signature["key_id"]
        body = request.body.read() if hasattr(request.body, "read") else request.body or b""
        body = body.encode() if isinstance(body, str) else bytes(body)
        exchange = self._transport._exchanger.begin(request.url, _encoded(headers), body)

        def send(round: Any) -> _Upstream:
            if signature:
                self._sign(round, signature)
            return _Upstream(self._inner.send(round.prepare()), round.stream_output)

        return _BotoRounds(request, exchange, self._transport._listeners).run(send)

    def close(self) -> None:
        self._inner.close()

    def _sign(self, request: Any, like: re.Match[str]) -> None:
        from botocore.auth import SigV4Auth

        credentials = self._client._get_credentials().get_frozen_credentials()
        SigV4Auth(credentials, like["service"], like["region"]).add_auth(request)


class _BotoRounds(Rounds):
    def build_request(self, headers: Headers, body: bytes) -> Any:
        from botocore.awsrequest import AWSRequest

        own = self.request
        return AWSRequest(own.method, own.url, _decoded(headers), body, stream_output=own.stream_output)

    def head_of(self, response: _Upstream) -> tuple[int, Headers]:
        return response.response.status_code, _encoded(response.response.headers)

    def response(self, head: tuple[int, Headers], steps: Generator[bytes, None, None]) -> Any:
        from botocore.awsrequest import AWSResponse

        response = AWSResponse(self.request.url, head[0], _decoded(head[1]), _Body(steps))
        if not self.request.stream_output:
            _ = response.content  # As botocore's own session does, so that a failure here is retried.
        return response


class _Upstream:
    """One of the provider's responses, as `Rounds` reads it."""

    def __init__(self, response: Any, is_streamed: bool) -> None:
        self.response = response
        self._is_streamed = is_streamed

    def iter_bytes(self) -> Iterator[bytes]:
        return iter(self.response.raw.stream() if self._is_streamed else [self.response.content])

    def close(self) -> None:
        # One that was read to its end has already given its connection back.
        self.response.raw.close()


class _Body:
    """What botocore uses of a response of urllib3's."""

    def __init__(self, steps: Generator[bytes, None, None]) -> None:
        self._steps = steps
        self._unread = b""

    def stream(self) -> Iterator[bytes]:
        return self._steps

    def read(self, amt: int | None = None) -> bytes:
        if amt is None:
            data, self._unread = self._unread + b"".join(self._steps), b""
            return data
        available = self._unread or next(self._steps, b"")
        data, self._unread = available[:amt], available[amt:]
        return data

    def close(self) -> None:
        self._steps.close()


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _encoded(headers: Any) -> Headers:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]


def _decoded(headers: Headers) -> dict[str, str]:
    return {_text(name): _text(value) for name, value in headers}
