"""A race's call as data, so that a reference and other libraries can answer the same question."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from gemcut._bench.races import Race


def compile_call(race: Race, library: object = torch) -> Callable[[torch.Tensor], Any]:
    # The text comes from the package's own table.
    call: Callable[[torch.Tensor], Any] = eval(f"lambda x: {race.call}", {"torch": library})
    return call


@dataclasses.dataclass
class SortCall:
    input: torch.Tensor
    dim: int = -1
    descending: bool = False
    stable: bool = False

    @staticmethod
    def of(race: Race, x: torch.Tensor) -> "SortCall":
        recorder = type("Recorder", (), {race.operator: SortCall})
        call: SortCall = compile_call(race, recorder)(x)
        return call

    def reference(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Stock's stable result; gemcut must be off."""
        values, indices = torch.sort(self.input, stable=True, dim=self.dim, descending=self.descending)
        return values, indices


def tensors_in(result: Any) -> tuple[torch.Tensor, ...]:
    return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def has_same_bits(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.reshape(-1).view(torch.uint8)

    is_alike = actual.dtype == expected.dtype and actual.shape == expected.shape
    return is_alike and torch.equal(as_bytes(actual), as_bytes(expected))
