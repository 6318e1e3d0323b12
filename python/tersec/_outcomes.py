"""What each call cost and saved, and where that is told."""

from __future__ import annotations

import json
import logging
import time
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Literal

from . import _native
from ._compiler import Report
from ._errors import CompileWarning

LOGGER = logging.getLogger("tersec")
# The last call that ended in this thread or task: the listeners of its client, and its conversation.
LATEST: ContextVar[tuple[Listeners, str] | None] = ContextVar("tersec.latest", default=None)


@dataclass(frozen=True)
class Billed:
    """The tokens of all rounds of a call. `input` includes those `read` from the cache and `written` to it."""

    input: int
    read: int
    written: int
    output: int
    dollars: float
    estimated: bool
    guessed: bool


@dataclass(frozen=True)
class Caller:
    """Who made a call. What is not known is empty."""

    agent: str
    project: str
    person: str
    is_subscription: bool


@dataclass(frozen=True)
class Gate:
    """The scorer runs and questions to the sidecar that were `fresh`, and those whose last verdict was `reused`."""

    fresh: int = 0
    reused: int = 0
    spared: float = 0.0
    """An estimate of the share that the novelty gate spared, by `formula`."""
    formula: str = ""


@dataclass(frozen=True)
class Notice:
    """Why a request was not compiled, or nothing in it could be hidden."""

    cause: str
    detail: str


@dataclass(frozen=True)
class Outcome:
    """The account of one call, without any of its content. `docs/exchange.md` explains the fields."""

    conversation: str
    session: str
    arm: Literal["compiled", "holdout"] | None
    caller: Caller
    is_side_call: bool
    model: str
    bundle: str | None
    format: str | None
    mode: Literal["compiled", "fallback", "shadow", "holdout", "unchanged"]
    notice: Notice | None
    status: int | None
    complete: bool
    rounds: int
    recalls: int
    billed: Billed
    recall_dollars: float
    sidecar_dollars: float
    gate: Gate
    plain_tokens: int
    plain_dollars: float
    saved_dollars: float
    dropped_reasoning: int
    awaits: Literal["tool", "newcomer", "person"] | None
    miss: str | None
    is_bound: bool


@dataclass
class Totals:
    """The sums of a client's outcomes so far."""

    calls: int = 0
    compiled: int = 0
    recalls: int = 0
    misses: int = 0
    dollars: float = 0.0
    recall_dollars: float = 0.0
    saved_dollars: float = 0.0
    sidecar_dollars: float = 0.0
    gate: Gate = field(default_factory=Gate)

    @classmethod
    def _of(cls, exchanger: _native.Exchanger) -> Totals:
        sums = json.loads(exchanger.totals())
        # A client either watches or compiles, so one of the two is zero.
        saved = sums["saved_dollars"] + sums["would_save_dollars"]
        same = {name: sums[name] for name in ("compiled", "recalls", "misses", "dollars", "recall_dollars")}
        return cls(
            calls=sums["requests"],
            saved_dollars=saved,
            sidecar_dollars=sums["sidecar_dollars"],
            gate=Gate(**sums["gate"]),
            **same,
        )


@dataclass
class Listeners:
    """All who hear of one client's calls."""

    on_report: Callable[[Report], object] | None
    on_outcome: Callable[[Outcome], object] | None
    traces: bool = field(default_factory=lambda: bool(find_spec("opentelemetry") and find_spec("opentelemetry.trace")))


class Reporter:
    """Tells the listeners of one exchange, and each thing once."""

    def __init__(self, listeners: Listeners, exchange: _native.Exchange) -> None:
        self._listeners = listeners
        self._exchange = exchange
        self._start = time.time_ns()

    def update(self) -> None:
        """Tells of what has been compiled, before it is sent."""
        if on_report := self._listeners.on_report:
            for compiled in self._exchange.take_compiled():
                _call("on_report", on_report, Report(compiled))
        for warning in self._exchange.take_warnings():
            warnings.warn(warning, CompileWarning, stacklevel=2)

    def end(self) -> None:
        """Ends the exchange, however far it has come."""
        if not (text := self._exchange.end()):
            return
        fields, line, provider = json.loads(text)
        notice = fields["notice"] and Notice(**fields["notice"])
        parts = {"notice": notice, "billed": Billed(**fields["billed"]), "caller": Caller(**fields["caller"])}
        outcome = Outcome(**{**fields, "gate": Gate(**fields["gate"]), **parts})
        if outcome.conversation:
            LATEST.set((self._listeners, outcome.conversation))
        LOGGER.info("%s", line, extra={"outcome": outcome})
        if self._listeners.traces:
            _trace(outcome, provider, self._start)
        if self._listeners.on_outcome:
            _call("on_outcome", self._listeners.on_outcome, outcome)
        self.update()


def _call(name: str, callback: Callable[..., object], argument: object) -> None:
    """A callback that fails does not fail the request."""
    try:
        callback(argument)
    except Exception as cause:  # noqa: BLE001
        warnings.warn(f"{name} failed: {cause}", CompileWarning, stacklevel=2)


def _trace(outcome: Outcome, provider: str | None, start: int) -> None:
    from opentelemetry import trace

    attributes: dict[str, str | int | float | None] = {
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": outcome.model,
        "gen_ai.conversation.id": outcome.conversation,
        "gen_ai.usage.input_tokens": outcome.billed.input,
        "gen_ai.usage.output_tokens": outcome.billed.output,
        "gen_ai.usage.cache_read.input_tokens": outcome.billed.read,
        "gen_ai.usage.cache_creation.input_tokens": outcome.billed.written,
        "tersec.mode": outcome.mode,
        "tersec.notice": outcome.notice.cause if outcome.notice else None,
        "tersec.miss": outcome.miss,
        "tersec.recalls": outcome.recalls,
        "tersec.dollars": outcome.billed.dollars,
        "tersec.saved_dollars": outcome.saved_dollars,
    }
    given = {name: value for name, value in attributes.items() if value is not None}
    trace.get_tracer("tersec").start_span("tersec exchange", attributes=given, start_time=start).end()
