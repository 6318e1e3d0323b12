"""The values that programs hold, as JSON for a model to read. What cannot be written whole is an error."""

import base64
import dataclasses
import datetime
import enum
import math
import os
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

from ._errors import InputError
from ._json import dumps

# As a float, a Decimal would lose digits.
SPELLED_OUT = (Decimal, Fraction, complex, UUID, datetime.timedelta)


def value_json(value: Any) -> str:
    try:
        return dumps(_plain(value))
    except RecursionError as cause:
        raise InputError("cannot write this as JSON: it holds itself, or is nested too deeply") from cause


def cells(columns: Sequence[str], rows: Iterable[Any]) -> list[Any]:
    """Each row as a list. One that is a mapping is put in the order of the columns."""
    listed = []
    for index, row in enumerate(rows):
        if isinstance(row, Mapping):
            fits = row.keys() == set(columns)
            row = [row.get(column) for column in columns]
        else:
            row = [row] if isinstance(row, str | bytes) or not isinstance(row, Iterable) else list(row)
            fits = len(row) == len(columns)
        if not fits:
            raise InputError(f"row {index} does not have one cell for each of {list(columns)}")
        listed.append(row)
    return listed


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, SPELLED_OUT):
        return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return _members(value.items())
    if (parts := _parts(value)) is not value:
        return _plain(parts)
    if isinstance(value, set | frozenset):
        # The order of a set differs from one process to the next, and the same history must give the same bytes.
        return sorted(map(_plain, value), key=dumps)
    if isinstance(value, Sequence | Iterator | KeysView | ValuesView | ItemsView):
        return [_plain(item) for item in value]
    raise InputError(f"cannot write a {type(value).__name__} as JSON; make it a dict, a list or a string")


def _parts(value: Any) -> Any:
    """What a record or an array is made of. Any other value is returned as it is."""
    if isinstance(value, type):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "_asdict"):
        return value._asdict()
    # A frame of pandas, and then a series or a row of a database, whose items lack their names.
    if hasattr(value, "itertuples"):
        return value.to_dict("split")
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):
        return _members((key, value[key]) for key in list(value.keys()))
    return value.tolist() if hasattr(value, "tolist") else value


def _members(items: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    members = {}
    for key, value in items:
        key = _plain(key)
        name = key if isinstance(key, str) else dumps(key)
        if name in members:
            raise InputError(f"two keys are both written as {name!r}")
        members[name] = _plain(value)
    return members
