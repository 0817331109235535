"""Puts our call in front of transformers' layers, and takes it away again.

All its encoder and decoder layers have one base class, so that class's `__call__` is changed.
loop.py changes the loop of `generate`. Nothing is put on a model, so copying and pickling one
never meet gemcut.
"""

import collections
import sys
import warnings
from typing import Any

from gemcut._int8 import quantize
from gemcut._models import imports

OPERATOR = "transformer_layer"
_MODULE, LOOP_MODULE = "transformers.modeling_layers", "transformers.generation.utils"

counts: collections.Counter[str] = collections.Counter()
_is_on = False
# The original attributes that we have replaced, keyed by owner and name.
_replaced: dict[tuple[Any, str], Any] = {}
_warned: set[str] = set()


def switch(on: bool) -> None:
    global _is_on
    _is_on = on
    if on:
        imports.after(_MODULE, _install)
        imports.after(LOOP_MODULE, _install_in_loop)
        quantize.allow_loading()
    elif _replaced:
        _restore()


def warn_once(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        warnings.warn(f"gemcut: {text}", stacklevel=2)


def warn_of_version() -> None:
    version = getattr(sys.modules["transformers"], "__version__", "")
    warn_once(f"transformers {version} differs from those that we know, so its layers aren't fused")


def _install() -> None:
    base: Any = getattr(sys.modules[_MODULE], "GradientCheckpointingLayer", None)
    if not _is_on or (base, "__call__") in _replaced:
        return
    if base is None:
        return warn_of_version()
    from gemcut._models import layers

    _replace(base, "__call__", layers.in_front_of(vars(base).get("__call__")))


def _install_in_loop() -> None:
    if _is_on and not any(name == "_sample" for _, name in _replaced):
        from gemcut._models import loop

        if ours := loop.replacement():
            _replace(sys.modules[LOOP_MODULE].GenerationMixin, "_sample", ours)


def _replace(owner: Any, name: str, ours: Any) -> None:
    _replaced[owner, name] = vars(owner).get(name)
    setattr(owner, name, ours)


def _restore() -> None:
    from gemcut._models import plans

    while _replaced:
        (owner, name), own = _replaced.popitem()
        delattr(owner, name) if own is None else setattr(owner, name, own)
    plans.drop_runners()
