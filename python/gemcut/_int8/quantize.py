"""`gemcut.quantize`. Importing this doesn't import PyTorch."""

import importlib
from typing import TYPE_CHECKING, Literal, TypeVar

from gemcut._models import imports

if TYPE_CHECKING:
    from torch import nn

_Model = TypeVar("_Model", bound="nn.Module")


def quantize(model: _Model, format: Literal["int8"]) -> _Model:
    """Replace the weights of a model's linear layers and experts with 8-bit ones, and return it.

    That halves their memory, changes the model's results a little, and can't be undone. Tied
    weights stay tied. The new weights take no gradient.
    """
    import torch

    from gemcut._int8 import modules, packing
    from gemcut._int8.weight import Int8Weight
    from gemcut._models import plans

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"quantize takes a torch.nn.Module, not {type(model).__name__}")
    if format != "int8":
        raise ValueError(f"quantize has the format 'int8', and not {format!r}")
    all_places = modules.places_in(model)
    for weight in map(modules.weight_at, all_places):
        if weight.is_meta or not all(each.isfinite() for each in weight.detach().aminmax()):
            raise ValueError("quantize needs weights that are loaded, and finite")
    plans.forget_all()  # It holds the old weights.
    for places in all_places:
        modules.replace(places, lambda old: Int8Weight(packing.pack(old), old.shape[-1], old.dtype))
    for module in model.modules() if all_places else ():
        if hasattr(module, "save_pretrained") and hasattr(module, "_tied_weights_keys"):
            stored = {"quant_method": "gemcut", "format": format, "version": packing.VERSION}
            vars(module.config)["quantization_config"] = stored
    allow_loading()
    return model


def allow_loading() -> None:
    """Has `from_pretrained` know our format, if the program ever imports it."""
    imports.after("transformers.quantizers", _register)


def _register() -> None:
    importlib.import_module("gemcut._int8.pretrained")
