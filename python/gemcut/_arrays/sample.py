"""`gemcut.sample` and its logits processor, which import PyTorch only when they are called."""

from __future__ import annotations

import dataclasses
import math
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


@dataclasses.dataclass(kw_only=True, eq=False)
class SampleLogitsProcessor:
    """Puts `sample`, with these settings, into `transformers`' `generate`.

    It draws each row's token and masks all others, so use it last, and with `do_sample=False`.
    """

    temperature: float | Sequence[float] | torch.Tensor | None = 1.0
    top_k: int | Sequence[int] | torch.Tensor | None = 0
    top_p: float | Sequence[float] | torch.Tensor | None = 1.0
    min_p: float | Sequence[float] | torch.Tensor | None = 0.0
    generator: torch.Generator | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        tokens = sample(scores, **vars(self))
        return scores.new_full(scores.shape, -math.inf).scatter_(-1, tokens.unsqueeze(-1), 0)
