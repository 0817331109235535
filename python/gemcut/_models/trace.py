"""Runs a layer's own code on a few random tokens in float64, and records what it does.

The layer is copied without its weights, so tracing is quick and changes nothing. A product with a
matrix isn't computed: its input is recorded, and its output is made up. Only smooth operators are
allowed, so a formula that agrees on random numbers agrees on all: no clamp can hide.
"""

import contextvars
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gemcut._arrays import native
from gemcut._fused.parts import Weights
from gemcut._int8.weight import Int8Weight
from gemcut._models import guards
from gemcut._models.arguments import Arguments
from gemcut._models.copies import copy_of
from gemcut._models.declined import unrecognised

# Tiny inputs reveal a norm's epsilon, and large ones tell activations apart.
_TOKEN_SCALES = ((1.0, 1e-3, 3.0), (0.3, 2.0, 0.03))
BATCH, TOKENS = len(_TOKEN_SCALES), len(_TOKEN_SCALES[0])
_EARLIER_TOKENS = 2

_MOVES = (
    "alias cat chunk clone contiguous detach expand expand_as flatten narrow permute "
    "repeat_interleave reshape select slice split split_with_sizes squeeze stack t transpose "
    "unbind unflatten unsqueeze view view_as"
)
_ARITHMETIC = "add div erf gelu mul neg pow reciprocal rsqrt rsub sigmoid silu sqrt square sub tanh"
_NORMS = frozenset(["layer_norm", "mean", "rms_norm", "var"])
_ATTENTION = frozenset(["matmul", "scaled_dot_product_attention"])
_ALLOWED = frozenset(f"{_MOVES} {_ARITHMETIC} softmax sum topk".split()) | _NORMS | _ATTENTION
_EXPERT_FLAGS = "training", "_is_hf_initialized", "has_gate", "has_bias", "is_transposed"
_EXPERT_WEIGHTS = "gate_up_proj", "gate_up_proj_bias", "down_proj", "down_proj_bias"
_EXPERT_TRAITS = frozenset([*_EXPERT_FLAGS, "is_concatenated", *_EXPERT_WEIGHTS])


class Product(NamedTuple):
    weights: Weights
    input: Tensor
    output: Tensor


class NormCall(NamedTuple):
    """A call of a module that takes a mean, and so may be a norm."""

    input: Tensor
    output: Tensor
    vectors: list["Traced"]
    numbers: list[float]


class ExpertsCall(NamedTuple):
    up: Product  # Its output holds the gates too.
    down: Product
    choices: Tensor
    shares: Tensor


class CacheCall(NamedTuple):
    layer: int
    keys: Tensor  # These two begin with the earlier tokens'.
    values: Tensor


class Traced(Tensor):
    """Shows the dtype that the real tensor would have. A matrix has no values."""

    held: Tensor | None
    parameter: Tensor | None

    @staticmethod
    def __new__(cls, held: Tensor | None, dtype: torch.dtype, parameter: Any = None) -> "Traced":
        like = parameter if held is None else held
        traced = Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), dtype=dtype, device=torch.device("cpu")
        )
        traced.held, traced.parameter = held, parameter
        return traced

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _current.get().run_operator(func, args, kwargs or {})


def _values_of(tensor: object) -> Tensor:
    if not isinstance(tensor, Traced) or tensor.held is None:
        raise unrecognised("it computes with a tensor that is no part of a plain layer")
    return tensor.held


