"""Other libraries, each in its fastest spelling of a race."""

import importlib
import importlib.util
from collections.abc import Sequence
from typing import Any

import torch

from gemcut._bench import measure
from gemcut._bench.calls import Call, compile_call, tensors_in
from gemcut._bench.inputs import Operands
from gemcut._bench.races import Race

_MODULES = {"cpu": {"NumPy": "numpy"}, "cuda": {"CuPy": "cupy", "FlagGems": "flag_gems"}}


def installed(device: str) -> list[str]:
    return [peer for peer, module in _MODULES[device].items() if importlib.util.find_spec(module)]


def seconds_per_call(peer: str, race: Race, rotation: Sequence[Operands]) -> float | str:
    """Or why there is no time: "n/a" (it has no such call), "fails" or "wrong"."""
    first = next(iter(rotation[0].values()))
    device = first.device.type
    if peer != "FlagGems" and first.dtype == torch.bfloat16:
        return "n/a"
    try:
        library = importlib.import_module(_MODULES[device][peer])
        call = compile_call(race, device, rotation[0])
        copies = [first.clone(), *list(rotation[0].values())[1:]]
        if peer == "FlagGems":
            contender = measure.Contender(
                lambda each: call(*each.values()), rotation, library.use_gems
            )
            with contender.setting():
                result = call(first.clone(), *copies[1:])
            # Its ties may go another way, so this is less strict than the check of our own result.
            is_right = _is_close(result, call(*copies))
        elif race.call.startswith("x["):  # Subscripts are spelt alike everywhere.
            lists = [list(map(library.from_dlpack, each.values())) for each in rotation]
            contender = measure.Contender(lambda arrays: call(*arrays), lists)
            is_right = torch.equal(torch.as_tensor(call(*lists[0]), device=device), call(*copies))
        elif race.has_one_input and (spelling := Call.of(race, first).with_arrays(library)):
            firsts = [(Call.of(race, each["x"]).args[0], each["x"]) for each in rotation]
            arrays = [library.from_dlpack(arg if torch.is_tensor(arg) else x) for arg, x in firsts]
            contender = measure.Contender(spelling.run, arrays)
            answer = torch.as_tensor(library.array(spelling.run(arrays[0].copy())), device=device)
            is_right = spelling.is_right(answer)
        else:
            return "n/a"
        return measure.seconds_per_call([contender], device)[0] if is_right else "wrong"
    except Exception:  # Whatever goes wrong in another library shouldn't end the run.
        return "fails"


def _is_close(actual: Any, expected: Any) -> bool:
    """Compares the sorted contents of the first result, to half of their digits."""
    mine, stocks = (tensors_in(each)[0].flatten().sort().values for each in (actual, expected))
    slack = torch.finfo(mine.dtype).eps ** 0.5 if mine.is_floating_point() else 0
    return mine.shape == stocks.shape and torch.allclose(mine, stocks, slack, slack, equal_nan=True)
