"""Lets `generate` queue a step on a GPU before it knows whether the last one ended the text.

Otherwise the GPU would idle while Python prepares each step. So one step too many may run.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

# In a shorter text, one wasted step would be a large share of the time.
_STEPS_IN_TIME = 8


class _Verdict(NamedTuple):
    """A stopping test's result that is still being copied to the host."""

    unfinished: Tensor
    tokens: Tensor | None
    arrival: Any  # An event.
    drawn: int  # The random generator's offset after its step.


class LateCheck:
    def __init__(self, device: torch.device, streamer: Any) -> None:
        self._device, self._streamer = device, streamer
        self._generator = torch.cuda.default_generators[device.index]
        self._awaited: _Verdict | None = None
        self._steps = self._drawn = self._drawn_by_a_step = 0
        self.went_too_far = False

    def has_ended(self, unfinished: Tensor, tokens: Tensor, can_undo_next_step: bool) -> bool:
        self._steps += 1
        verdict = _Verdict(
            unfinished.to("cpu", non_blocking=True),
            None if self._streamer is None else tokens.to("cpu", non_blocking=True),
            torch.cuda.current_stream(self._device).record_event(),
            self._generator.get_offset(),
        )
        earlier, self._awaited = self._awaited, None
        if earlier is not None and self._ends_text(earlier):
            self.went_too_far = True
            # Any other amount means that another thread has drawn numbers too.
            if self._generator.get_offset() - earlier.drawn == self._drawn_by_a_step:
                self._generator.set_offset(earlier.drawn)
            return True
        if can_undo_next_step and self._steps >= _STEPS_IN_TIME and not verdict.arrival.query():
            self._awaited = verdict
            return False
        return self._ends_text(verdict)

    def _ends_text(self, verdict: _Verdict) -> bool:
        verdict.arrival.synchronize()
        self._drawn, self._drawn_by_a_step = verdict.drawn, verdict.drawn - self._drawn
        if verdict.tokens is not None:
            self._streamer.put(verdict.tokens.clone())
        return not any(verdict.unfinished.tolist())
