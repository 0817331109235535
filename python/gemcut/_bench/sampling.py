"""The races of `gemcut.sample`, against the chain of stock operators that programs use for it."""

import math
from typing import Any

import torch

import gemcut
from gemcut._bench.calls import Call
from gemcut._bench.measure import Contender
from gemcut._bench.races import Race


def contenders(race: Race, rotation: list[torch.Tensor]) -> tuple[Contender, Contender, int]:
    """Ours, stock's, and the bytes that a call must move."""
    x = rotation[0]
    settings = Call.of(race, x).kwargs

    def ours(logits: torch.Tensor) -> torch.Tensor:
        return gemcut.sample(logits, **settings)

    tokens = ours(x)
    probabilities, order = _kept(x.double(), **{**settings, "top_p": settings["top_p"] + 1e-5})
    if not probabilities[order == tokens[:, None]].gt(0).all():
        raise RuntimeError(f"{race.name}: gemcut drew a token that stock leaves out")
    stock = Contender(lambda logits: _draw(logits, **settings), rotation)
    return Contender(ours, rotation), stock, x.nbytes + tokens.nbytes


def _kept(
    logits: torch.Tensor, temperature: float, top_p: float, top_k: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """It sorts in the logits' own dtype, which is quickest, and sums in float32 at least."""
    ordered, order = torch.sort(logits, descending=True, stable=True)
    ordered = ordered.to(torch.promote_types(logits.dtype, torch.float32)) / temperature
    if top_k:
        ordered.masked_fill_(ordered < ordered[:, top_k - 1 : top_k], -math.inf)
    probabilities = ordered.softmax(-1)
    return probabilities.masked_fill_(probabilities.cumsum(-1) - probabilities >= top_p, 0), order


def _draw(logits: torch.Tensor, **settings: Any) -> torch.Tensor:
    probabilities, order = _kept(logits, **settings)
    return order.gather(-1, torch.multinomial(probabilities, 1))
