"""A fused layer runs none of its Python, so the program's own code in it may only compute.

It may have no side effect, and read no state that could change without our noticing.
"""

import dis
import inspect
import math
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import nn

from gemcut._models.declined import unrecognised
from gemcut._models.guards import package_of

# transformers wraps some of its functions with `kernels`, if that is installed.
TRUSTED_PACKAGES = "transformers", "kernels", "torch", "math", "gemcut"
_STORES = frozenset(["STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR", "IMPORT_NAME"])
_PURE_BUILTINS = frozenset(["super", "len", "int", "float", "isinstance", "tuple"])
_LIBRARIES = torch, torch.Tensor, nn, nn.functional, math
_CONSTANTS = type(None), bool, int, float, str, torch.dtype, torch.Size


def require_pure(layer: nn.Module, ran: dict[CodeType, dict[str, Any]]) -> None:
    """`ran` has the functions that were on the stack of any operator, with their globals."""
    for code, names in ran.items():
        if package_of(names) in TRUSTED_PACKAGES:
            continue
        if (
            set(code.co_freevars) - {"__class__"}
            or any(each.opname in _STORES for each in dis.get_instructions(code))
            or not all(_is_harmless_name(name, names, layer, ran) for name in code.co_names)
        ):
            raise unrecognised(f"the program's function {code.co_name} may have side effects")


def _is_harmless_name(name: str, names: dict[str, Any], layer: nn.Module, ran: Any) -> bool:
    owners = [each for each in layer.modules() if name in dir(each)]
    configs = [each.config for each in layer.modules() if hasattr(each, "config")]
    meanings = [inspect.getattr_static(each, name, None) for each in owners]
    meanings += [vars(each)[name] for each in configs if name in vars(each)]
    meanings += [names[name]] if name in names else []
    if meanings:
        return all(_is_harmless(each, ran) for each in meanings)
    return name in _PURE_BUILTINS or any(name in dir(each) for each in _LIBRARIES)


def _is_harmless(value: object, ran: Any) -> bool:
    if isinstance(value, FunctionType):
        return value.__code__ in ran or package_of(value.__globals__) in TRUSTED_PACKAGES
    if isinstance(value, ModuleType):
        return package_of(vars(value)) in TRUSTED_PACKAGES
    if isinstance(value, tuple):
        return all(_is_harmless(each, ran) for each in value)
    return isinstance(value, _CONSTANTS) or hasattr(type(value), "model_type")
