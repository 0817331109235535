"""Makes the table of docs/flaggems.md: what becomes of each operator that FlagGems replaces.

python benchmarks/flaggems_table.py --measure cpu > cpu.json
python benchmarks/flaggems_table.py --measure cuda > cuda.json
python benchmarks/flaggems_table.py cpu.json cuda.json

With the measurements of several devices, stock must be at the limit on all of them.
"""

import argparse
import collections
import contextlib
import functools
import itertools
import json
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

import gemcut
from gemcut import _operators
from gemcut._bench import measure

COLUMNS = "Ours", "Through ours", "No work", "Stock is at the limit", "Not yet"
LIMIT = 0.7  # Of a copy's bandwidth.
ELEMENTS = {"cpu": 1 << 23, "cuda": 1 << 26}
# These only prepare a result, so they don't count as work beside a kernel of ours.
PREPARING = {"fill", "zero", "resize", "empty", "empty_strided", "_local_scalar_dense", "arange"}


def base_name(name: str) -> str:
    name = name.removeprefix("aten::").partition(".")[0]
    return name if name.endswith("__") else name.removesuffix("_")


LINES = Path(__file__).with_name("flaggems_operators.tsv").read_text().splitlines()[1:]
CATEGORIES = {name: names.split() for name, names in (line.split("\t") for line in LINES)}
OURS = {base_name(each) for operator in _operators.OPERATORS for each in operator.overloads}
# Of the convolutions we have only the depthwise conv1d. The last one is in gemcut.fused.
OURS = OURS - {"convolution"} | {"conv1d", "add_rms_norm"}


def overloads_of(name: str) -> Iterator[torch._ops.OpOverload]:
    for spelling in name, f"{name}_":
        packet = getattr(torch.ops.aten, spelling, None)
        yield from (getattr(packet, each) for each in packet.overloads()) if packet else ()


@functools.cache
def has_own_kernel(name: str) -> bool:
    kernels = (torch._C._dispatch_dump(each.name()) for each in overloads_of(name))
    return not is_view(name) and any("\nCPU:" in each or "sparse" in name for each in kernels)


def is_view(name: str) -> bool:
    return name in CATEGORIES["view, metadata"] or any(each.is_view for each in overloads_of(name))


def workers_of(event) -> set[str]:
    name = base_name(event.name)
    if name in PREPARING:
        return set()
    if name in OURS or has_own_kernel(name):
        return {"ours" if name in OURS else "stock"}
    return set().union(*map(workers_of, event.cpu_children))


def made_of_ours() -> set[str]:
    """Those that PyTorch takes apart into ours, in its own samples and their gradients."""
    from torch.testing._internal.common_methods_invocations import op_db

    with torch.profiler.profile() as profile:
        for name in "__and__", "__or__", "__xor__":  # They have no samples.
            getattr(torch.ones(2, dtype=torch.bool), name)(True)
        for info in op_db:
            is_real = torch.float32 in info.supported_dtypes("cpu")
            forms = [info.op, *(each.op for each in info.aliases)]
            with contextlib.suppress(Exception):
                samples = info.sample_inputs(
                    "cpu",
                    torch.float32 if is_real else torch.int64,
                    requires_grad=is_real and info.supports_autograd,
                )
                for sample, form in itertools.product(itertools.islice(samples, 3), forms):
                    result = tree_leaves(form(sample.input, *sample.args, **sample.kwargs))[0]
                    if getattr(result, "requires_grad", False):
                        result.backward(result.detach())
    workers = collections.defaultdict(set)
    for event in profile.events():
        workers[base_name(event.name)] |= workers_of(event)
    return {name for name, found in workers.items() if found == {"ours"}}


def share_of_copy(name: str, device: str, bandwidth: float) -> float | None:
    """For an operator that takes long vectors alike, with numbers for its other arguments."""
    size = ELEMENTS[device]
    others = {"number": 2, "int": 1, "float": 0.5, "bool": False, "List[int]": [size]}
    for overload, dtype in itertools.product(overloads_of(name), (torch.float32, torch.int32)):
        parameters = overload._schema.arguments
        needed = [each for each in parameters if not each.has_default_value()]
        if any(each.is_out or each.kwarg_only for each in needed):
            continue
        # Such an operator makes a new tensor, and reads none.
        place = {"device": device} if any(each.name == "device" for each in parameters) else {}
        with contextlib.suppress(Exception):
            arguments = [
                numbers_for(dtype, size, device)
                if str(each.type) == "Tensor"
                else others[str(each.type)]
                for each in needed
            ]
            call = functools.partial(overload, *arguments, **place)
            results = tree_leaves(call())
            read = [] if place or name in PREPARING else filter(torch.is_tensor, arguments)
            moved = sum(each.nbytes for each in (*read, *results))
            if moved >= size and name != "conj_physical":  # Real numbers give it no work.
                contender = measure.Contender.of_calls([call])
                seconds = measure.seconds_per_call([contender], device, measure.Timing(7, 0.002))
                return moved / seconds[0] / bandwidth
    return None


def numbers_for(dtype: torch.dtype, size: int, device: str) -> torch.Tensor:
    low, high = (0.1, 0.9) if dtype.is_floating_point else (1, 30)
    return torch.empty(size, device=device).uniform_(low, high).to(dtype)


def measure_stock(device: str) -> dict[str, float | None]:
    gemcut.enable(only="memory")  # Page faults would otherwise hide a kernel's own speed.
    bandwidth = measure.copy_bandwidth(device)
    return {
        name: share_of_copy(name, device, bandwidth)
        for category, names in CATEGORIES.items()
        for name in names
        if category.startswith(("pointwise", "loss", "creation")) and name not in OURS
    }


def table(shares: list[dict[str, float | None]]) -> Iterator[str]:
    reached, counts = made_of_ours(), [0] * len(COLUMNS)
    yield f"| Category | {' | '.join(COLUMNS)} |"
    yield "|---" * (1 + len(COLUMNS)) + "|"
    for category, names in CATEGORIES.items():
        cells: list[list[str]] = [[] for _ in COLUMNS]
        for name in names:
            own = [each.get(name) for each in shares]
            is_at_limit = None not in own and min(own) >= LIMIT
            column = [name in OURS, name in reached, is_view(name), is_at_limit, True].index(True)
            has_figures = column > 2 and None not in own
            figures = f" ({'/'.join(f'{each * 100:.0f}' for each in own)})" if has_figures else ""
            cells[column].append(f"`{name}`{figures}")
            counts[column] += 1
        yield f"| {category} | {' | '.join(map(', '.join, cells))} |"
    yield f"| In all | {' | '.join(map(str, counts))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measurements", nargs="*", type=Path)
    parser.add_argument("--measure", choices=ELEMENTS)
    options = parser.parse_args()
    if not (options.measure or options.measurements):
        parser.error("name a device to measure, or the measurements for the table")
    warnings.simplefilter("ignore")
    if options.measure:
        print(json.dumps(measure_stock(options.measure)))
    else:
        print(*table([json.loads(each.read_text()) for each in options.measurements]), sep="\n")


if __name__ == "__main__":
    main()
