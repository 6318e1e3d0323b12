"""Hands a context's request to the method of a wrapped client that sends it."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import InputError, UnsupportedError
from ._json import Json

CAN_SEND = "give it a client of anthropic, openai or google-genai, or a LangChain model, that came from tersec.wrap"
# The SDKs' keywords for what a context may hold too, each with its member in the body.
CONTENT = {
    "system": "system",
    "messages": "messages",
    "input": "input",
    "instructions": "instructions",
    "system_instruction": "systemInstruction",
}


def send(context: _native.Context, client: Any, format: str | None, options: Json, is_async: bool) -> tuple[Any, str]:
    """What the client returns, which is a response, a stream or something to await, and the format of that."""
    client = _sdk_of(client, is_async)
    packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    formats = [name for name, (package, _) in METHODS.items() if package in packages]
    if not formats or not hasattr(client, "_tersec"):
        raise UnsupportedError(f"cannot send a context through this {type(client).__name__}: {CAN_SEND}")
    format = format or (context.format() if context.format() in formats else formats[0])
    if format not in formats:
        raise UnsupportedError(f"this {type(client).__name__} does not speak {format}, only {' and '.join(formats)}")
    if is_async and "google" in packages:
        client = client.aio
    body = json.loads(context.request(format))
    for keyword, member in CONTENT.items():
        if options.get(keyword) and body.get(member):
            raise InputError(f"`{keyword}` would replace what the context holds; add it to the context", keyword)
    if twice := _tool_names(body.get("tools", [])) & _tool_names(options.get("tools") or []):
        raise InputError(f"the context already has the tool `{min(twice)}`; declare it in one place", "tools")
    return METHODS[format][1](client, context.model(), body, options), format


def _tool_names(tools: list[Any]) -> set[str]:
    """The names of the functions among the tools of any API."""
    names: set[str] = set()
    for tool in tools:
        if isinstance(tool, dict):
            declared = tool.get("functionDeclarations") or tool.get("function_declarations")
            names |= _tool_names(declared) if declared else {tool.get("function", tool).get("name", "")}
    return names - {""}


def _sdk_of(client: Any, is_async: bool) -> Any:
    """The SDK's client inside a LangChain model, or else `client`."""
    names = ("root_async_client", "_async_client") if is_async else ("root_client", "_client")
    inner = (getattr(client, name, None) for name in names)
    return next((sdk for sdk in inner if hasattr(sdk, "_tersec")), client)


def _create(resource: Callable[[Any], Any]) -> Callable[[Any, str, Json, Json], Any]:
    def create(client: Any, _model: str, body: Json, options: Json) -> Any:
        extra = {"tersec": body.pop("tersec"), **(options.get("extra_body") or {})}
        if "tools" in body:
            options = {**options, "tools": [*body["tools"], *(options.get("tools") or [])]}
        return resource(client).create(**{**body, **options, "extra_body": extra})

    return create


def _generate(client: Any, model: str, body: Json, options: Json) -> Any:
    # The extra body replaces what the SDK makes of its own arguments, so it must not hold what the caller has set.
    if "max_output_tokens" in options:
        body.pop("generationConfig", None)
    if options.get("tools"):
        # The SDK would run a function by itself, in a history of its own.
        added = {"tools": [*body.pop("tools", []), *options["tools"]], "automatic_function_calling": {"disable": True}}
        options = {**options, **added}
    http = dict(options.get("http_options") or {})
    config = {**options, "http_options": {**http, "extra_body": {**body, **(http.get("extra_body") or {})}}}
    generate = client.models.generate_content_stream if config.pop("stream", False) else client.models.generate_content
    return generate(model=model, contents=".", config=config)


METHODS: dict[str, tuple[str, Callable[[Any, str, Json, Json], Any]]] = {
    "anthropic": ("anthropic", _create(lambda client: client.messages)),
    "openai-chat": ("openai", _create(lambda client: client.chat.completions)),
    "openai-responses": ("openai", _create(lambda client: client.responses)),
    "gemini": ("google", _generate),
}
