"""Puts our call in front of transformers' layers, and takes it away again.

All its encoder and decoder layers have one base class, so that class's `__call__` is all that is
changed. Nothing is put on a model, so copying and pickling one never meet gemcut.
"""

import collections
import sys
import warnings
from collections.abc import Callable
from typing import Any

from gemcut._int8 import quantize
from gemcut._models import imports

OPERATOR = "transformer_layer"
_MODULE = "transformers.modeling_layers"

counts: collections.Counter[str] = collections.Counter()
_is_on = False
_undo: list[Callable[[], None]] = []
_warned: set[str] = set()


def switch(on: bool) -> None:
    global _is_on
    _is_on = on
    if on:
        imports.after(_MODULE, _install)
        quantize.allow_loading()
    while not on and _undo:
        _undo.pop()()


def warn_once(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        warnings.warn(f"gemcut: {text}", stacklevel=2)


def warn_of_version() -> None:
    version = getattr(sys.modules["transformers"], "__version__", "")
    warn_once(f"transformers {version} differs from those that we know, so its layers aren't fused")


def _install() -> None:
    if not _is_on or _undo:
        return
    base: Any = getattr(sys.modules[_MODULE], "GradientCheckpointingLayer", None)
    if base is None:
        return warn_of_version()
    from gemcut._models import layers

    own_call = vars(base).get("__call__")
    base.__call__ = layers.in_front_of(own_call)

    def restore() -> None:
        if own_call is None:
            del base.__call__
        else:
            base.__call__ = own_call

    _undo.append(restore)
