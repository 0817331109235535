"""Draws the calls of a sweep."""

import dataclasses
import itertools
import math
import random
from collections.abc import Sequence
from typing import Any

from gemcut import _operators

# Sizes at which stock takes up to about 0.2 s, or on a GPU a few GiB.
_MAX_ELEMENTS = {"cpu": 1 << 21, "cuda": 1 << 26}
_MAX_STREAMED_ELEMENTS = {"cpu": 1 << 25, "cuda": 1 << 27}
# Stock's time for these grows with the number of rows far more than with their length.
_MAX_SLOW_ROWS = {"cpu": 50_000, "cuda": 1 << 22}

_DTYPES = ("float32",) * 4 + ("bfloat16", "float16", "float64", "int64", "int64", "int32", "uint8")
_DATA = ("normal",) * 3 + ("uniform", "below", "below", "relu", "masked", "sorted", "reversed")
_LAYOUTS = ("contiguous",) * 6 + ("permuted", "permuted", "padded", "stepped", "expanded")


@dataclasses.dataclass
class Case:
    """`torch.<operator>(x, *args, **kwargs)`, for an `x` of rows along `dim`."""

    operator: str
    family: str
    shape: list[int]
    dim: int | None  # If None, all of x is one row.
    dtype: str
    data: str
    layout: str
    args: list[Any]  # For a search, the number of boundaries; for a permutation, nothing.
    kwargs: dict[str, Any]
    seed: int

    @property
    def length(self) -> int:
        return math.prod(self.shape) if self.dim is None else self.shape[self.dim]

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.length

    def __str__(self) -> str:
        arguments = [*map(str, self.args), *(f"{k}={v}" for k, v in self.kwargs.items())]
        shape = "x".join(map(str, self.shape))
        return (
            f"{self.operator}({', '.join(arguments)}) of {shape} {self.dtype},"
            f" {self.data}, {self.layout}"
        )


def draw(count: int, seed: int, device: str, families: Sequence[str]) -> list[Case]:
    """Families take turns. A case depends on its number alone, so a longer sweep only adds some."""
    return [
        _Drawer(random.Random(f"{seed}/{family}/{number}"), device).draw(family)
        for number, family in itertools.islice(
            ((number, family) for number in itertools.count() for family in families), count
        )
    ]


@dataclasses.dataclass
class _Drawer:
    source: random.Random
    device: str

    def draw(self, family: str) -> Case:
        pick = self.source.choice
        operator = pick([each for each in _operators.OPERATORS if each.family == family])
        is_streamed = family in ("extrema", "triangle")
        room = (_MAX_STREAMED_ELEMENTS if is_streamed else _MAX_ELEMENTS)[self.device]
        ranks = {"randperm": [1], "multinomial": [1, 2, 2]}.get(operator.name, [1, 2, 2, 2, 3, 4])
        shape = self._shape(max(pick(ranks), 2 if family == "triangle" else 1), room)
        data = pick(_DATA)
        case = Case(
            operator=operator.name,
            family=family,
            shape=shape,
            dim=pick([len(shape) - 1, self.source.randrange(len(shape))]),
            dtype=pick([dtype for dtype in _DTYPES if dtype in operator.dtypes]),
            data=f"below:{self._up_to(1 << 24)}" if data == "below" else data,
            layout=pick(_LAYOUTS),
            args=[],
            kwargs={},
            seed=self.source.getrandbits(32),
        )
        getattr(self, f"_complete_{family}")(case)
        return case

    def _up_to(self, most: int) -> int:
        return min(most, int(math.exp(self.source.uniform(0, math.log(most + 1)))))

    def _flip(self, chance: float = 0.5) -> bool:
        return self.source.random() < chance

    def _shape(self, rank: int, room: int) -> list[int]:
        """A log-uniform number of elements, cut into sizes that are often awkward."""
        # The larger of two, or most cases would measure only the cost of a call.
        size = math.log(max(self._up_to(room), self._up_to(room)))
        cuts = [0, *sorted(self.source.random() for _ in range(rank - 1)), 1]
        return [
            self._awkward(round(math.exp(size * (end - start))))
            for start, end in itertools.pairwise(cuts)
        ]

    def _awkward(self, size: int) -> int:
        power = 1 << (size.bit_length() - 1)
        prime = next(
            n for n in range(size, 0, -1) if all(n % d for d in range(2, math.isqrt(n) + 1))
        )
        return self.source.choice([size, size, prime, power, power + 1])

    def _with_dim(self, case: Case, may_be_whole: bool) -> None:
        if may_be_whole and self._flip(0.3):
            case.dim = None
        else:
            case.kwargs["dim"] = case.dim

    def _complete_sort(self, case: Case) -> None:
        if case.operator == "msort":
            case.dim = 0
        else:
            case.kwargs = {"dim": case.dim, "descending": self._flip(), "stable": self._flip()}

    def _complete_select(self, case: Case) -> None:
        self._with_dim(case, may_be_whole=case.operator not in ("topk", "kthvalue"))
        if case.operator == "topk":
            case.args = [self._up_to(case.length)]
            case.kwargs |= {"largest": self._flip(0.7), "sorted": self._flip(0.8)}
        elif case.operator == "kthvalue":
            case.args = [self.source.randint(1, case.length)]
        elif "quantile" in case.operator:
            fractions = [round(self.source.random(), 3) for _ in range(self._up_to(12))]
            case.args = [fractions if self._flip(0.4) else fractions[0]]
            # Stock takes no others, and before 2.14 no longer rows.
            case.dtype = "float64" if case.dtype == "float64" else "float32"
            while case.length > 1 << 24:
                case.shape[case.shape.index(max(case.shape))] //= 2

    def _complete_extrema(self, case: Case) -> None:
        self._with_dim(case, may_be_whole=not case.operator.startswith("cum"))

    def _complete_triangle(self, case: Case) -> None:
        case.dim = len(case.shape) - 1
        case.args = [self.source.choice([0, 1, self.source.randint(-case.shape[-2], case.length)])]
        if case.operator.endswith("_") and case.layout == "expanded":
            case.layout = "contiguous"

    def _complete_random(self, case: Case) -> None:
        case.dim = len(case.shape) - 1
        if case.operator == "randperm":
            case.dtype = "int64" if self._flip(0.8) else "int32"
            case.data, case.layout = "uniform", "contiguous"
            return
        case.shape[-1] = min(case.length, 1 << 24)
        samples = 1 if self._flip() else self._up_to(case.length)
        case.args = [samples, self.device == "cpu" and self._flip(0.3)]
        # With zeros or tiny weights in float16, stock is wrong on the CPU.
        case.data = "weights" if case.dtype == "float16" or self._flip() else "probabilities"

    def _complete_sets(self, case: Case) -> None:
        if case.operator == "mode":
            case.kwargs["dim"] = case.dim
        elif case.operator.startswith("unique"):
            case.kwargs = {"return_inverse": self._flip(), "return_counts": self._flip()}
            if self._flip(0.3) and case.length <= _MAX_SLOW_ROWS[self.device]:
                case.kwargs["dim"] = case.dim
            else:
                case.dim = None
        else:
            is_batched = case.operator == "searchsorted" and len(case.shape) > 1 and self._flip()
            case.dim = len(case.shape) - 1 if is_batched else None
            case.args = [self._up_to(max(1, _MAX_ELEMENTS[self.device] // case.rows))]
            case.kwargs = {"right": self._flip(), "out_int32": self._flip(0.2)}
