"""Importing this registers `torch.ops.gemcut.sample`, as the first `gemcut.sample` does too.

The operator is a pure function of its uniform numbers, so compilers may treat it as any other.
"""

from typing import Any

import torch
from torch import Tensor

from gemcut._arrays import native

__all__: list[str] = []

_library = torch.library.Library("gemcut", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define(  # type: ignore[no-untyped-call]
    "sample(Tensor logits, Tensor uniforms, float temperature=1.0, SymInt top_k=0, "
    "float top_p=1.0, float min_p=0.0, Tensor? row_temperature=None, Tensor? row_top_k=None, "
    "Tensor? row_top_p=None, Tensor? row_min_p=None) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag,),
)


def _kernel(
    logits: Tensor,
    uniforms: Tensor,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    row_temperature: Tensor | None = None,
    row_top_k: Tensor | None = None,
    row_top_p: Tensor | None = None,
    row_min_p: Tensor | None = None,
) -> Tensor:
    return native._sample(
        logits,
        uniforms,
        temperature if row_temperature is None else row_temperature,
        top_k if row_top_k is None else row_top_k,
        top_p if row_top_p is None else row_top_p,
        min_p if row_min_p is None else row_min_p,
    )


def _shape_alone(logits: Tensor, *_: Any, **__: Any) -> Tensor:
    return logits.new_empty(logits.shape[:-1], dtype=torch.int64)


for _key in ("CPU", "CUDA"):
    _library.impl("sample", _kernel, _key)  # type: ignore[no-untyped-call]
_library.impl("sample", torch.library.fallthrough_kernel, "Autograd")  # type: ignore[no-untyped-call]
torch.library.register_fake("gemcut::sample", _shape_alone, lib=_library)
