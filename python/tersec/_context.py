"""The builder: a context in no provider's format."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from ._json import dumps

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Notes(TypedDict, total=False):
    """What can be said of any piece."""

    verbose: Callable[[], str]
    """Makes the text, in place of the one given, when it is first compiled."""
    terse: Callable[[], str]
    """Makes a shorter text. It says the same, unless `chance` is given."""
    chance: float
    """The chance that a request needs what the terse text leaves out."""
    pinned: bool
    """Always send it verbatim."""
    volatile: bool
    """It differs at each request, so it goes last."""
    description: str
    """What an image shows."""
    score: float
    """How much this request needs an image, from 0 to 100."""


class Context:
    """Prompts, examples, data, messages, tools and images, in order. Each method returns the context."""

    def __init__(self, model: str, *, max_tokens: int | None = None) -> None:
        self._native = _native.Context(model, max_tokens)

    def system(self, text: str = "", **notes: Unpack[Notes]) -> Context:
        """Adds instructions."""
        return self._add("system", [text], notes)

    def user(self, text: str = "", **notes: Unpack[Notes]) -> Context:
        """Adds the user's words."""
        return self._add("user", [text], notes)

    def assistant(self, text: str = "", **notes: Unpack[Notes]) -> Context:
        """Adds the model's words."""
        return self._add("assistant", [text], notes)

    def example(self, input: str, output: str, **notes: Unpack[Notes]) -> Context:
        """Adds a few-shot example."""
        return self._add("example", [input, output], notes)

    def data(self, name: str, value: Any, **notes: Unpack[Notes]) -> Context:
        """Adds a dataclass, or any value that JSON can hold."""
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = dataclasses.asdict(value)
        return self._add("data", [name, dumps(value)], notes)

    def table(
        self, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], **notes: Unpack[Notes]
    ) -> Context:
        """Adds rows of data."""
        return self.data(name, [dict(zip(columns, row, strict=True)) for row in rows], **notes)

    def document(self, name: str, text: str, **notes: Unpack[Notes]) -> Context:
        """Adds a named text."""
        return self._add("document", [name, text], notes)

    def tool(self, name: str, description: str, schema: Any) -> Context:
        """Declares a tool, with the JSON Schema of its arguments."""
        return self._add("tool", [name, description, dumps(schema)], {})

    def call(self, id: str, tool: str, arguments: Any, **notes: Unpack[Notes]) -> Context:
        """Adds the model's call of a tool."""
        return self._add("call", [id, tool, dumps(arguments)], notes)

    def result(self, id: str, text: str = "", **notes: Unpack[Notes]) -> Context:
        """Adds the answer to the call `id`."""
        return self._add("result", [id, text], notes)

    def image(self, file: bytes, **notes: Unpack[Notes]) -> Context:
        """Adds a PNG, JPEG, GIF or WebP file."""
        return self._add("image", [], notes, file)

    def _add(self, kind: str, texts: list[str], notes: Notes, file: bytes = b"") -> Context:
        self._native.add(kind, texts, file, notes)
        return self
