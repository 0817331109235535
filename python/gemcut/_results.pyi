# Named tuples can be generic at run time only from Python 3.11.
from typing import Generic, NamedTuple, TypeVar

_Array = TypeVar("_Array")
_Other = TypeVar("_Other")

class AxisError(ValueError, IndexError): ...

class SortByKeyResult(NamedTuple, Generic[_Array, _Other]):
    keys: _Array
    values: _Other

class TopkResult(NamedTuple, Generic[_Array, _Other]):
    values: _Array
    indices: _Other

class UniqueAllResult(NamedTuple, Generic[_Array, _Other]):
    values: _Array
    indices: _Other
    inverse_indices: _Other
    counts: _Other

class UniqueCountsResult(NamedTuple, Generic[_Array, _Other]):
    values: _Array
    counts: _Other

class UniqueInverseResult(NamedTuple, Generic[_Array, _Other]):
    values: _Array
    inverse_indices: _Other
