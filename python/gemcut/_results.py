"""What the array functions return and raise."""

from typing import Any, NamedTuple


class AxisError(ValueError, IndexError):
    """An axis is out of range."""


class SortByKeyResult(NamedTuple):
    keys: Any
    values: Any


class TopkResult(NamedTuple):
    values: Any
    indices: Any


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any
