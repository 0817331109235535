"""Other libraries, each in its fastest spelling: for NumPy and CuPy, indices alone and unstable."""

import importlib
import importlib.util
from collections.abc import Sequence
from typing import Any

import torch

from gemcut._bench import measure
from gemcut._bench.calls import SortCall, compile_call, tensors_in
from gemcut._bench.races import Race

_MODULES = {"cpu": {"NumPy": "numpy"}, "cuda": {"CuPy": "cupy", "FlagGems": "flag_gems"}}


def installed(device: str) -> list[str]:
    return [peer for peer, module in _MODULES[device].items() if importlib.util.find_spec(module)]


def seconds_per_call(peer: str, race: Race, inputs: Sequence[torch.Tensor]) -> float | str:
    """Or why there is no time: "n/a" (no such dtype), "fails" or "wrong"."""
    device = inputs[0].device.type
    if peer != "FlagGems" and inputs[0].dtype == torch.bfloat16:
        return "n/a"
    question = SortCall.of(race, inputs[0])
    try:
        library = importlib.import_module(_MODULES[device][peer])
        if peer == "FlagGems":
            contender = measure.Contender(compile_call(race), inputs, library.use_gems)
            with contender.setting():
                indices = tensors_in(contender.call(inputs[0]))[-1]
        else:
            contender = _array_contender(library, race, inputs)
            indices = torch.from_dlpack(contender.call(contender.inputs[0]))
            indices = indices.flip(question.dim) if question.descending else indices
        if not torch.equal(question.input.gather(question.dim, indices), question.reference()[0]):
            return "wrong"
        return measure.seconds_per_call([contender], device)[0]
    except Exception:  # Whatever goes wrong in another library shouldn't end the run.
        return "fails"


def _array_contender(library: Any, race: Race, inputs: Sequence[torch.Tensor]) -> measure.Contender:
    calls = [SortCall.of(race, x) for x in inputs]
    axis = calls[0].dim
    arrays = [library.from_dlpack(call.input) for call in calls]
    return measure.Contender(lambda array: array.argsort(axis=axis), arrays)
