"""A tensor that is spread over processes, and the exchanges between them."""

import dataclasses
import operator
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate, Shard

from gemcut._results import AxisError

_Prepared = TypeVar("_Prepared")
_FAILED = -1  # In place of a digest.


@dataclasses.dataclass
class Team:
    """Processes whose parts of the reduced dimension follow each other."""

    group: dist.ProcessGroup | None
    place: int  # The position of this process's part.

    def gather(self, tensor: Tensor) -> list[Tensor]:
        """Every process's tensor, in the order of their ranks in the group."""
        parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size(self.group))]
        dist.all_gather(parts, tensor, group=self.group)
        return parts


@dataclasses.dataclass
class Part:
    rank: int
    length: int


def _tell_others_of_failure(group: dist.ProcessGroup | None) -> None:
    """Joins the first exchange of `Shards.agree`, with no tensor to say on which device."""
    if dist.is_initialized() and (place := dist.get_rank(group)) >= 0:
        device = "cuda" if dist.get_backend(group) == "nccl" else "cpu"
        Team(group, place).gather(torch.tensor([place, 0, _FAILED], device=device))


class Shards:
    """This process's view of the tensor. `dim` None reduces all dimensions."""

    def __init__(self, op: str, x: Any, dim: int | None, group: dist.ProcessGroup | None) -> None:
        if not isinstance(x, Tensor):
            _tell_others_of_failure(group)
            raise TypeError(f"{op}: input must be a torch.Tensor, not {type(x).__name__}")
        self.op, self._whole, self._dim = op, x, dim
        if isinstance(x, DTensor):
            if group is not None:
                raise ValueError(f"{op}: a DTensor brings its own process groups")
            self.local, self.teams = x.to_local(), self._teams_of(x)
        elif (place := dist.get_rank(group)) < 0:
            raise ValueError(f"{op}: this process is not in the group")
        else:
            self.local, self.teams = x, [Team(group, place)]

    @property
    def axis(self) -> int:
        rank = self._whole.dim()
        dim = operator.index(self._dim)  # type: ignore[arg-type]
        if not -rank <= dim < rank:
            raise AxisError(f"{self.op}: input has {rank} dimensions, so dim {dim} is out of range")
        return dim % rank

    def agree(
        self, prepare: Callable[[], tuple[_Prepared, int, object]]
    ) -> tuple[_Prepared, list[list[Part]], int]:
        """Runs `prepare`, which gives its result, the local length and what all must share.

        Returns that result, each team's parts in order, and the whole length. If one process's
        arguments are bad, or two differ, all raise, so that none is left waiting.
        """
        failure, length, digest = None, 0, _FAILED
        try:
            prepared, length, common = prepare()
            digest = zlib.crc32(repr((self.op, self.local.dtype, common)).encode())
        except (TypeError, ValueError) as error:
            failure = error
        layouts = []
        for team in self.teams:
            header = torch.tensor([team.place, length, digest], device=self.local.device)
            headers = torch.stack(team.gather(header)).tolist()
            by_place = sorted(range(len(headers)), key=headers.__getitem__)
            layouts.append([Part(rank, headers[rank][1]) for rank in by_place])
            length = sum(part.length for part in layouts[-1])
            digest = digest if all(other == digest for _, _, other in headers) else _FAILED
        if failure is not None:
            raise failure
        if digest == _FAILED:
            raise ValueError(
                f"{self.op}: another rank's arguments are invalid, or differ from these in more "
                "than the length of the reduced dimension"
            )
        return prepared, layouts, length

    def complete(self, result: Tensor) -> Tensor:
        """Adds the rows that other processes hold, if a DTensor is sharded along other dims too."""
        whole = self._whole
        if not isinstance(whole, DTensor):
            return result
        placements = [Replicate() if self._is_reduced(each) else each for each in whole.placements]
        if all(each.is_replicate() for each in placements):
            return result
        shape = list(whole.shape)
        shape[self.axis] = result.shape[self.axis]
        model = torch.empty(shape, device="meta")
        spread = DTensor.from_local(
            result.contiguous(),
            whole.device_mesh,
            placements,
            shape=model.shape,
            stride=model.stride(),
        )
        return spread.full_tensor()

    def _is_reduced(self, placement: Any) -> bool:
        return type(placement) is Shard and (self._dim is None or placement.dim == self.axis)

    def _teams_of(self, x: DTensor) -> Sequence[Team]:
        """The mesh's last dimension cuts finest, so it is joined first."""
        if not all(type(each) in (Shard, Replicate) for each in x.placements):
            raise ValueError(f"{self.op}: redistribute {x.placements} to Shard or Replicate first")
        places = x.device_mesh.get_coordinate()
        if places is None:
            raise ValueError(f"{self.op}: this process is not in the mesh")
        return [
            Team(x.device_mesh.get_group(mesh_dim), places[mesh_dim])
            for mesh_dim in reversed(range(x.device_mesh.ndim))
            if self._is_reduced(x.placements[mesh_dim])
        ]
