"""The races again, for gemcut's array functions against NumPy or CuPy, on that library's arrays."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

import gemcut
from gemcut._bench.calls import Call
from gemcut._bench.measure import Contender, Heat
from gemcut._bench.races import Race

GOAL = 5.0
LIBRARIES = {"cpu": "numpy", "cuda": "cupy"}

_Function = Callable[[Any], Any]


def library_for(device: str) -> Any:
    try:
        return importlib.import_module(LIBRARIES[device])
    except ImportError as error:
        raise RuntimeError(f"--arrays on {device} needs {LIBRARIES[device]}: {error}") from None


def heats(race: Race, rotation: list[torch.Tensor]) -> Iterator[Heat]:
    """None if either side can't express the race. A sort is also run for its keys alone."""
    device = rotation[0].device.type
    library = library_for(device)
    call = Call.of(race, rotation[0])
    if rotation[0].dtype == torch.bfloat16 or not (ours := _spelling(call, library)):
        return
    if not (rival := call.with_arrays(library)):
        return
    has_input = isinstance(call.args[0], torch.Tensor)
    inputs = [library.from_dlpack(Call.of(race, x).args[0] if has_input else x) for x in rotation]

    def heat(name: str, family: str, goal: float, mine: _Function, other: _Function) -> Heat:
        results = mine(inputs[0])
        results = results if isinstance(results, tuple) else (results,)
        moved_bytes = rotation[0].nbytes + sum(each.nbytes for each in results)
        setting = _one_thread if family == "keys" else contextlib.nullcontext
        pool = library.get_default_memory_pool() if device == "cuda" else None
        contenders = (Contender(each, inputs, setting, pool) for each in (mine, other))
        return Heat(name, family, goal, next(contenders), next(contenders), moved_bytes)

    run, in_rivals_form = ours
    if not rival.is_right(from_dlpack(in_rivals_form(run(inputs[0])).copy())):
        raise RuntimeError(f"{race.name}: gemcut's result differs from stock's")
    yield heat(race.name, "arrays", GOAL, run, rival.run)

    if race.operator in ("sort", "argsort") and device == "cpu":
        axis = call.kwargs.get("dim", -1)
        sorts: list[_Function] = [
            lambda x: gemcut.sort(x, axis=axis),
            lambda x: library.sort(x, axis=axis),
        ]
        if not library.array_equal(*(sort(inputs[0]) for sort in sorts)):
            raise RuntimeError(f"{race.name}: gemcut's keys differ from NumPy's")
        yield heat(f"{race.name} keys", "keys", 1.0, *sorts)


def _spelling(call: Call, library: Any) -> tuple[_Function, _Function] | None:
    """Our call, and what brings its result into the form of the other library's."""
    operator, arguments, dim = call.operator, call.args[1:], call.kwargs.get("dim")
    axis = -1 if dim is None else dim

    def same(result: Any) -> Any:
        return result

    if operator in ("sort", "argsort"):
        return lambda array: gemcut.argsort(array, axis=axis), same
    if operator == "topk":
        largest = call.kwargs.get("largest", True)
        return (
            lambda array: gemcut.topk(array, arguments[0], largest=largest),
            lambda best: best.indices[..., :: -1 if largest else 1],
        )
    if operator in ("median", "quantile"):
        q = arguments[0] if arguments else 0.5
        method: Any = "linear" if arguments else "lower"
        q = library.from_dlpack(q) if isinstance(q, torch.Tensor) else q
        return lambda array: gemcut.quantile(array, q, axis=dim, method=method), same
    if operator == "argmax" or (operator == "max" and dim is not None):
        return lambda array: gemcut.argmax(array, axis=dim), same
    if operator in ("triu", "tril"):
        triangle, k = getattr(gemcut, operator), arguments[0] if arguments else 0
        return lambda array: triangle(array, k=k), same
    if operator == "randperm":
        return lambda array: gemcut.permutation(call.args[0], seed=0, like=array), same
    if operator == "unique" and dim is None:
        return (
            (gemcut.unique_all, lambda found: found.values)
            if call.kwargs
            else (gemcut.unique_values, same)
        )
    if operator == "searchsorted":
        values = library.from_dlpack(arguments[0])
        return lambda array: gemcut.searchsorted(array, values), same
    return None


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    before = gemcut.get_num_threads()
    gemcut.set_num_threads(1)
    try:
        yield
    finally:
        gemcut.set_num_threads(before)
