"""Records the PyTorch calls that some code makes, to repeat them without its Python."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.overrides import TorchFunctionMode

# These calls reveal a tensor's form, but nothing about its values.
_QUESTIONS = frozenset(
    ["__get__", "__len__", "dim", "is_floating_point", "numel", "size", "stride"]
)
# A recorder keeps every tensor that it sees, so it must not follow a whole model's step.
_MOST_TENSORS = 300


@dataclasses.dataclass(frozen=True)
class _Slot:
    """A tape's inputs, and then its calls' results, are numbered."""

    number: int


@dataclasses.dataclass(frozen=True)
class _Constant:
    """A tensor that no recorded call made. Tapes are equal only if it is the very same one."""

    identity: int
    tensor: Tensor = dataclasses.field(compare=False)


class _Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Tape(tuple[_Call, ...]):
    def run(self, *inputs: Tensor | None) -> Tensor:
        values: list[Any] = [*inputs]

        def filled(each: Any) -> Any:
            kind = type(each)
            return (
                values[each.number] if kind is _Slot else each.tensor if kind is _Constant else each
            )

        for function, args, kwargs in self:
            named = {name: filled(each) for name, each in kwargs.items()}
            values.append(function(*map(filled, args), **named))
        return values[-1]  # type: ignore[no-any-return]


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors_in(each)


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._is_repeatable, self._tensors_seen = True, 0
        # Keyed by a tensor's id. The entries hold their tensors, so that no id is reused.
        self._makers: dict[int, tuple[Tensor, _Call | None]] = {}
        self._varying: set[int] = set()

    def add_input(self, tensor: Tensor) -> None:
        self._makers[id(tensor)] = tensor, None
        self._varying.add(id(tensor))

    def give_up(self) -> None:
        self._is_repeatable = False
        self._makers.clear()

    def __torch_function__(
        self, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        call, name = _Call(func, args, kwargs or {}), getattr(func, "__name__", "")
        result = func(*args, **call.kwargs)
        if not self._is_repeatable:
            return result
        given = set(map(id, _tensors_in((*args, *call.kwargs.values()))))
        varies, made = not given.isdisjoint(self._varying), [*_tensors_in(result)]
        writes = (
            name == "__setitem__"
            or (name.endswith("_") and not name.endswith("__"))
            or not {"out", "inplace"}.isdisjoint(
                k for k, v in call.kwargs.items() if v is not False
            )
        )
        # Python that has seen a value may take another branch next time.
        is_seen = varies and not made and name not in _QUESTIONS
        self._tensors_seen += len(made)
        if writes or is_seen or self._tensors_seen > _MOST_TENSORS:
            self.give_up()
            return result
        for each in made:
            if id(each) not in given:
                self._makers[id(each)] = each, call if each is result else None
                if varies:
                    self._varying.add(id(each))
        return result

    def tape(self, inputs: Sequence[Tensor | None], result: Tensor) -> Tape | None:
        """The calls that led from the inputs to the result, if they can be repeated."""
        slots = {id(each): _Slot(i) for i, each in enumerate(inputs) if each is not None}
        calls: list[_Call] = []

        def stand_in(value: object) -> object:
            if not isinstance(value, Tensor):
                if any(True for _ in _tensors_in(value)):
                    raise LookupError
                return value
            if id(value) not in self._makers:
                return _Constant(id(value), value)
            if id(value) not in slots:
                if (call := self._makers[id(value)][1]) is None:
                    raise LookupError
                named = {name: stand_in(each) for name, each in call.kwargs.items()}
                calls.append(_Call(call.function, tuple(map(stand_in, call.args)), named))
                slots[id(value)] = _Slot(len(inputs) + len(calls) - 1)
            return slots[id(value)]

        try:
            stand_in(result)
        except LookupError:
            return None
        return Tape(calls) if calls and self._is_repeatable else None
