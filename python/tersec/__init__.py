"""A context compiler for LLM requests: a lower bill, the same conversation."""

from ._compiler import Choice, Compiled, Compiler, Conversation, Report, Settings, compile
from ._context import Context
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
from ._outcomes import Billed, Notice, Outcome, Totals
from ._stores import MemoryStore, RedisStore, SqliteStore, Store
from ._transport import Transport
from ._wrap import totals, wrap

__all__ = [
    "Billed",
    "BudgetError",
    "Choice",
    "CompileWarning",
    "Compiled",
    "Compiler",
    "Context",
    "Conversation",
    "Error",
    "HelperError",
    "InputError",
    "LimitError",
    "MemoryStore",
    "Notice",
    "Outcome",
    "RedisStore",
    "Report",
    "Settings",
    "SettingsError",
    "SqliteStore",
    "StateError",
    "Store",
    "Totals",
    "Transport",
    "UnsupportedError",
    "compile",
    "totals",
    "wrap",
]
