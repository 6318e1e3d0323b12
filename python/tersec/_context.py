"""The builder: a context in no provider's format."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from . import _native
from ._errors import UnsupportedError
from ._json import arguments_of, dumps
from ._json import text as as_text
from ._send import send
from ._stream import AsyncStream, Stream
from ._values import cells, value_json

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._compiler import Conversation, Format


class Notes(TypedDict, total=False):
    """What can be said of any piece."""

    verbose: Callable[[], str]
    """Makes the text, in place of the one given, when it is first compiled."""
    terse: Callable[[], str]
    """Makes a shorter text. It says the same, unless `loses` or `chance` is given."""
    loses: float
    """The share of answers that the terse text makes worse. The quality target then prefers the verbose one."""
    chance: float
    """The chance that a request needs what the terse text leaves out, which the model can then recall."""
    pinned: bool
    """Always send it verbatim."""
    volatile: bool
    """It differs at each request, so it goes last, and replaces its like from before the last reply."""
    description: str
    """What an image shows."""
    score: float
    """How much this request needs an image, from 0 to 100."""
    scorer: str
    """The source of an image's own `def score(message, image)`."""


class Call(NamedTuple):
    """A call that the model has made. Answer it with `context.result(id, text)`."""

    id: str
    tool: str
    arguments: Any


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
        """Adds a value: what JSON can hold, and dataclasses, models, dates, `Decimal`, NaN, sets and arrays."""
        return self._add("data", [name, value_json(value)], notes)

    def table(self, name: str, columns: Sequence[str], rows: Iterable[Any], **notes: Unpack[Notes]) -> Context:
        """Adds rows of such values. A second column named `id` is sent as `id_2`."""
        return self._add("table", [name, value_json(cells(columns, rows)), *map(str, columns)], notes)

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

    def reply(self, response: Any) -> Context:
        """Adds the model's reply, with its reasoning and calls, from the SDK's response or its JSON."""
        return self._add("reply", [as_text(response)], {})

    def recall(self, conversation: Conversation, call: Any) -> Context:
        """Adds the answer to a call of the recall tool, with any images in it. `send` has no need of this."""
        self._native.recall(conversation._native, as_text(call))
        return self

    def send(self, client: Any, *, format: Format | None = None, **options: Any) -> Any:
        """Sends the context through a client from `tersec.wrap`, appends the reply, and returns the SDK's response.

        `options` go to the SDK, and `tools` among them add to the context's. With `stream=True` it returns a `Stream`.
        After an error the context is as it was.
        """
        response, spoken = send(self._native, client, format, options, is_async=False)
        if inspect.iscoroutine(response):
            response.close()
            raise UnsupportedError("this client is async; use `await context.asend(client)`")
        if options.get("stream"):
            return Stream(response, spoken, self.reply)
        self.reply(response)
        return response

    async def asend(self, client: Any, *, format: Format | None = None, **options: Any) -> Any:
        """As `send`, through an async client. With `stream=True` it returns an `AsyncStream`."""
        pending, spoken = send(self._native, client, format, options, is_async=True)
        response = await pending
        if options.get("stream"):
            return AsyncStream(response, spoken, self.reply)
        self.reply(response)
        return response

    @property
    def answer(self) -> str | None:
        """The words of the model's last reply, if nothing has been added since."""
        return self._native.answer()

    @property
    def calls(self) -> list[Call]:
        """The calls in that reply."""
        return [Call(id, tool, arguments_of(arguments)) for id, tool, arguments in self._native.calls()]

    def copy(self) -> Context:
        """A context with the same pieces, that goes on by itself."""
        return self._of(self._native.copy())

    def save(self) -> str:
        """The context as JSON, for `Context.load` or `tersec inspect`."""
        return self._native.save()

    @classmethod
    def load(cls, saved: str) -> Context:
        """The context that `save` saved."""
        return cls._of(_native.Context.load(saved))

    def __copy__(self) -> Context:
        return self.copy()

    def __reduce__(self) -> tuple[Callable[[str], Context], tuple[str]]:
        return type(self).load, (self.save(),)

    @classmethod
    def _of(cls, native: _native.Context) -> Context:
        context = cls.__new__(cls)
        context._native = native
        return context

    def _add(self, kind: str, texts: list[str], notes: Notes, file: bytes = b"") -> Context:
        self._native.add(kind, texts, file, notes)
        return self
