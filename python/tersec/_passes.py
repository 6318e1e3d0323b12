"""Passes of your own: functions from a fragment to an offer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ._errors import SettingsError
from ._json import arguments_of


@dataclass(frozen=True)
class Fragment:
    """A result with the `tool` and the `arguments` of its call, or a piece of data or a document, which has neither."""

    text: str
    tool: str | None = None
    arguments: Any = None
    failed: bool = False


@dataclass(frozen=True)
class Offer:
    """Another text for a fragment. The planner sends it if and when that pays."""

    text: str
    loses: str | None
    """What it leaves out, such as "passing tests", which the model can then recall. `None` claims that it says all."""
    chance: float | None = None
    """The chance that a request needs what is left out. Without one, the model first reads the original."""


Pass = Callable[[Fragment], Offer | None]


def for_native(passes: Mapping[str, Pass]) -> list[tuple[str, Callable[..., object]]]:
    """Each pass as a function of plain values."""
    if not isinstance(passes, Mapping) or not all(isinstance(name, str) and callable(passes[name]) for name in passes):
        raise SettingsError("passes: give a dict of names and functions", "passes")
    return [(name, partial(_run, propose)) for name, propose in passes.items()]


def _run(
    propose: Pass, text: str, tool: str | None, arguments: str | None, failed: bool
) -> tuple[str, str | None, float | None] | None:
    offer = propose(Fragment(text, tool, None if arguments is None else arguments_of(arguments), failed))
    if offer is None:
        return None
    if not isinstance(offer, Offer):
        raise TypeError(f"it returned a {type(offer).__name__}, and not a tersec.Offer or None")
    return offer.text, offer.loses, offer.chance
