"""Some dozens of steps of decoding, which run with none of the model's Python.

Their masks, rotary tables and room in the cache are all made at the start. The cache learns of the
new tokens only at the end.
"""

import itertools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gemcut._arrays import native
from gemcut._models import caches, scripts, switch
from gemcut._models.arguments import Arguments
from gemcut._models.declined import Declined


class _Part(NamedTuple):
    """One layer's part in a stretch."""

    role: scripts.Role
    output: Tensor
    cache_layer: Any
    room: caches.Room
    spare: int
    mask: Tensor | None
    tables: tuple[Tensor, Tensor] | None


class _Run:
    """Layers in a row that share their mask and tables, and so make one call."""

    def __init__(self, parts: list[_Part]) -> None:
        first = parts[0]
        self._runner = first.role.record.runner_for([each.role.plan for each in parts])
        self._places = [(each.output, *each.room) for each in parts]
        self._mask, self._earlier, self._tables = first.mask, first.room[2], None
        if first.tables is not None:
            by_step = (each.transpose(0, 1)[:, :, None].contiguous() for each in first.tables)
            self._tables = list(zip(*by_step, strict=True))

    def step(self, stream: Tensor, number: int) -> Tensor:
        own = tuple([(output, (k, v, length + number)) for output, k, v, length in self._places])
        mask = self._mask
        if mask is not None:
            mask = mask[:, :, number : number + 1, : self._earlier + number + 1]
        tables = self._tables and self._tables[number]
        native._run_layers(stream, self._runner, own, tables, mask, False)
        return own[-1][0]


class Stretch:
    def __init__(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        cache: Any,
        script: scripts.Script,
        count: int,
    ) -> None:
        self.count, self.done, self._script = count, 0, script
        foreseen = scripts.foresee(model, inputs, cache, script, count)
        self._hides_nothing: dict[int, bool] = {}
        self._parts = list(map(self._part_for, script.roles, foreseen))
        self._runs = [
            _Run(list(parts))
            for _, parts in itertools.groupby(
                self._parts, lambda part: (id(part.mask), id(part.tables))
            )
        ]
        self._positions: Any = [None] * count
        if (first := inputs.get(scripts.POSITIONS)) is not None:
            self._positions = list(first + torch.arange(count, device=first.device).view(-1, 1, 1))

    def _part_for(self, role: scripts.Role, given: Arguments) -> _Part:
        plan, mask = role.plan, given.mask
        held = caches.layer_of(given.cache, plan.cache_index or 0, plan.cache_classes)
        room, spare = caches.make_room(held, given.stream, plan.groups, plan.attention.head_size)
        if mask is None or mask.shape[2:] != (self.count, room[0].shape[2]):
            raise Declined("arguments", "it is given no mask for the steps to come")
        if not role.has_mask:
            if id(mask) not in self._hides_nothing:
                self._hides_nothing[id(mask)] = mask.dtype == torch.bool and bool(
                    mask[:, :, -1].all()
                )
            if not self._hides_nothing[id(mask)]:
                raise Declined("arguments", "it will soon be given a mask")
            mask = None
        output = given.stream.new_empty(len(given.stream), 1, given.stream.shape[2])
        return _Part(role, output, held, room, spare, mask, given.tables)

    def step(self, tokens: Tensor) -> Tensor:
        """Returns the logits."""
        stream = self._script.before.run(tokens, self._positions[self.done]).contiguous()
        for run in self._runs:
            stream = run.step(stream, self.done)
        logits = self._script.after.run(stream)
        self.done += 1
        switch.counts["calls"] += len(self._parts)
        return logits

    def end(self) -> None:
        """Gives the cache the tokens of the steps that are done."""
        for part in self._parts:
            keys, values, length = part.room
            room = keys.narrow(2, 0, length + self.done), values.narrow(2, 0, length + self.done)
            caches.keep(part.cache_layer, (*room, length), part.spare + self.count - self.done)
