"""Draws the calls of a sweep."""

import dataclasses
import importlib
import itertools
import math
import random
from collections.abc import Sequence
from typing import Any

from gemcut import _operators

FAMILIES = [family for family in _operators.FAMILIES if family not in ("memory", "models")]

# Sizes at which stock takes up to about 0.2 s, or on a GPU a few GiB.
MAX_ELEMENTS = {"cpu": 1 << 21, "cuda": 1 << 26}
_MAX_STREAMED_ELEMENTS = {"cpu": 1 << 25, "cuda": 1 << 27}

_DTYPES = ("float32",) * 4 + ("bfloat16", "float16", "float64", "int64", "int64", "int32", "uint8")
_DATA = ("normal",) * 3 + ("uniform", "below", "below", "relu", "masked", "sorted", "reversed")
_OF_IMAGES = ("pad", "unfold", "pixel_shuffle", "pixel_unshuffle", "upsample_nearest", "max_pool2d")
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
    args: list[Any]  # As the family's module has them: for a search, the number of boundaries.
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
        Drawer(random.Random(f"{seed}/{family}/{number}"), device).draw(family)
        for number, family in itertools.islice(
            ((number, family) for number in itertools.count() for family in families), count
        )
    ]


@dataclasses.dataclass
class Drawer:
    source: random.Random
    device: str

    def draw(self, family: str) -> Case:
        pick = self.source.choice
        operator = pick([each for each in _operators.OPERATORS if each.family == family])
        is_streamed = family in ("extrema", "triangle")
        room = (_MAX_STREAMED_ELEMENTS if is_streamed else MAX_ELEMENTS)[self.device]
        ranks = {"randperm": [1], "multinomial": [1, 2, 2]}.get(operator.name, [1, 2, 2, 2, 3, 4])
        ranks = [4] if operator.name in _OF_IMAGES else ranks
        shape = self._shape(max(pick(ranks), 2 if family == "triangle" else 1), room)
        data = pick(_DATA)
        case = Case(
            operator=operator.name,
            family=family,
            shape=shape,
            dim=pick([len(shape) - 1, self.source.randrange(len(shape))]),
            dtype=pick([dtype for dtype in _DTYPES if dtype in operator.dtypes] or operator.dtypes),
            data=f"below:{self.up_to(1 << 24)}" if data == "below" else data,
            layout=pick(_LAYOUTS),
            args=[],
            kwargs={},
            seed=self.source.getrandbits(32),
        )
        importlib.import_module(f"gemcut._bench.families.{family}").complete(case, self)
        return case

    def up_to(self, most: int) -> int:
        return min(most, int(math.exp(self.source.uniform(0, math.log(most + 1)))))

    def flip(self, chance: float = 0.5) -> bool:
        return self.source.random() < chance

    def _shape(self, rank: int, room: int) -> list[int]:
        """A log-uniform number of elements, cut into sizes that are often awkward."""
        # The larger of two, or most cases would measure only the cost of a call.
        size = math.log(max(self.up_to(room), self.up_to(room)))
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

    def with_dim(self, case: Case, may_be_whole: bool) -> None:
        if may_be_whole and self.flip(0.3):
            case.dim = None
        else:
            case.kwargs["dim"] = case.dim
