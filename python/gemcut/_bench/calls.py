"""A race's call, as a function to time and as data to reason about."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch

import gemcut
from gemcut._bench import families
from gemcut._bench.races import Race


def compile_call(race: Race, device: str, names: Iterable[str] = "x") -> Callable[..., Any]:
    """A function of the inputs of these names."""
    return _evaluate(
        race.call, device, names, torch=torch, F=torch.nn.functional, bf16=torch.bfloat16
    )


def _evaluate(
    text: str, device: str, parameters: Iterable[str], **names: object
) -> Callable[..., Any]:
    """The text comes from the package's own table."""
    names["q"] = torch.tensor([0.05, 0.25, 0.5, 0.75, 0.95], device=device)
    if "edges" in text:
        names["edges"] = _edges(device)
    call: Callable[..., Any] = eval(f"lambda {', '.join(parameters)}: {text}", names)
    return call


@functools.cache
def _edges(device: str) -> torch.Tensor:
    return torch.randn(1 << 20, generator=torch.Generator().manual_seed(0)).sort().values.to(device)


@dataclasses.dataclass
class Call:
    operator: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @staticmethod
    def of(race: Race, x: torch.Tensor) -> "Call":
        name, _, arguments = race.call.partition("(")
        text = f"record(x, {arguments}" if name.startswith("x.") else f"record({arguments}"
        call: Call = _evaluate(
            text,
            x.device.type,
            "x",
            record=lambda *args, **kwargs: Call(race.operator, args, kwargs),
        )(x)
        return call

    def bound(self) -> Callable[[], Any]:
        name = self.operator
        spelled = getattr(families.of(name), "FUNCTIONS", {})
        function = spelled.get(name) or getattr(torch.Tensor if name.endswith("_") else torch, name)
        return functools.partial(function, *self.args, **self.kwargs)

    def reference(self) -> Any:
        """Stock's result, with ties in our order. Gemcut must be off."""
        return (
            self._ask("reference")
            if hasattr(families.of(self.operator), "reference")
            else self.bound()()
        )

    def with_arrays(self, library: Any) -> families.ArrayCall | None:
        call: families.ArrayCall | None = self._ask("with_arrays", library)
        return call

    def necessary_bytes(self, x: torch.Tensor, result: Any) -> int:
        if hasattr(families.of(self.operator), "necessary_bytes"):
            return int(self._ask("necessary_bytes"))
        return x.nbytes + sum(tensor.nbytes for tensor in tensors_in(result))

    def _ask(self, function: str, *leading: Any) -> Any:
        answer = getattr(families.of(self.operator), function)
        return answer(*leading, self.operator, *self.args, **self.kwargs)


def tensors_in(result: Any) -> tuple[torch.Tensor, ...]:
    return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def passes_check_mode(call: Callable[[], Any], fast: bool = False, only: str | None = None) -> bool:
    """For the fast tier, and for scatters, whose order stock may leave open."""
    with (
        gemcut.enabled(check=True, fast=fast, only=only),
        warnings.catch_warnings(record=True) as warned,
    ):
        warnings.simplefilter("always")
        call()
    return not any("differs from stock" in str(each.message) for each in warned)


def have_same_bits(actual: Any, expected: Any) -> bool:
    mine, stocks = tensors_in(actual), tensors_in(expected)
    return len(mine) == len(stocks) and all(map(_has_same_bits, mine, stocks))


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous().view(-1).view(torch.uint8)


def _has_same_bits(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    is_alike = actual.dtype == expected.dtype and actual.shape == expected.shape
    return is_alike and torch.equal(as_bytes(actual), as_bytes(expected))
