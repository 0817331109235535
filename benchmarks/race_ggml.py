"""Races `linear` on the CPU against ggml's `mul_mat`, which has llamafile's kernels."""

import argparse
import ctypes
import functools
from collections.abc import Callable
from ctypes import c_bool, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import torch

from gemcut._bench import measure

GGML_TYPES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 30}
CASES = [
    (torch.bfloat16, 1, 16384, 1024),
    (torch.bfloat16, 8, 6144, 1024),
    (torch.bfloat16, 256, 2048, 1024),
    (torch.float16, 64, 2048, 1024),
    (torch.float32, 8, 6144, 1024),
    (torch.float32, 256, 1536, 384),
]
ARENA_BYTES = 128 << 20


class Arena(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("has_no_data", c_bool))


def ggml_product(
    library: ctypes.CDLL, inputs: torch.Tensor, weight: torch.Tensor
) -> Callable[[], torch.Tensor]:
    """ggml's inputs and results are float32, as they are in llama.cpp."""

    def call(name: str, *arguments: object) -> c_void_p:
        function = getattr(library, f"ggml_{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def seen_by_torch(tensor: c_void_p, like: torch.Tensor) -> torch.Tensor:
        memory = (ctypes.c_char * like.nbytes).from_address(call("get_data", tensor).value or 0)
        return torch.frombuffer(memory, dtype=like.dtype).view_as(like)

    def copied(matrix: torch.Tensor) -> c_void_p:
        sizes = map(c_int64, reversed(matrix.shape))
        tensor = call("new_tensor_2d", context, c_int(GGML_TYPES[matrix.dtype]), *sizes)
        seen_by_torch(tensor, matrix).copy_(matrix)
        return tensor

    context, scratch = (call("init", Arena(ARENA_BYTES)) for _ in range(2))
    product = call("mul_mat", context, copied(weight), copied(inputs.float()))
    graph = call("new_graph", context)
    call("build_forward_expand", graph, product)
    result = seen_by_torch(product, torch.empty(len(inputs), len(weight)))

    def run() -> torch.Tensor:
        call("reset", scratch)
        call("graph_compute_with_ctx", scratch, graph, c_int(torch.get_num_threads()))
        return result

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libggml-cpu.so, built for this machine")
    library = ctypes.CDLL(parser.parse_args().library)
    print(measure.hardware("cpu"))
    for dtype, rows, columns, depth in CASES:
        inputs, weight = (torch.randn(count, depth).to(dtype) for count in (rows, columns))
        theirs = ggml_product(library, inputs, weight)
        ours = functools.partial(torch.nn.functional.linear, inputs, weight)
        with measure.with_kernels(fast=True):
            torch.testing.assert_close(ours().float(), theirs(), rtol=0.01, atol=0.01)
            contenders = [measure.Contender.of_calls([each]) for each in (ours, theirs)]
            own, other = measure.seconds_per_call(contenders, "cpu")
        print(
            f"{dtype} {rows} x {columns} x {depth}: gemcut {own * 1e3:.2f} ms, "
            f"ggml {other * 1e3:.2f} ms: {other / own:.2f} times as fast"
        )


if __name__ == "__main__":
    main()
