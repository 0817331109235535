"""Compound arguments of the native module, which reads their fields in this order.

include/gemcut/fused.h and include/gemcut/detail/layer.h explain the fields.
"""

from typing import NamedTuple

from torch import Tensor

from gemcut._int8.weight import Int8Weight

ACTIVATIONS = {"silu": 1, "gelu": 2, "gelu_tanh": 3}
SCORINGS = {"softmax": 0, "sigmoid": 1}
HALVES, NEIGHBOURS = 0, 1


class Norm(NamedTuple):
    centers: bool
    epsilon: float
    weight: Tensor | None
    bias: Tensor | None
    weight_offset: float = 0.0


class Weights(NamedTuple):
    """The outputs from `begin` to `end` of a matrix, or of each expert's."""

    matrix: Tensor
    bias: Tensor | None
    outputs: int
    inputs: int
    begin: int
    end: int
    is_transposed: bool

    @classmethod
    def of(
        cls, matrix: Tensor, bias: Tensor | None = None, is_transposed: bool = False
    ) -> "Weights":
        outputs, inputs = matrix.shape[-2:][:: -1 if is_transposed else 1]
        stored = matrix.packed if isinstance(matrix, Int8Weight) else matrix
        return cls(stored, bias, outputs, inputs, 0, outputs, is_transposed)

    def part(self, begin: int, end: int) -> "Weights":
        return self._replace(begin=begin, end=end)

    def halves(self) -> tuple["Weights", "Weights"]:
        return self.part(0, self.outputs // 2), self.part(self.outputs // 2, self.outputs)


class Routing(NamedTuple):
    scoring: int
    bias: Tensor | None = None
    groups: int = 1
    kept_groups: int = 1
    group_leaders: int = 1
    normalizes: bool = False
    scale: float = 1.0


class Junction(NamedTuple):
    before: Norm | None
    after: Norm | None
    around: Norm | None
    scale: float


class HeadNorm(NamedTuple):
    norm: Norm
    is_per_head: bool


class AttentionBlock(NamedTuple):
    junction: Junction
    queries: Weights
    keys: Weights
    values: Weights
    output: Weights
    head_size: int
    query_norm: HeadNorm | None
    key_norm: HeadNorm | None
    pairs: int | None
    scale: float
    cap: float
    is_causal: bool


class Router(NamedTuple):
    weights: Weights
    choices: int
    routing: Routing


class FeedForwardBlock(NamedTuple):
    junction: Junction
    gate: Weights
    up: Weights | None
    down: Weights
    activation: int
    router: Router | None
    is_parallel: bool
