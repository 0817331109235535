"""Importing this lets `from_pretrained` load quantised models, as `enable(fast=True)` does too."""

from gemcut._int8 import quantize as _quantize

__all__: list[str] = []

_quantize.allow_loading()
