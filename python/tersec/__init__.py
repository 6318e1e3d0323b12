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
from ._stores import MemoryStore, RedisStore, Store
from ._wrap import wrap

__all__ = [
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
    "RedisStore",
    "Report",
    "Settings",
    "SettingsError",
    "StateError",
    "Store",
    "UnsupportedError",
    "compile",
    "wrap",
]
