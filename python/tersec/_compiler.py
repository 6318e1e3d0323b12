"""Compilers, conversations and their results."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _native
from ._context import Context
from ._errors import CompileWarning
from ._json import Json, dumps, text, with_bytes
from ._passes import Pass, for_native

if TYPE_CHECKING:
    from typing_extensions import Unpack

Format = Literal["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock-converse"]
Path = str | os.PathLike[str]
Request = Mapping[str, Any] | str | Context


class Scorers(TypedDict, total=False):
    models: Path
    scorer: str
    scorer_file: Path
    inference_budget: int
    sidecar: str
    sidecar_model: str
    sidecar_api: Literal["openai", "anthropic"]
    judge: bool


class Settings(TypedDict, total=False):
    """The keys of a settings file, for type checkers. They win over that file, `config`, and the environment."""

    config: Path
    passes: Mapping[str, Pass]
    target: str
    model: str
    format: Format
    to: Format
    lossy: bool
    past: Literal["replay", "adopt"]
    horizon: int
    budget: int
    overflow: Literal["refuse", "drop-reasoning", "provider-clears"]
    lifetime: Literal["short", "long"]
    markers: bool | Literal["on", "off"]
    reasoning: Literal["keep", "may-drop"]
    recall: bool | Literal["auto", "images", "on", "off"]
    pin_tools: Sequence[str]
    pin_paths: Sequence[str]
    without: Sequence[str]
    threshold: bool
    downscale: int
    prices_file: Path
    catalogue: str
    catalogue_file: Path
    hosts: str
    hosts_file: Path
    agents: str
    agents_file: Path
    rules: str
    rules_file: Path
    bundles: Mapping[str, Sequence[str]]
    candidates: Mapping[str, str]
    scorers: Scorers


class Report(Mapping[str, Any]):
    """What was done and why: the fields of `tersec inspect --json`. It prints a summary, and draws in a notebook."""

    def __init__(self, native: _native.Compiled) -> None:
        self._native = native

    @cached_property
    def _fields(self) -> Json:
        return dict(json.loads(self._native.report()))

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return self._native.summary()

    def _repr_html_(self) -> str:
        return self._native.html()


class Compiled:
    """A request to send, and its report."""

    def __init__(self, native: _native.Compiled) -> None:
        self._native = native
        self.report = Report(native)
        for warning in native.warnings():
            warnings.warn(warning, CompileWarning, stacklevel=3)

    @cached_property
    def request(self) -> Json:
        """The body, ready to be an SDK's keyword arguments."""
        request = json.loads(self.body)
        return dict(with_bytes(request) if self._native.format() == "bedrock-converse" else request)

    @property
    def body(self) -> str:
        """The body as JSON text."""
        return self._native.body()


@dataclass(frozen=True)
class Choice:
    """A checked choice. With nothing `chosen`, the ordinary behaviour stands."""

    chosen: str | None
    record: Json


class Conversation:
    """The requests of one conversation, and what has been sent of them."""

    def __init__(self, native: _native.Conversation) -> None:
        self._native = native

    def compile(self, request: Request, *, at: float | None = None, bundle: str | None = None) -> Compiled:
        """Compiles the next request. `at` is when it is sent, as from `time.time()`."""
        return Compiled(self._native.compile(_source(request), at, bundle))

    def fallback(self, request: Mapping[str, Any] | str) -> Json:
        """The safest request after `compile` failed: the prefix as last sent, and the rest as it stands."""
        return dict(json.loads(self._native.fallback(text(request))))

    def is_recall(self, tool: str) -> bool:
        """Whether `tool` is this conversation's recall tool."""
        return self._native.is_recall(tool)

    def recall(self, call: Any) -> list[Json]:
        """The messages that answer a call of the recall tool, given as the reply holds it."""
        return list(json.loads(self._native.recall(text(call))))

    def within_bundle(self, tool: str) -> bool:
        """Whether the last request's bundle takes in `tool`. This grants nothing."""
        return self._native.within_bundle(tool)

    def observe(self, response: Any) -> Json:
        """Takes a response, its usage or its stream's events, and sets the prediction beside the bill."""
        return dict(json.loads(self._native.observe(text(response))))

    def repair(self, error: Any) -> bool:
        """Leaves out from now on the reasoning that an error or a response says is no longer valid."""
        return self._native.repair(str(error) if isinstance(error, Exception) else text(error))

    def take_records(self) -> list[Json]:
        """The records of image decisions, and of what was hidden and recalled, since this was last called."""
        return list(json.loads(self._native.take_records()))

    def save(self) -> str:
        """The state, for `Compiler.conversation`."""
        return self._native.save()


@cache
def _shared() -> _native.Compiler:
    return _native.Compiler()


class Compiler:
    """Compiles requests for any number of conversations, from any thread."""

    def __init__(self, **settings: Unpack[Settings]) -> None:
        file = settings.pop("config", None)
        passes = for_native(settings.pop("passes", {}) or {})
        self._native = _shared().configured(dumps(_with_paths_as_text(settings)), file, passes)

    def conversation(self, state: str | None = None) -> Conversation:
        """A new conversation, or the one that was saved as `state`."""
        return Conversation(self._native.conversation(state))

    def compile(self, request: Request) -> Compiled:
        """Compiles one request with no state, by working out the plans of the earlier ones."""
        return Compiled(self._native.compile(_source(request)))

    def count(self, request: Request) -> int:
        """The estimated input tokens of a request as it stands."""
        return self._native.count(_source(request))

    def choose_bundle(self, request: Request) -> Choice:
        """Lets the sidecar pick one of `bundles` for a request."""
        return _choice(self._native.choose(_source(request), None))

    def route(self, request: Request, models: Mapping[str, str]) -> Choice:
        """Lets the sidecar pick for a new conversation among `models`, each with what it is good for."""
        return _choice(self._native.choose(_source(request), list(models.items())))


def compile(request: Request, **settings: Unpack[Settings]) -> Compiled:
    """Compiles one request. In a loop, keep a `Conversation`, which pays only for each new turn."""
    return Compiler(**settings).compile(request)


def _choice(answer: str) -> Choice:
    chosen, record, warning = json.loads(answer)
    if warning:
        warnings.warn(warning, CompileWarning, stacklevel=3)
    return Choice(chosen, record)


def _with_paths_as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_paths_as_text(inner) for key, inner in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _source(request: Request) -> str | _native.Context:
    return request._native if isinstance(request, Context) else text(request)
