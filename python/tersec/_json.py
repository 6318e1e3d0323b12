"""Requests and replies as JSON text, from the dicts and SDK objects that people hold."""

import base64
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError

Json = dict[str, Any]


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        # The SDKs' parsed replies carry fields that their APIs do not take back.
        hidden = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=hidden, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        value = Path(value).read_bytes()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


_ENCODER = json.JSONEncoder(default=_plain, separators=(",", ":"), allow_nan=False, check_circular=False)


def dumps(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as cause:
        raise InputError(f"cannot write this as JSON: {cause}") from cause


def text(value: Any) -> str:
    """JSON text as it is, and anything else written as JSON."""
    return value if isinstance(value, str) else dumps(value)


def arguments_of(call: str) -> Any:
    """The arguments of a call. A tool that takes free text has that text."""
    try:
        return json.loads(call)
    except ValueError:
        return call


def with_bytes(value: Any) -> Any:
    """A Converse request as boto3 takes it, which is with files as bytes and not in base64."""
    if isinstance(value, list):
        return [with_bytes(item) for item in value]
    if not isinstance(value, dict):
        return value
    converted = {}
    for key, inner in value.items():
        if key in ("bytes", "redactedContent") and isinstance(inner, str):
            converted[key] = base64.b64decode(inner)
        elif key in ("input", "json", "additionalModelRequestFields", "requestMetadata"):
            converted[key] = inner  # The caller's own data.
        else:
            converted[key] = with_bytes(inner)
    return converted