@dataclasses.dataclass
class Trace:
    dtype: torch.dtype
    device: torch.device
    ran: dict[Any, dict[str, Any]] = dataclasses.field(default_factory=dict)
    products: list[Product] = dataclasses.field(default_factory=list)
    norms: list[NormCall] = dataclasses.field(default_factory=list)
    experts: list[ExpertsCall] = dataclasses.field(default_factory=list)
    cache_calls: list[CacheCall] = dataclasses.field(default_factory=list)
    # The floats that operators outside the norms were given.
    numbers: list[float] = dataclasses.field(default_factory=list)
    head_size: int = 0
    tables: tuple[Tensor, Tensor] | None = None
    mask: Tensor | None = None
    input: Tensor = dataclasses.field(init=False)
    output: Tensor = dataclasses.field(init=False)
    # How many Nones follow the output in a tuple, or None if it stands alone.
    padding: int | None = None

    def __post_init__(self) -> None:
        self._generator = torch.Generator().manual_seed(0)
        self._scales = torch.tensor(_TOKEN_SCALES, dtype=torch.float64).view(-1, 1)
        self._operators: list[str] = []
        self._earlier = 0

    @torch.inference_mode()
    def run(self, layer: nn.Module, given: Arguments, args: Any, kwargs: Any) -> None:
        copy = copy_of(layer, self._traced, self._intercept)
        before = guards.snapshot_of(copy)
        self.input = self._tokens(BATCH, TOKENS, given.stream.shape[-1])
        stream = Traced(self.input.clone(), self.dtype)
        stand_ins = {id(given.stream): stream, **dict(self._stand_ins(given))}

        def stand_in(value: Any) -> object:
            is_other_tensor = isinstance(value, Tensor) and id(value) not in stand_ins
            return (
                Traced(None, value.dtype, value)
                if is_other_tensor
                else stand_ins.get(id(value), value)
            )

        self._root = sys._getframe()
        token = _current.set(self)
        try:
            result = copy.forward(
                *map(stand_in, args), **{k: stand_in(v) for k, v in kwargs.items()}
            )
        finally:
            _current.reset(token)
            del self._root
        if type(result) is tuple and result and all(each is None for each in result[1:]):
            result, self.padding = result[0], len(result) - 1
        if not isinstance(result, Traced) or result.dtype != self.dtype:
            raise unrecognised("it returns more than its hidden states")
        if not native._matches(copy, before) or not _values_of(stream).equal(self.input):
            raise unrecognised("it changes itself or its input")
        self.output = _values_of(result)

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, dtype=torch.float64).mul_(4).sub_(2)

    def _tokens(self, *shape: int) -> Tensor:
        return self._random(BATCH * TOKENS, shape[-1]).mul_(self._scales).view(shape)

    def _stand_ins(self, given: Arguments) -> Iterator[tuple[int, object]]:
        if given.tables is not None:
            cosines, sines = (self._random(BATCH, TOKENS, each.shape[2]) for each in given.tables)
            self.tables = cosines, sines
            pairs = zip(self.tables, given.tables, strict=True)
            yield id(given.tables), tuple(Traced(own.clone(), real.dtype) for own, real in pairs)
        if given.mask is not None:
            # With no mask, stock's causal attention is right only for an empty cache.
            self._earlier = _EARLIER_TOKENS if given.cache is not None else 0
            self.mask = self._random(BATCH, 1, TOKENS, self._earlier + TOKENS)
            if given.mask.dtype == torch.bool:
                self.mask = self.mask > self.mask.amin(-1, keepdim=True)
            yield id(given.mask), Traced(self.mask.clone(), given.mask.dtype)
        if given.cache is not None:
            yield id(given.cache), _Cache(self)

    def _traced(self, tensor: Tensor) -> Traced:
        if type(tensor) not in (Tensor, nn.Parameter, Int8Weight) or tensor.device != self.device:
            raise unrecognised(f"it has a {type(tensor).__name__} on {tensor.device}")
        values = self._random(len(tensor)) if tensor.dim() == 1 else None
        return Traced(values, tensor.dtype, tensor)

    def _intercept(self, copy: nn.Module) -> None:
        if hasattr(copy, "has_gate") and hasattr(copy, "_apply_gate"):
            vars(copy)["forward"] = lambda *given: self._run_experts(copy, *given)
        elif not copy._modules:
            vars(copy)["forward"] = lambda *given, **named: self._run_leaf(copy, given, named)

    def _run_leaf(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        operators, numbers = len(self._operators), len(self.numbers)
        has_input = args and isinstance(args[0], Traced) and args[0].held is not None
        given = args[0].held.clone() if has_input else None
        result = type(module).forward(module, *args, **kwargs)
        if given is not None and not _NORMS.isdisjoint(self._operators[operators:]):
            vectors: list[Any] = [each for each in module._parameters.values() if each is not None]
            call = NormCall(given, _values_of(result).clone(), vectors, self.numbers[numbers:])
            self.norms.append(call)
            del self.numbers[numbers:]
        return result

    def _run_experts(self, module: Any, x: Traced, choices: Traced, shares: Traced) -> Traced:
        """Their code depends on the data, but transformers has them declare what they compute."""
        forward = type(module).forward
        kernel = module.config._experts_implementation
        registry = sys.modules["transformers.integrations.moe"].ALL_EXPERTS_FUNCTIONS
        kernels = [registry.get(each, forward) for each in guards.EXPERT_KERNELS]
        are_known = all(map(guards.is_from_transformers, [forward, forward.__wrapped__, *kernels]))
        if not are_known or (kernel is not None and kernel not in guards.EXPERT_KERNELS):
            raise unrecognised("its experts have a kernel of their own")
        # A later version of transformers may declare options that we don't know.
        declared = {name for name, each in vars(module).items() if each is True}
        if not module.has_gate or {*declared, *module._parameters} - _EXPERT_TRAITS:
            raise unrecognised("its experts are of another kind")

        def product(name: str, given: Traced) -> Product:
            bias = getattr(module, f"{name}_bias") if module.has_bias else None
            return self._product(given, getattr(module, name), bias, module.is_transposed)

        up = product("gate_up_proj", x)
        down = product("down_proj", module._apply_gate(Traced(up.output.clone(), x.dtype)))
        self.experts.append(ExpertsCall(up, down, _values_of(choices), _values_of(shares).clone()))
        return Traced(down.output.clone(), x.dtype)

    def _product(self, x: Any, matrix: Any, bias: Any, is_transposed: bool) -> Product:
        for each in (matrix,) if bias is None else (matrix, bias):
            parameter = getattr(each, "parameter", None)
            if parameter is None or each.dtype != x.dtype or parameter.dtype != self.dtype:
                raise unrecognised("it multiplies by something other than weights of its dtype")
        weights = Weights.of(
            matrix.parameter, None if bias is None else bias.parameter, is_transposed
        )
        return Product(weights, _values_of(x).clone(), self._tokens(*x.shape[:-1], weights.outputs))

    def run_operator(self, func: Any, args: Any, kwargs: Any) -> Any:
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame is not self._root:
            self.ran[frame.f_code] = frame.f_globals
            frame = frame.f_back
        name = func.overloadpacket.__name__.removesuffix("_")
        self._operators.append(name)
        if name in ("linear", "addmm") and not kwargs:
            operands: list[Any] = [*args, None] if name == "linear" else [*args[1:], args[0]]
            x, matrix, bias = operands[:3]
            self.products.append(self._product(x, matrix, bias, name == "addmm"))
            return Traced(self.products[-1].output.clone(), x.dtype)
        if name == "dropout" and not (args[1] and args[2]):
            return args[0]
        leaves: list[Any] = []
        _mapped(leaves.append, [args, list(kwargs.values())])
        named_dtypes = [each for each in leaves if isinstance(each, torch.dtype)]
        if name in ("to", "_to_copy", "type_as"):
            return self._cast(
                args[0],
                (named_dtypes or [each.dtype for each in leaves if isinstance(each, Tensor)])[-1],
            )
        _require_smooth(name, args)
        if name in _ATTENTION:
            self.head_size = self.head_size or args[0].shape[-1]
        defaults = [each.default_value for each in func._schema.arguments] if name in _NORMS else []
        self.numbers += [each for each in (*leaves, *defaults) if type(each) is float]
        named = {key: _in_float64(each) for key, each in kwargs.items()}
        result = func(*_mapped(_in_float64, args), **named)
        if func._schema.is_mutable:
            return args[0]
        dtypes = [each.dtype for each in leaves if isinstance(each, Tensor)]
        deciding = named_dtypes[:1] or (dtypes[:1] if name in _NORMS else dtypes)
        dtype = functools.reduce(torch.promote_types, deciding)
        return _mapped(
            lambda each: Traced(each, dtype if each.is_floating_point() else each.dtype),
            result,
        )

    def _cast(self, tensor: Traced, dtype: torch.dtype) -> Traced:
        if dtype == tensor.dtype:
            return tensor
        if not tensor.is_floating_point() or dtype not in (
            self.dtype,
            torch.float32,
            torch.float64,
        ):
            raise unrecognised(f"it converts to {dtype}")
        return Traced(None if tensor.held is None else tensor.held.clone(), dtype, tensor.parameter)

    def append(self, keys: Traced, values: Traced, index: int) -> tuple[Traced, Traced]:
        if (keys.dtype, values.dtype, type(index)) != (self.dtype, self.dtype, int):
            raise unrecognised("it caches something else")
        all_keys, all_values = (
            torch.cat([self._random(*new.shape[:2], self._earlier, new.shape[3]), new], 2)
            for new in map(_values_of, (keys, values))
        )
        self.cache_calls.append(CacheCall(index, all_keys, all_values))
        return Traced(all_keys.clone(), self.dtype), Traced(all_values.clone(), self.dtype)


class _Cache:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def update(self, keys: Traced, values: Traced, layer_idx: int, *_: Any, **__: Any) -> Any:
        return self._trace.append(keys, values, layer_idx)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Maps nested lists and tuples. PyTorch's `tree_map` would take a third of a trace's time."""
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, each) for each in value])
    return function(value)


def _in_float64(value: object) -> object:
    if isinstance(value, Tensor):
        return _values_of(value)
    return torch.float64 if isinstance(value, torch.dtype) else value


def _require_smooth(name: str, args: Any) -> None:
    is_random = name == "scaled_dot_product_attention" and len(args) > 4 and args[4]
    if name not in _ALLOWED or is_random:
        raise unrecognised(f"it uses {'dropout' if is_random else name}")
    if name == "slice" and len(args) > 2 and (args[2] or 0) <= -args[0].shape[args[1]]:
        raise unrecognised("it keeps a window of its tokens")  # Our few would all be inside it.


_current: contextvars.ContextVar[Trace] = contextvars.ContextVar("trace")
