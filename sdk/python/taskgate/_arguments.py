"""Translates between a function's arguments and the JSON that the guard checks."""

from __future__ import annotations

import copy
import dataclasses
import datetime
import inspect
import math
from collections.abc import Collection, Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ._errors import TaskgateError
from ._records import Json


def to_json(value: Any) -> Any:
    """Returns a copy of the value as JSON's types. Raises TypeError rather than approximate it."""
    if isinstance(value, Enum):
        return to_json(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, Decimal) and value.is_finite():
        if value == value.to_integral_value() and abs(value) < 2**63:
            return int(value)
        if Decimal(repr(float(value))) == value:
            return float(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [to_json(item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, PurePath | UUID):
        return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {it.name: to_json(getattr(value, it.name)) for it in dataclasses.fields(value)}
    if hasattr(type(value), "model_fields"):
        # A Pydantic model's own fields, since its serializer may hide or change what the function will see.
        return to_json(dict(iter(value)))
    if type(value).__module__.startswith("pydantic") and hasattr(value, "unicode_string"):
        return str(value)  # One of Pydantic's URL types.
    raise TypeError(f"this {type(value).__name__} cannot be written exactly as JSON")


class Arguments:
    """The named values of one call, copied so that they cannot change after the guard has seen them."""

    def __init__(self, values: Mapping[str, Any], *, default_to_none: Collection[str] = ()) -> None:
        self._default_to_none = default_to_none
        self._values: Json = {}
        #: What the guard is asked about.
        self.proposed: Json = {}
        for name, value in values.items():
            if value is None and name in default_to_none:
                continue  # This is the same as not giving it, and a policy need not list it.
            try:
                to_json(value)  # First, since its error says more than a failure to copy.
                self._values[name] = copy.deepcopy(value)
                self.proposed[name] = to_json(self._values[name])
            except (TypeError, RecursionError) as error:
                raise TypeError(f"the guard cannot check the argument `{name}`: {error}") from None

    def to_run(self, checked: Json) -> Json:
        """Returns the function's values for the arguments that the guard allowed.

        Those differ from the proposed ones if a person approved another wording.
        """
        values = dict.fromkeys(self._default_to_none)
        if missing := self._values.keys() - checked.keys() - values.keys():
            raise _mismatch(min(missing))
        for name, value in checked.items():
            if name in self.proposed and _same(value, self.proposed[name]):
                values[name] = self._values[name]
            elif _same(self._values.get(name), self.proposed.get(name)):
                values[name] = value
            else:
                raise _mismatch(name)  # The function expects a type that JSON does not have.
        return values


class FunctionArguments(Arguments):
    """The arguments of a call to a Python function, by parameter name and with their defaults."""

    def __init__(self, bound: inspect.BoundArguments, unchecked: Collection[str]) -> None:
        bound.apply_defaults()
        self._bound = bound
        self._unchecked = unchecked
        parameters = bound.signature.parameters
        self._extra = next((it.name for it in parameters.values() if it.kind is it.VAR_KEYWORD), None)
        values = {name: it for name, it in bound.arguments.items() if name not in (*unchecked, self._extra)}
        if self._extra is not None and self._extra not in unchecked:
            for name, value in bound.arguments[self._extra].items():
                if name in parameters and name != self._extra:
                    raise TypeError(f"the guard cannot check two arguments named `{name}`")
                values[name] = value
        optional = [it.name for it in parameters.values() if it.default is None and it.name not in unchecked]
        super().__init__(values, default_to_none=optional)

    def bind(self, checked: Json) -> inspect.BoundArguments:
        values = self.to_run(checked)
        arguments = {
            name: value if name in (*self._unchecked, self._extra) else values.pop(name)
            for name, value in self._bound.arguments.items()
        }
        if self._extra is not None and self._extra not in self._unchecked:
            arguments[self._extra] = values
        elif values:
            raise _mismatch(next(iter(values)))
        bound = copy.copy(self._bound)
        bound.arguments = arguments  # type: ignore[assignment, unused-ignore]
        return bound


def _same(left: Any, right: Any) -> bool:
    """Equality that also compares types, so that `True` is not `1` and a tuple is not a list."""
    if type(left) is not type(right):
        return False
    if isinstance(left, list):
        return len(left) == len(right) and all(map(_same, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    return bool(left == right)


def _mismatch(name: str) -> TaskgateError:
    message = f"the approved call has another `{name}`, which this function cannot be given"
    return TaskgateError(message, code="approved_args_unusable")
