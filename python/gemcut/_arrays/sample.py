"""`gemcut.sample`, which imports PyTorch only when it is called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def sample(
    logits: torch.Tensor,
    *,
    temperature: float | Sequence[float] | torch.Tensor | None = 1.0,
    top_k: int | Sequence[int] | torch.Tensor | None = 0,
    top_p: float | Sequence[float] | torch.Tensor | None = 1.0,
    min_p: float | Sequence[float] | torch.Tensor | None = 0.0,
    generator: torch.Generator | None = None,
) -> torch.Tensor:
    """Draws one token for each row of `logits`, whose last dimension is the vocabulary.

    The draw is from the tokens that `transformers`' temperature, top-k, top-p and min-p processors
    keep. Each setting is a number or one value per row; its default, or None, turns it off.
    Temperature 0 is greedy. The result is int64, with the logits' shape less its last dimension.
    """
    import gemcut._arrays.draw as draw

    return draw.tokens_from(logits, (temperature, top_k, top_p, min_p), generator)
