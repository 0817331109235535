"""Watches an ordinary step of decoding, to learn what a model does around its layers."""

import contextlib
import copy
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gemcut._models import arguments, layers, steps, tapes
from gemcut._models.declined import Declined
from gemcut._models.plans import Plan, Record

# The loop must pass the model no other tensor, since these are the only ones that we can extend.
TOKENS, POSITIONS, PADDING = "input_ids", "position_ids", "attention_mask"


class Role(NamedTuple):
    layer: nn.Module
    record: Record
    plan: Plan
    has_mask: bool


class Script(NamedTuple):
    before: tapes.Tape  # From the tokens and their positions to the first layer's input.
    roles: list[Role]
    after: tapes.Tape  # From the last layer's output to the logits.

    def is_like(self, other: "Script") -> bool:
        """Two steps' scripts differ if anything else that changes went into a tape."""
        return (self.before, self.after) == (other.before, other.after) and (
            [each.layer for each in self.roles] == [each.layer for each in other.roles]
        )


class _Watcher:
    def __init__(self) -> None:
        self.recorder = tapes.Recorder()
        self.roles: list[Role] = []
        self.streams: list[Tensor] = []  # The first layer's input, and each one's output.
        self.cache_layers: set[int] = set()

    def __call__(self, layer: nn.Module, args: Any, kwargs: Any, caller: FrameType) -> Any:
        with torch._C.DisableTorchFunction():
            try:
                step = layers.run(layer, args, kwargs, caller)
            except Declined:
                self.recorder.give_up()
                raise
            given = arguments.sort_out(args, kwargs)
            self.streams += [step.output] if self.streams else [given.stream, step.output]
            if (
                given.stream is not self.streams[-2]
                or step.room is None
                or id(step.cache_layer) in self.cache_layers
                or layers.is_prompt(step.plan, given.stream)
            ):
                self.recorder.give_up()
            self.cache_layers.add(id(step.cache_layer))
            self.roles.append(Role(layer, step.record, step.plan, given.mask is not None))
            self.recorder.add_input(step.output)
            return steps.finish(step)


def watch_step(model: nn.Module, inputs: dict[str, Any]) -> tuple[Any, Script | None]:
    """Returns the model's output too."""
    watcher, own = _Watcher(), (inputs[TOKENS], inputs.get(POSITIONS))
    for each in own:
        if each is not None:
            watcher.recorder.add_input(each)
    with layers.handed_to(watcher), watcher.recorder:
        output = model(**inputs)
    if not watcher.roles or len(output) != 2:  # The logits and the cache.
        return output, None
    before = watcher.recorder.tape(own, watcher.streams[0])
    after = watcher.recorder.tape(watcher.streams[-1:], output.logits)
    return output, Script(before, watcher.roles, after) if before and after else None


def are_plain(inputs: dict[str, Any]) -> bool:
    tensors = {name: each for name, each in inputs.items() if isinstance(each, Tensor)}
    return (
        TOKENS in tensors
        and tensors.keys() <= {TOKENS, POSITIONS, PADDING}
        and all(each.dim() == 2 for each in tensors.values())
        and tensors[TOKENS].shape[1] == 1
    )


class _Stop(Exception):
    pass


def foresee(
    model: nn.Module, inputs: dict[str, Any], cache: Any, script: Script, count: int
) -> list[arguments.Arguments]:
    """What each layer would be given for so many tokens at once. No layer runs.

    So the model's own code makes the masks and rotary tables of the steps to come.
    """
    found: list[arguments.Arguments] = []

    def note(layer: nn.Module, args: Any, kwargs: Any, _: FrameType) -> Any:
        role = script.roles[len(found)]
        with contextlib.suppress(Declined):
            if layer is role.layer:
                found.append(arguments.sort_out(args, kwargs)._replace(cache=cache))
                if len(found) < len(script.roles):
                    return steps.result_of(role.plan, found[-1].stream)
        raise _Stop

    # If gemcut has just been switched off, the layers do run, and must not change the real cache.
    spare = copy.copy(cache)
    spare.layers = list(map(copy.copy, cache.layers))
    longer = {name: spare for name, each in inputs.items() if each is cache}
    longer[TOKENS] = inputs[TOKENS].expand(-1, count)
    if (positions := inputs.get(POSITIONS)) is not None:
        longer[POSITIONS] = positions + torch.arange(count, device=positions.device)
    if (padding := inputs.get(PADDING)) is not None:
        longer[PADDING] = torch.nn.functional.pad(padding, (0, count - 1), value=1)
    with contextlib.suppress(_Stop), layers.handed_to(note):
        model(**inputs | longer)
    if len(found) < len(script.roles):
        raise Declined("arguments", "its model calls it in another way for more tokens")
    return found
