"""The operator table. It drives the hooks, `enable(only=...)`, `stats()` and `gemcut info`."""

from collections.abc import Iterable
from typing import NamedTuple

from gemcut import _core

# Those of gemcut 0.1. The first `enable()` hooks them all, and the calls that stock's own kernels
# make never reach them.
FIRST_FAMILIES = ("sort", "select", "extrema", "triangle", "random", "sets")


class Operator(NamedTuple):
    name: str
    family: str
    overloads: tuple[str, ...]  # The ATen overloads that the adapter hooks.
    dtypes: tuple[str, ...]


_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_ORDERED = ("bool", *_INTEGERS, *_FLOATS)
_SELECTED = ("int8", "uint8", "int16", "int32", "int64", *_FLOATS)
_COMPARED = ("bool", *_SELECTED)
_ANY = (*_ORDERED, "float8", "complex32", "complex64", "complex128")

_TABLE = (
    Operator("sort", "sort", ("sort.stable", "sort.values_stable"), _ORDERED),
    Operator("argsort", "sort", ("argsort", "argsort.stable", "argsort.stable_out"), _ORDERED),
    Operator("msort", "sort", ("msort", "msort.out"), _ORDERED),
    Operator("topk", "select", ("topk", "topk.values"), _SELECTED),
    Operator("kthvalue", "select", ("kthvalue.values",), _SELECTED),
    Operator("median", "select", ("median", "median.dim_values"), _SELECTED),
    Operator("nanmedian", "select", ("nanmedian", "nanmedian.dim_values"), _SELECTED),
    *(
        Operator(
            name, "select", (name, f"{name}.scalar", f"{name}.out", f"{name}.scalar_out"), _FLOATS
        )
        for name in ("quantile", "nanquantile")
    ),
    Operator("max", "extrema", ("max", "max.unary_out", "max.dim", "max.dim_max"), _COMPARED),
    Operator("min", "extrema", ("min", "min.unary_out", "min.dim", "min.dim_min"), _COMPARED),
    Operator("argmax", "extrema", ("argmax", "argmax.out"), _SELECTED),
    Operator("argmin", "extrema", ("argmin", "argmin.out"), _SELECTED),
    Operator("amax", "extrema", ("amax", "amax.out"), _COMPARED),
    Operator("amin", "extrema", ("amin", "amin.out"), _COMPARED),
    Operator("aminmax", "extrema", ("aminmax", "aminmax.out"), _COMPARED),
    Operator("cummax", "extrema", ("cummax", "_cummax_helper"), _COMPARED),
    Operator("cummin", "extrema", ("cummin", "_cummin_helper"), _COMPARED),
    Operator("triu", "triangle", ("triu", "triu.out"), _ANY),
    Operator("tril", "triangle", ("tril", "tril.out"), _ANY),
    Operator("triu_", "triangle", ("triu_",), _ANY),
    Operator("tril_", "triangle", ("tril_",), _ANY),
    Operator("randperm", "random", ("randperm.generator_out",), _SELECTED),
    Operator("multinomial", "random", ("multinomial", "multinomial.out"), _FLOATS),
    Operator("unique", "sets", ("_unique", "_unique2", "unique_dim"), _ORDERED),
    Operator(
        "unique_consecutive", "sets", ("unique_consecutive", "unique_dim_consecutive"), _ORDERED
    ),
    Operator("mode", "sets", ("mode", "mode.values"), _COMPARED),
    *(
        Operator(name, "sets", (f"{name}.Tensor", f"{name}.Tensor_out"), _SELECTED)
        for name in ("searchsorted", "bucketize")
    ),
    Operator("index", "index", ("index.Tensor", "index.Tensor_out"), _ANY),
    Operator("index_select", "index", ("index_select", "index_select.out"), _ANY),
    Operator("embedding", "index", ("embedding",), _ANY),
    Operator("gather", "index", ("gather", "gather.out"), _ANY),
    Operator("take", "index", ("take", "take.out"), _ANY),
    Operator("take_along_dim", "index", ("take_along_dim", "take_along_dim.out"), _ANY),
    Operator(
        "repeat_interleave",
        "index",
        ("repeat_interleave.Tensor", "repeat_interleave.self_Tensor"),
        _ANY,
    ),
)

OPERATORS = tuple(each for each in _TABLE if each.family in _core.families())
FAMILIES = tuple(dict.fromkeys(each.family for each in OPERATORS))
NAMES = frozenset(operator.name for operator in OPERATORS)


def named(names: str | Iterable[str]) -> frozenset[str]:
    """The operators that `names` stand for. A name that is a family's stands for all of it."""
    chosen: set[str] = set()
    for name in [names] if isinstance(names, str) else names:
        matches = {each.name for each in OPERATORS if name in (each.name, each.family)}
        if not matches:
            valid = ", ".join(sorted({*NAMES, *FAMILIES}))
            raise ValueError(f"gemcut has no operator or family {name!r}; it has {valid}")
        chosen |= matches
    return frozenset(chosen)
