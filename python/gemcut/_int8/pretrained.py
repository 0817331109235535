"""Importing this lets transformers' `from_pretrained` load a quantised model."""

import functools
from typing import Any

import torch
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from gemcut._int8 import modules, packing


@register_quantization_config("gemcut")
class Config(QuantizationConfigMixin):  # type: ignore[misc]
    def __init__(self, format: str, version: int, **_: object) -> None:
        if (format, version) != ("int8", packing.VERSION):
            raise ValueError(f"a later gemcut has saved this model, as {format} {version}")
        self.quant_method, self.format, self.version = "gemcut", format, version


@register_quantizer("gemcut")
class Quantizer(HfQuantizer):  # type: ignore[misc]
    requires_calibration = True  # It only loads what `gemcut.quantize` has made.
    is_trainable = is_compileable = True

    def is_serializable(self, *_: object, **__: object) -> bool:
        return True

    def _process_model_before_weight_loading(self, model: Any, **_: object) -> None:
        # transformers ties them only after loading, but they must have one shape by then.
        for target, source in model.all_tied_weights_keys.items():
            owner, _dot, name = target.rpartition(".")
            setattr(model.get_submodule(owner), name, model.get_parameter_or_buffer(source))
        self._forms = []
        for places in modules.places_in(model):
            weight = modules.weight_at(places)
            self._forms.append((places, weight.shape[-1], weight.dtype))
            shape = *weight.shape[:-1], packing.pitch_for(weight.shape[-1])
            modules.replace(
                places, functools.partial(torch.Tensor.new_empty, size=shape, dtype=torch.int8)
            )

    def _process_model_after_weight_loading(self, model: Any, **_: object) -> None:
        for places, inputs, dtype in self._forms:
            modules.replace(
                places, functools.partial(modules.from_bytes, inputs=inputs, dtype=dtype)
            )
        self._forms = []
