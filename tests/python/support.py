"""What the tests of all families share."""

import contextlib
import math
import os
import socket
import subprocess
import sys

import numpy as np
import torch
from hypothesis import strategies as st

import gemcut
from gemcut import _operators
from gemcut._switch import adapter

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
COMPLEX = [torch.complex64, torch.complex128]
WIDE_UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
_SIGNED_OF_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


# Tests call these all the time, for their own purposes.
EVERYDAY = _operators.named(["pointwise", "layout", "scan", "count", "noise", "memory"])


def _counts(everyday):
    return {
        (operator, verdict): count
        for operator, stats in gemcut.stats().items()
        for verdict, count in {"calls": stats["calls"], **stats["fallbacks"]}.items()
        if operator not in EVERYDAY or operator in everyday
    }


@contextlib.contextmanager
def counting(*everyday):
    """Yields a dict that afterwards holds what was counted, by operator and verdict.

    Of the everyday operators it has only those that are named.
    """
    before, counted = _counts(everyday), {}
    try:
        yield counted
    finally:
        counted.update(
            {k: n - before.get(k, 0) for k, n in _counts(everyday).items() if n != before.get(k, 0)}
        )


@contextlib.contextmanager
def ours(*operators):
    """Switches gemcut on, and proves that our kernels ran for `operators` with no fallback."""
    with gemcut.enabled(), counting(*operators) as counted:
        yield
    assert {verdict for _, verdict in counted} == {"calls"}, counted
    assert {operator for operator, _ in counted} >= set(operators), counted


@contextlib.contextmanager
def falling_back(operator, reason):
    with gemcut.enabled(), counting(operator) as counted:
        yield
    assert {key: n for key, n in counted.items() if key[0] == operator} == {(operator, reason): 1}


@contextlib.contextmanager
def taking_small_calls(**settings):
    """Switches gemcut on, also for the calls that stock does as quickly only for their size."""
    with gemcut.enabled(**settings):
        adapter.take_small_calls(True)
        try:
            yield
        finally:
            adapter.take_small_calls(False)


def assert_as_stock(call, has_open_zeros=False):
    """The same error, or the same bits and strides, whoever takes the call."""

    def attempt():
        try:
            result = call()
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            return type(error), str(error)[:60]
        return list(result) if isinstance(result, tuple) else [result]

    expected = attempt()
    with taking_small_calls():
        actual = attempt()
    if isinstance(expected, tuple) or isinstance(actual, tuple):
        assert actual == expected
        return
    for mine, stocks in zip(actual, expected, strict=True):
        assert mine.stride() == stocks.stride() or not mine.numel()
        settles = has_open_zeros and mine.is_floating_point()
        assert_same_but_for_nans(*(each + 0 if settles else each for each in (mine, stocks)))


def outcome_of(call, *arguments):
    """What a call returns or raises, in a form to compare."""
    try:
        result = call(*arguments)
    except Exception as error:
        return type(error), str(error).splitlines()[0]
    # Printing a tensor would itself call operators.
    tensors = result if isinstance(result, tuple) else (result,)
    return str([(tensor.dtype, tensor.shape, tensor.tolist()) for tensor in tensors])


def bits(tensor):
    return tensor.detach().cpu().view(_SIGNED_OF_WIDTH[tensor.element_size()]).numpy()


