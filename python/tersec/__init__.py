"""A context compiler for LLM requests: a lower bill, the same conversation."""

from ._compiler import Choice, Compiled, Compiler, Conversation, Report, Settings, compile
from ._context import Call, Context
from ._errors import (
    BudgetError,
    CompileWarning,
    Error,
    HelperError,
    InputError,
    LimitError,
    SettingsError,
    StateError,
    UnsupportedError,
)
from ._outcomes import Billed, Caller, Gate, Notice, Outcome, Totals
from ._passes import Fragment, Offer
from ._stores import MemoryStore, RedisStore, SqliteStore, Store
from ._stream import AsyncStream, Stream
from ._transport import Transport
from ._wrap import record_task, totals, wrap

__all__ = [
    "AsyncStream",
    "Billed",
    "BudgetError",
    "Call",
    "Caller",
    "Choice",
    "CompileWarning",
    "Compiled",
    "Compiler",
    "Context",
    "Conversation",
    "Error",
    "Fragment",
    "Gate",
    "HelperError",
    "InputError",
    "LimitError",
    "MemoryStore",
    "Notice",
    "Offer",
    "Outcome",
    "RedisStore",
    "Report",
    "Settings",
    "SettingsError",
    "SqliteStore",
    "StateError",
    "Store",
    "Stream",
    "Totals",
    "Transport",
    "UnsupportedError",
    "compile",
    "record_task",
    "totals",
    "wrap",
]
