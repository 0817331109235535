"""Puts int8 weights into a model, and has its state dict hold their bytes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gemcut._int8 import packing
from gemcut._int8.weight import Int8Weight

Place = tuple[nn.Module, str]
_FLOATS = torch.float16, torch.bfloat16, torch.float32


def _matrices_in(module: nn.Module) -> tuple[str, ...]:
    if isinstance(module, nn.Linear):
        return ("weight",)
    # The experts of transformers say how they are laid out.
    if getattr(module, "has_gate", False) and getattr(module, "is_transposed", None) is False:
        return "gate_up_proj", "down_proj"
    return ()


def places_in(model: nn.Module) -> list[list[Place]]:
    """For each weight that can be quantised, all the places where it stands."""
    places: dict[int, list[Place]] = {}
    chosen = {}
    for module in model.modules():
        for name, weight in module._parameters.items():
            places.setdefault(id(weight), []).append((module, name))
            is_plain = type(weight) is nn.Parameter and weight.dtype in _FLOATS and weight.numel()
            if is_plain and name in _matrices_in(module):
                chosen[id(weight)] = places[id(weight)]
    return list(chosen.values())


def weight_at(places: list[Place]) -> Tensor:
    weight: Tensor = getattr(*places[0])
    return weight


def replace(places: list[Place], convert: Callable[[Tensor], Tensor]) -> None:
    # Tensors made in inference mode couldn't be used outside it.
    with torch.inference_mode(False), torch.no_grad():
        weight = nn.Parameter(convert(weight_at(places)), requires_grad=False)
    for module, name in places:
        module._parameters[name] = weight
        if isinstance(weight, Int8Weight) and _store not in module._state_dict_hooks.values():
            module.register_state_dict_post_hook(_store)  # type: ignore[no-untyped-call]
            module.register_load_state_dict_pre_hook(_restore)  # type: ignore[no-untyped-call]


# Pickled models name these two functions, and the class of their weights.
def _store(module: nn.Module, state: dict[str, Any], prefix: str, _: object) -> None:
    for name, weight in module._parameters.items():
        # With `keep_vars`, the caller wants the parameter itself.
        if isinstance(weight, Int8Weight) and state[prefix + name] is not weight:
            state[prefix + name] = weight.packed


def _restore(module: nn.Module, state: dict[str, Any], prefix: str, *_: object) -> None:
    for name, weight in module._parameters.items():
        stored = state.get(prefix + name)
        if isinstance(weight, Int8Weight) and stored is not None and stored.dtype == torch.int8:
            state[prefix + name] = from_bytes(stored, weight.shape[-1], weight.dtype)


def from_bytes(packed: Tensor, inputs: int, dtype: torch.dtype) -> Int8Weight:
    packing.check(packed, inputs)
    return Int8Weight(packed.detach().contiguous(), inputs, dtype)