def numbers(tensor):
    """The exact values, as a NumPy array."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(bits(actual), bits(expected))


def assert_same_strides(actual, expected):
    """Those of a dimension of one element mean nothing, nor do those of an empty tensor."""
    dims = [dim for dim, size in enumerate(actual.shape) if size > 1 and actual.numel()]
    assert [actual.stride(dim) for dim in dims] == [expected.stride(dim) for dim in dims]


def stable_order(x, dim=-1, descending=False):
    """By NumPy: NaN is the largest value, and ties go by lowest index in both directions."""
    array = numbers(x)
    if array.ndim == 0:
        return np.zeros((), np.int64)
    if not descending:
        return np.argsort(array, dim, kind="stable")
    backwards = np.argsort(np.flip(array, dim), dim, kind="stable")
    return array.shape[dim] - 1 - np.flip(backwards, dim)


def assert_picks(x, dim, positions, values, indices):
    """The result holds these positions along `dim`, and the very bits that stand there."""
    assert (values.dtype, indices.dtype) == (x.dtype, torch.int64)
    assert values.shape == indices.shape == positions.shape
    np.testing.assert_array_equal(numbers(indices), positions)
    expected = np.take_along_axis(bits(x), positions, dim) if x.dim() else bits(x)
    np.testing.assert_array_equal(bits(values), expected)


KINDS = ["any bits", "bell", "few", "special"]


def tied(shape, device):
    pool = torch.tensor([-0.0, 0.0, 1.0, 2.0])
    return pool[torch.randint(len(pool), shape)].to(device)


def make(shape, dtype, kind="bell", seed=0):
    generator = torch.Generator().manual_seed(seed)
    count = math.prod(shape)
    if dtype == torch.bool:
        return torch.randint(2, shape, generator=generator).bool()
    if dtype.is_complex:
        return torch.view_as_complex(make((*shape, 2), dtype.to_real(), kind, seed))
    if kind == "bell":
        values = torch.randn(shape, generator=generator, dtype=torch.float64)
        return values.to(dtype) if dtype.is_floating_point else (values * 50).long().to(dtype)
    signed = _SIGNED_OF_WIDTH[dtype.itemsize]
    low, high = torch.iinfo(signed).min, torch.iinfo(signed).max
    pool = torch.randint(low, high, (count + 3,), generator=generator, dtype=signed)
    if kind == "few":
        pool = pool[:3]
    elif kind == "special":
        pool = torch.tensor([low, low + 1, -1, 0, 1, high], dtype=signed)
        if dtype.is_floating_point:
            pool = torch.cat([pool, torch.tensor([math.inf, -math.inf], dtype=dtype).view(signed)])
    return pool[torch.randint(len(pool), shape, generator=generator)].view(dtype)


@st.composite
def strided_tensors(draw, dtypes, device, min_size=0, kinds=KINDS):
    """Any order of dimensions, with gaps, overlaps and expansions."""
    shape = draw(st.lists(st.integers(min_size, 6), max_size=4))
    if shape:
        shape[draw(st.integers(0, len(shape) - 1))] = draw(
            st.integers(min_size, 40)
            | st.integers(min_size, 20_000 // math.prod(max(s, 1) for s in shape))
        )
    strides, stride = [0] * len(shape), 1
    for dim in draw(st.permutations(range(len(shape)))):
        strides[dim] = draw(st.sampled_from([stride, stride, stride, 2 * stride, 0, 1]))
        stride = max(stride, strides[dim] * shape[dim])
    offset = draw(st.integers(0, 3))
    extent = offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(shape, strides, strict=True))
    dtype, kind = draw(st.sampled_from(dtypes)), draw(st.sampled_from(kinds))
    storage = make((extent,), dtype, kind, draw(st.integers(0, 1000))).to(device)
    return storage.as_strided(shape, strides, offset)


@st.composite
def indices_for(draw, shape, low, high, device, dtypes=(torch.int64, torch.int32)):
    """In any order of dimensions, with gaps and expansions."""
    strides, stride = [0] * len(shape), 1
    for dim in draw(st.permutations(range(len(shape)))):
        strides[dim] = draw(st.sampled_from([stride, stride, stride, 2 * stride, 0]))
        stride = max(stride, strides[dim] * shape[dim])
    storage = torch.randint(low, high, (stride + 1,), dtype=draw(st.sampled_from(dtypes)))
    return storage.to(device).as_strided(shape, strides, 1)


shapes = st.lists(st.integers(1, 5), max_size=3)


@st.composite
def laid_out(draw, values, may_repeat=True):
    """In any order of dimensions, with gaps, and perhaps with one slice standing for all."""
    shape = values.shape
    strides, stride = [0] * len(shape), 1
    order = draw(st.just(range(len(shape))[::-1]) | st.permutations(range(len(shape))))
    for dim in order:
        strides[dim] = draw(st.sampled_from([stride] * 5 + [2 * stride]))
        stride = strides[dim] * max(shape[dim], 1)
    offset = draw(st.sampled_from([0, 0, 1]))
    x = values.new_zeros(stride + 1).as_strided(shape, strides, offset).copy_(values)
    if may_repeat and x.numel() > 0 and x.dim() > 0 and draw(st.integers(0, 4)) == 4:
        return x.narrow(draw(st.integers(0, x.dim() - 1)), 0, 1).expand(shape)
    return x


def values(shape, dtype, device, may_repeat=True):
    """Of any kind, in any layout."""
    made = st.builds(
        make, st.just(shape), st.just(dtype), st.sampled_from(KINDS), st.integers(0, 99)
    )
    return made.flatmap(lambda x: laid_out(x.to(device), may_repeat))


@st.composite
def narrower(draw, shape):
    """One that is broadcast to it."""
    own = [draw(st.sampled_from([size, size, 1])) for size in shape]
    return own[draw(st.sampled_from([0, 0, *range(len(own) + 1)])) :]


def with_storage(x):
    """A copy with the same strides, and the whole of its memory, gaps included."""
    memory = x.new_empty(0).set_(x.untyped_storage()).clone()
    return memory.as_strided(x.shape, x.stride(), x.storage_offset()), memory


def assert_writes_like_stock(operator, x, write):
    """`write` changes its argument in place."""
    (own, own_memory), (stocks, stocks_memory) = with_storage(x), with_storage(x)
    write(stocks)
    with ours(operator):
        write(own)
    assert_same_but_for_nans(own_memory, stocks_memory)


def assert_gives_like_stock(operator, call):
    expected = call()
    with ours(operator):
        actual = call()
    assert_same_strides(actual, expected)
    assert_same_but_for_nans(actual, expected)


def assert_same_but_for_nans(actual, expected):
    assert actual.dtype == expected.dtype
    if actual.is_complex():
        actual, expected = map(torch.view_as_real, (actual, expected))
    if actual.is_floating_point() and actual.element_size() > 1:
        actual, expected = (each.where(~each.isnan(), math.nan) for each in (actual, expected))
    assert_same_bits(actual, expected)


def dims_of(x):
    return st.integers(-max(x.dim(), 1), max(x.dim(), 1) - 1)


def peak_bytes(call):
    """On the GPU, results included, before the allocator rounds them up."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    call()
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )


def run_ranks(count, *arguments):
    """As torchrun does, on loopback."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", count]
    address = ["--master-addr", "127.0.0.1", "--master-port", port]
    return run_python(
        *launcher, *address, *arguments, GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo"
    )
