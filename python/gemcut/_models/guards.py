"""Notices that a layer has changed since it was recognised: its modules, settings or code.

Weights' values and memory are read afresh in every call, so those may change freely.
"""

import functools
import inspect
import sys
import weakref
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from gemcut._arrays import native
from gemcut._int8.weight import Int8Weight
from gemcut._models.declined import Declined

# A function that ran, and its globals.
Ran = tuple[CodeType, dict[str, Any]]

# transformers' own kernels, which all compute the same. On a GPU, `generate` switches between them.
EXPERT_KERNELS = frozenset(["auto", "eager", "grouped_mm", "batched_mm"])

_HOOKS = "_forward_hooks", "_forward_pre_hooks"
_CONTAINERS = "_parameters", "_buffers", "_modules", *_HOOKS
_REGISTRIES = (
    ("transformers.modeling_utils", "ALL_ATTENTION_FUNCTIONS"),
    ("transformers.integrations.moe", "ALL_EXPERTS_FUNCTIONS"),
)


class Snapshot(tuple[Any, ...]):
    """An object's type, and then its attributes' values, or a dict's.

    A value is the very object, a snapshot, a frozenset of strings for any of those, or `...` for
    anything. It holds no module and no hook of the program's, so it doesn't keep the model alive.
    """


def snapshot_of(owner: object, is_layer: bool = False) -> Snapshot:
    def entry(name: str, value: object) -> object:
        if isinstance(owner, nn.Module) and "hooks" in name:
            # We call the layer's own forward hooks, and only a gradient would call the others.
            return (
                ...
                if name not in _HOOKS or (is_layer and name == _HOOKS[0])
                else snapshot_of(value)
            )
        if name == "_experts_implementation_internal" and value in EXPERT_KERNELS:
            return EXPERT_KERNELS
        is_config = hasattr(type(value), "model_type")
        is_container = name in _CONTAINERS and isinstance(value, dict)
        is_member = isinstance(value, nn.Module | Int8Weight) and isinstance(owner, dict)
        return snapshot_of(value) if is_config or is_container or is_member else value

    kind: Any = type(owner)
    entries = owner if isinstance(owner, dict) else vars(owner)
    if not entries:
        return _empty(kind)
    return Snapshot([kind, *(entry(*each) for each in entries.items())])


@functools.cache
def _empty(kind: Any) -> Snapshot:
    """Most such containers are empty, and one shared copy stays in the processor's cache."""
    return Snapshot([kind])


class Code:
    """The functions that a layer's code names, and transformers' tables of kernels."""

    def __init__(self, facts: tuple[Any, ...], registries: dict[str, Any]) -> None:
        self._facts = facts  # Owners, names and values in turn.
        self._registries = registries
        self._registered = Snapshot([dict, *map(snapshot_of, registries.values())])

    def holds(self) -> bool:
        return native._still_hold(self._facts) and native._matches(
            self._registries, self._registered
        )


# A model's layers share one guard of their code, so that a chain of layers checks it only once.
_codes: "weakref.WeakValueDictionary[tuple[int, ...], Code]" = weakref.WeakValueDictionary()


def _code_of(layer: nn.Module, ran: Iterable[Ran], classes: Iterable[type]) -> Code:
    kinds = [*dict.fromkeys(type(each) for each in layer.modules())]
    attributes: list[tuple[Any, str]] = [(each, "forward") for each in kinds]
    attributes += [(each, "update") for each in classes]
    for code, names in ran:
        if package_of(names) not in ("torch", "gemcut") or code.co_name == "forward":
            spaces = sys.modules.get(names.get("__name__", ""), torch), F, torch, *kinds
            attributes += [
                (each, name) for each in spaces for name in code.co_names if name in vars(each)
            ]
    facts = tuple(
        each for pair in dict.fromkeys(attributes) for each in (*pair, getattr(*pair, ...))
    )
    key = tuple(map(id, facts))
    found = _codes.get(key)
    if found is None or not found.holds():
        registries = {
            name + part: getattr(getattr(sys.modules.get(module), name, None), part, {})
            for module, name in _REGISTRIES
            for part in ("_global_mapping", "_local_mapping")
        }
        found = _codes[key] = Code(facts, registries)
    return found


class Guard(NamedTuple):
    layer: Snapshot
    code: Code

    @classmethod
    def of(cls, layer: nn.Module, ran: Iterable[Ran], classes: Iterable[type]) -> "Guard":
        """`classes` are those whose `update` we stand in for."""
        return cls(snapshot_of(layer, is_layer=True), _code_of(layer, ran, classes))

    def holds_for(self, layer: nn.Module, checked: Code | None = None) -> bool:
        return native._matches(layer, self.layer) and (self.code is checked or self.code.holds())


def package_of(names: dict[str, Any]) -> str:
    return str(names.get("__name__")).partition(".")[0]


def is_in_transformers(names: dict[str, Any]) -> bool:
    return package_of(names) == "transformers"


def is_from_transformers(function: object) -> bool:
    """A wrapper may have copied the function's `__module__`, but not its globals."""
    return isinstance(function, FunctionType) and is_in_transformers(function.__globals__)


def collectors_in(layer: nn.Module) -> list[tuple[Any, str]]:
    """Declines a layer with hooks inside it, unless they are transformers' own.

    Those stay for good, and act only while their collector has their key. Returns those pairs.
    """
    found = []
    for name, module in layer.named_modules():
        where = f"its {name}" if name else "it"
        if "forward" in vars(module) or module._compiled_call_impl is not None:
            raise Declined("hooks", f"{where} has a forward of its own")
        if module._forward_pre_hooks:
            raise Declined("hooks", f"{where} has a hook")
        for hook in module._forward_hooks.values() if name else ():
            closure = inspect.getclosurevars(hook) if is_from_transformers(hook) else None
            names = {**closure.globals, **closure.nonlocals} if closure else {}
            if not {"_active_collector", "key"} <= names.keys():
                raise Declined("hooks", f"{where} has a hook")
            found.append((names["_active_collector"], names["key"]))
    return found
