"""The scatter family under PyTorch: against stock's bits, and against NumPy's order."""

import contextlib
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import gemcut
from support import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    assert_gives_like_stock,
    assert_same_bits,
    assert_writes_like_stock,
    counting,
    falling_back,
    indices_for,
    laid_out,
    make,
    ours,
    outcome_of,
    peak_bytes,
    run_python,
    shapes,
    taking_small_calls,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(is in beta|reduce argument of torch.scatter)")

NUMBERS = [*INTEGERS, *FLOATS, *FLOATS]
DTYPES = [torch.bool, *NUMBERS, *COMPLEX]
embedding_backward = torch.ops.aten.embedding_dense_backward


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@st.composite
def sizes(draw):
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    shape[draw(st.integers(0, len(shape) - 1))] = draw(st.sampled_from([2, 5, 8, 16, 37]))
    return shape


@st.composite
def values(draw, shape, dtype, device, may_repeat=True, is_ordered=None):
    """Where the order of updates is open, they are numbers for which it makes no difference."""
    if device == "cpu" if is_ordered is None else is_ordered:
        kind = draw(st.sampled_from(["bell", "bell", "bell", "any bits", "special"]))
        made = make(shape, dtype, kind, draw(st.integers(0, 99)))
    else:
        made = (torch.randint(2, shape) * 2 - 1).to(dtype)
    return draw(laid_out(made.to(device), may_repeat))


def assert_both_forms(operator, x, *arguments, **options):
    """A zero's sign, among equal extremes, is left open."""
    settle = (lambda x: x + 0) if {"amax", "amin"} & set(map(str, arguments[3:])) else (lambda x: x)
    assert_gives_like_stock(operator, lambda: settle(getattr(x, operator)(*arguments, **options)))
    in_place = getattr(torch.Tensor, operator + "_")
    assert_writes_like_stock(
        operator, x, lambda x: x.copy_(settle(in_place(x, *arguments, **options)))
    )


@settings(max_examples=400)
@given(data=st.data())
def test_subscripts_in_any_layout(device, data):
    shape, dtype = data.draw(sizes()), data.draw(st.sampled_from(DTYPES))
    x = data.draw(values(shape, dtype, device, may_repeat=False, is_ordered=True))
    dims = data.draw(st.sets(st.integers(0, x.dim() - 1), min_size=1))
    index_shape = data.draw(shapes)
    subscript = [None] * x.dim()
    for dim in dims:
        own = [data.draw(st.sampled_from([n, n, 1])) for n in index_shape]
        own = own[data.draw(st.integers(0, len(own))) :] if dim != min(dims) else index_shape
        subscript[dim] = data.draw(indices_for(own, -shape[dim], shape[dim], device))
    selected = torch.ops.aten.index(x, subscript).shape
    accumulates = data.draw(st.booleans()) and not (dtype.is_complex and device == "cuda")
    if accumulates or (device == "cpu" and selected.numel() < 3000):
        own = [data.draw(st.sampled_from([n, n, n, 1])) for n in selected]
        source = data.draw(values(own, dtype, device, is_ordered=True))
    else:  # A place that is named twice gets the same value twice.
        source = torch.ops.aten.index(make(shape, dtype).to(device), subscript)
    assume(selected.numel() < 32768)
    put = torch.ops.aten.index_put_
    assert_writes_like_stock("index_put", x, lambda x: put(x, subscript, source, accumulates))
    number = torch.ones((), dtype=dtype, device=device if dtype.is_complex else "cpu")
    assert_writes_like_stock("index_put", x, lambda x: put(x, subscript, number, accumulates))


@settings(max_examples=300)
@given(data=st.data())
def test_scatters_in_any_layout(device, data):
    shape, dtype = data.draw(sizes()), data.draw(st.sampled_from(DTYPES))
    x = data.draw(values(shape, dtype, device, may_repeat=False))
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    own = [data.draw(st.sampled_from([n, n, n, (n + 1) // 2])) for n in shape]
    own[dim] = data.draw(st.integers(1, 40))
    index = data.draw(indices_for(own, 0, shape[dim], device))
    spare = data.draw(st.sampled_from([0, 0, 1]))
    source = data.draw(values([n + spare for n in own], dtype, device))
    written = source if device == "cpu" else make(shape, dtype).to(device).gather(dim, index)
    assert_both_forms("scatter", x, dim, index, written)
    assert_both_forms("scatter", x, dim, index, 3)
    assert_both_forms("scatter_add", x, dim, index, source)
    if dtype not in NUMBERS:
        return
    name = "multiply" if dtype.is_floating_point and data.draw(st.booleans()) else "add"
    assert_both_forms(
        "scatter", x, dim, index, data.draw(st.sampled_from([source, 2])), reduce=name
    )
    name = data.draw(st.sampled_from(["sum", "prod", "mean", "amax", "amin"]))
    if name == "mean" and dtype.itemsize == 2 and 0 in index.stride():
        index = index.clone(memory_format=torch.contiguous_format)
    includes = data.draw(st.booleans())
    assert_both_forms("scatter_reduce", x, dim, index, source, name, include_self=includes)


@settings(max_examples=300)
@given(data=st.data())
def test_slices_in_any_layout(device, data):
    shape, dtype = data.draw(sizes()), data.draw(st.sampled_from(DTYPES))
    x = data.draw(values(shape, dtype, device, may_repeat=False))
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    own = list(shape)
    own[dim] = data.draw(st.integers(0, 40))
    index = data.draw(indices_for([own[dim]], 0, shape[dim], device))
    source = data.draw(values(own, dtype, device))
    written = source if device == "cpu" else make(shape, dtype).to(device).index_select(dim, index)
    assert_both_forms("index_copy", x, dim, index.long(), written)
    assert_both_forms("index_fill", x, dim, index.long() - shape[dim] // 2, 3)
    if dtype.is_complex:
        return
    scales = [1] if dtype == torch.bool else [1, 1, 3] if dtype == torch.uint8 else [1, 1, -1]
    if dtype in FLOATS and device == "cpu" and (dtype.itemsize > 2 or len(shape) == 1):
        scales += [0.3] * torch.backends.cpu.get_cpu_capability().startswith("AVX")
    assert_both_forms("index_add", x, dim, index, source, alpha=data.draw(st.sampled_from(scales)))
    if dtype != torch.bool:
        name = data.draw(st.sampled_from(["prod", "mean", "amax", "amin"]))
        # Stock crashes there.
        assume(not (name == "prod" and dtype in FLOATS[:2] and x.numel() == shape[dim]))
        includes = data.draw(st.booleans())
        assert_both_forms("index_reduce", x, dim, index, source, name, include_self=includes)


@settings(max_examples=100)
@given(data=st.data())
def test_embedding_gradients_in_any_layout(device, data):
    shape = [*data.draw(shapes), data.draw(st.sampled_from([1, 9, 100]))]
    rows, width = (
        data.draw(st.sampled_from([3, 50, 2000])),
        data.draw(st.sampled_from([1, 3, 8, 70])),
    )
    dtype = data.draw(st.sampled_from(FLOATS))
    index = data.draw(indices_for(shape, 0, rows, device))
    gradient = data.draw(values([*shape, width], dtype, device, is_ordered=True))
    padding = data.draw(st.sampled_from([-1, 0, 2]))
    can_scale = dtype.itemsize > 2 and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    scales = can_scale and data.draw(st.booleans())
    with deterministic(), taking_small_calls(only=()):
        assert_gives_like_stock(
            "embedding_dense_backward",
            lambda: embedding_backward(gradient, index, rows, padding, scales),
        )


@settings(max_examples=200)
@given(data=st.data())
def test_segments_in_any_layout(device, data):
    before, after = (data.draw(st.lists(st.sampled_from([1, 3, 8]), max_size=2)) for _ in "ba")
    name = data.draw(st.sampled_from(["sum", "mean", "prod", "max", "min"]))
    dtype = data.draw(st.sampled_from(FLOATS))
    if name not in ("max", "min"):
        assume(device == "cpu" or before or after)
        assume(dtype.itemsize > 2 or device == "cpu" or torch.__version__ < "2.15")
    count, total = data.draw(st.integers(1, 20)), data.draw(st.sampled_from([0, 5, 60, 700]))
    cuts = torch.randint(total + 1, (*before, count + 1)).sort().values
    cuts[..., 0], cuts[..., -1] = 0, total
    cuts = cuts.to(device, data.draw(st.sampled_from([torch.int32, torch.int64])))
    form = {"offsets": cuts} if data.draw(st.booleans()) else {"lengths": cuts.diff()}
    x = data.draw(values([*before, total, *after], dtype, device, is_ordered=True))
    initial = data.draw(st.sampled_from([None, None, 1.7]))
    zero = 0 if device == "cuda" and x.dim() == 1 else -0.0
    assert_gives_like_stock(
        "segment_reduce",
        lambda: torch.segment_reduce(x, name, **form, axis=len(before), initial=initial) + zero,
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_long_runs_of_wide_rows_are_added_in_stocks_order(gpu, dtype):
    index = torch.randint(9, (4000,), device=gpu)
    rows = torch.randn(4000, 2049, device=gpu).to(dtype)
    assert_gives_like_stock(
        "index_put", lambda: rows[:9].index_put((index,), rows, accumulate=True)
    )
    with deterministic():  # Or stock adds a small table's partial sums in any order.
        assert_gives_like_stock(
            "embedding_dense_backward", lambda: embedding_backward(rows, index, 9, -1, False)
        )


@pytest.mark.parametrize("name", ["sum", "max"])
@pytest.mark.parametrize("columns", [700, 2049, 9000, 40_000])
def test_long_segments_of_many_columns(gpu, name, columns):
    lengths = torch.tensor([257, 0, 3, 1900, 300, 640, 900], device=gpu)
    x = torch.randn(4000, columns, device=gpu)
    assert_gives_like_stock(
        "segment_reduce", lambda: torch.segment_reduce(x, name, lengths=lengths)
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max"])
def test_segments_round_their_initial_value_when_stock_does(dtype, name):
    x, lengths = (torch.randn(300, 3) / 5 + 1).to(dtype), torch.tensor([0, 1, 2, 7] * 30)
    assert_gives_like_stock(
        "segment_reduce", lambda: torch.segment_reduce(x, name, lengths=lengths, initial=1.7)
    )


@given(data=st.data())
def test_one_hot_in_any_layout(device, data):
    classes = data.draw(st.sampled_from([1, 2, 19, 1000]))
    index = data.draw(indices_for(data.draw(shapes), 0, classes, device, [torch.int64]))
    assert_gives_like_stock("one_hot", lambda: F.one_hot(index, classes))
    assert_gives_like_stock("one_hot", lambda: F.one_hot(index))


def destinations(pattern, rows, count):
    fractions = torch.rand(count, dtype=torch.float64)
    fractions = {"skewed": fractions**12, "sorted": fractions.sort().values}.get(pattern, fractions)
    return (fractions * (1 if pattern == "one" else rows)).long()


SUMS = {
    "index_put": lambda x, i, v: x.index_put((i,), v, accumulate=True),
    "index_add": lambda x, i, v: x.index_add(0, i, v),
    "scatter_add": lambda x, i, v: x.scatter_add(0, i[:, None].expand_as(v), v),
    "scatter_reduce": lambda x, i, v: x.scatter_reduce(0, i[:, None].expand_as(v), v, "sum"),
    "embedding_dense_backward": lambda x, i, v: embedding_backward(v, i, len(x), -1, False),
}
each_sum = pytest.mark.parametrize("operator", SUMS)
each_pattern = pytest.mark.parametrize("pattern", ["random", "skewed", "sorted", "one"])


@each_sum
@each_pattern
def test_the_cpu_adds_in_order_on_any_number_of_threads(operator, pattern):
    before = torch.get_num_threads()
    for width in (1, 3, 40):
        index, source = destinations(pattern, 900, 40_000), torch.randn(40_000, width)
        expected = np.zeros((900, width), np.float32)
        np.add.at(expected, index.numpy(), source.numpy())
        try:
            for threads in (1, 2, 7):
                torch.set_num_threads(threads)
                with ours(operator):
                    actual = SUMS[operator](torch.zeros(900, width), index, source)
                assert_same_bits(actual, torch.from_numpy(expected))
        finally:
            torch.set_num_threads(before)


@each_sum
@each_pattern
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_long_sums_are_stocks_where_fixed_and_pass_the_check_where_open(
    device, operator, pattern, dtype
):
    for width in (1, 5, 64):
        index = destinations(pattern, 3000, 20_000).to(device)
        x, source = (torch.randn(n, width, device=device, dtype=dtype) for n in (3000, 20_000))
        with deterministic():
            expected = SUMS[operator](x, index, source)
            with gemcut.enabled(), counting() as counted:
                assert_same_bits(SUMS[operator](x, index, source), expected)
        is_ours = device == "cpu" or operator in ("index_put", "embedding_dense_backward")
        assert counted[operator, "calls" if is_ours else "deterministic"] == 1
        with gemcut.enabled(check=True), counting() as counted:
            SUMS[operator](x, index, source)
        assert counted == {(operator, "calls"): 1}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("count", "width"), [(9, 5000), (700, 4100), (4096, 4096), (4097, 40)])
def test_sums_of_transposed_updates_are_in_stocks_order(device, dtype, count, width):
    index = torch.randint(count // 3, (count,), device=device) ** 2 % (count // 3)
    x, source = (torch.randn(width, n, device=device, dtype=dtype).T for n in (count // 3, count))
    with deterministic():
        expected = x.index_put((index,), source, accumulate=True)
        with ours("index_put"):
            assert_same_bits(x.index_put((index,), source, accumulate=True), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("count", [2, 7, 16])
def test_a_few_slices_are_combined_in_stocks_order(device, dtype, count):
    index = torch.randint(3, (count,), device=device)
    for dim in range(3):
        x, source = (
            torch.randn(n, 5, 67, device=device, dtype=dtype).movedim(0, dim).contiguous()
            for n in (3, count)
        )
        assert_both_forms("index_add", x, dim, index, source)
        assert_both_forms("index_add", x, dim, index, source, alpha=0.3 if x.is_cuda else -1)
        for name in ("prod", "mean"):
            assert_both_forms("index_reduce", x, dim, index, source, name)


def test_strict_mode_declines_what_varies_between_stocks_runs(device):
    x, source = torch.zeros(50, 2, device=device), torch.randn(40_000, 2, device=device)
    index = torch.randint(50, (40_000,), device=device)
    is_threaded = device == "cpu" and torch.get_num_threads() > 1
    for operator, call, is_open in [
        ("index_put", lambda: x.index_put((index,), source), is_threaded or device == "cuda"),
        ("index_put", lambda: x.index_put((index,), source, accumulate=True), is_threaded),
        ("index_put", lambda: x.index_put((index,), torch.tensor(1.0)), False),
        ("index_copy", lambda: x.index_copy(0, index, source), is_threaded or device == "cuda"),
        ("index_add", lambda: x.index_add(0, index, source), device == "cuda"),
        ("index_add", lambda: x.long().index_add(0, index, source.long()), False),
        ("index_reduce", lambda: x.index_reduce(0, index, source, "amax"), device == "cuda"),
        ("index_reduce", lambda: (-x).index_reduce(0, index, source.relu(), "amax"), True),
    ]:
        with gemcut.enabled(strict=True), counting() as counted:
            call()
        assert counted[operator, "strict" if is_open else "calls"] == 1
        with gemcut.enabled(check=True), counting() as counted:
            call()
        assert counted[operator, "calls"] == 1


WRITES = {
    "index_put": lambda x, i, v: x.index_put_((i,), v),
    "scatter": lambda x, i, v: x.scatter_(0, i[:, None].expand_as(v), v),
    "scatter_add": lambda x, i, v: x.scatter_add_(0, i[:, None].repeat(1, 3), v),
    "scatter_reduce": lambda x, i, v: x.scatter_reduce_(
        0, i[:, None].expand_as(v), v, "mean", include_self=False
    ),
    "index_add": lambda x, i, v: x.index_add_(0, i, v),
    "index_copy": lambda x, i, v: x.index_copy_(0, i, v),
    "index_fill": lambda x, i, v: x.index_fill_(0, i, v[0, 0]),
    "index_reduce": lambda x, i, v: x.index_reduce_(0, i, v, "prod"),
}
each_write = pytest.mark.parametrize("operator", WRITES)


@each_write
@pytest.mark.parametrize("bad", [-41, 40, 2**32 + 3])
@pytest.mark.parametrize("count", [3, 50_003])
def test_a_bad_index_raises_stocks_error_before_anything_is_written(operator, bad, count):
    x, index, source = torch.zeros(40, 3), torch.randint(40, (count,)), torch.ones(count, 3)
    index[-1] = bad
    error, text = outcome_of(WRITES[operator], x.clone(), index, source)
    with falling_back(operator, "arguments"):
        assert outcome_of(WRITES[operator], x, index, source) == (error, text)
    assert not x.any()


def test_bad_arguments_raise_stocks_errors(device):
    x, i = torch.randn(4, 5, device=device), torch.tensor([1, 0, 3, 2], device=device)
    y, square = x.clone(), i.expand(4, 4)
    calls = [
        lambda: x.index_put((i,), x.T),
        lambda: x.index_put((i,), x.double()),
        lambda: x.index_put((i, i[:3]), x[0, 0]),
        lambda: y.index_put_((i,), y),
        lambda: y.scatter_(0, square, y),
        lambda: x[:1].expand(4, 5).scatter_(0, square, y),
        lambda: x.scatter(0, i, x),
        lambda: x.scatter(2, square, x),
        lambda: x.scatter(0, square, x[:2]),
        lambda: x.scatter(0, square, x[0, 0]),
        lambda: x.char().scatter(0, square, 300),
        lambda: x.scatter(0, square, 1, reduce="sum"),
        lambda: x.scatter_add(0, square.float(), x),
        lambda: x.scatter_reduce(0, square, x, "add"),
        lambda: x.index_add(1, i, x),
        lambda: x.index_add(0, square, x),
        lambda: x.long().index_add(0, i, x.long(), alpha=0.5),
        lambda: x.index_copy(0, i.int(), x),
        lambda: x.index_fill(0, i, 1j),
        lambda: x.index_reduce(0, i, x, "sum"),
        lambda: torch.segment_reduce(x, "sum"),
        lambda: torch.segment_reduce(x, "sum", lengths=i),
        lambda: torch.segment_reduce(x, "sum", lengths=i - 1 + (i == 3) * 2),
        lambda: torch.segment_reduce(x, "sum", lengths=i, axis=1),
        lambda: F.one_hot(i.int(), 4),
        lambda: F.one_hot(i[:0]),
    ]
    if device == "cpu":
        calls += [lambda: F.one_hot(i, 3), lambda: F.one_hot(-i), lambda: x[:0].index_add(0, i, x)]
    for call in calls:
        expected = outcome_of(call)
        with gemcut.enabled():
            assert outcome_of(call) == expected


def test_small_tensors_of_no_dimensions_or_no_elements(device):
    x, scalar = torch.arange(6.0, device=device).view(2, 3), torch.tensor(7.0, device=device)
    zero, none = torch.tensor(0, device=device), torch.zeros(0, dtype=torch.long, device=device)
    for operator, call in [
        ("index_put", lambda: x.index_put((none,), x[:0])),
        ("index_put", lambda: x[0].cdouble().index_put((zero,), scalar.cdouble())),
        ("scatter", lambda: scalar.scatter(0, zero, scalar + 1)),
        ("scatter_add", lambda: scalar.scatter_add(0, zero.expand(3), x[1])),
        ("scatter_add", lambda: x[0].scatter_add(0, none, x[1])),
        ("scatter_reduce", lambda: scalar.scatter_reduce(0, zero, scalar + 1, "mean")),
        ("index_add", lambda: scalar.index_add(0, zero, scalar)),
        ("index_add", lambda: x[:0].index_add(0, none, x[:0])),
        ("index_fill", lambda: x.index_fill(1, zero, 9)),
        ("embedding_dense_backward", lambda: embedding_backward(x[:0], none, 4, -1, False)),
        ("embedding_dense_backward", lambda: embedding_backward(x[1], zero, 4, -1, False)),
        ("one_hot", lambda: F.one_hot(none, 3)),
    ]:
        with taking_small_calls(only=()):
            assert_gives_like_stock(operator, call)


def test_small_outs_keep_their_strides_and_gaps(device):
    x, index = torch.randn(4, 5, device=device), torch.tensor([3, 0, 2, 1], device=device)
    canvas = x.new_zeros(5, 8)
    with ours("index_add"):
        torch.index_add(x, 0, index, x, out=canvas[:, ::2].T)
        resized = torch.index_add(x, 0, index, x, out=x.new_empty(0))
    assert canvas[:, ::2].T.equal(x.index_add(0, index, x))
    assert resized.equal(canvas[:, ::2].T)
    assert not canvas[:, 1::2].any()


def test_stocks_warnings_of_new_and_deprecated_forms_still_come():
    code = """
import torch, gemcut
gemcut.enable()
x, i = torch.ones(2), torch.arange(2)
print(x.index_reduce(0, i, x, "amax").scatter(0, i, x, reduce="add").tolist())
print(gemcut.stats()["index_reduce"]["calls"], gemcut.stats()["scatter"]["calls"])
"""
    done, stocks = (run_python("-c", code, GEMCUT_DISABLE=off) for off in (0, 1))
    assert done.stdout == "[2.0, 2.0]\n1 1\n"
    assert done.stderr == stocks.stderr


def test_a_bad_index_fails_an_assertion_on_the_device_and_the_call_does_not_wait(gpu):
    code = """
import sys, torch, gemcut
gemcut.enable()
x, i = torch.ones(300, 8, device="cuda"), torch.arange(2000, device="cuda") % 300
v = torch.ones(2000, 8, device="cuda")
eval(sys.argv[1])  # Loading a kernel waits.
i[77] = -3000
gemcut.reset_stats()
torch.cuda.set_sync_debug_mode("error")
eval(sys.argv[1])
print(sum(each["calls"] for each in gemcut.stats().values()))
torch.cuda.set_sync_debug_mode("default")
torch.cuda.synchronize()
"""
    for call in ["x.index_put_((i,), v, True)", "x.index_add_(0, i, v)"]:
        done = run_python("-c", code, call)
        assert done.stdout.split()[:1] == ["1"], done.stderr
        assert "device-side assert" in done.stderr


@each_write
def test_gradients(device, operator):
    x, source = (torch.randn(n, 3, device=device).double().requires_grad_() for n in (6, 4))
    index = torch.tensor([3, 0, 5, 1], device=device)
    with gemcut.enabled(), counting() as counted:
        assert torch.autograd.gradcheck(
            lambda x, source: WRITES[operator](x.clone(), index, source), (x, source)
        )
    assert counted[operator, "calls"] > 0


@each_sum
def test_peak_memory_is_little_above_stocks(gpu, operator):
    for width in (1, 16):
        x, source = (torch.randn(n, width, device=gpu) for n in (1 << 16, 1 << 23))
        index = torch.randint(1 << 16, (1 << 23,), device=gpu)
        stocks = peak_bytes(lambda: SUMS[operator](x, index, source))  # noqa: B023
        with ours(operator):
            assert peak_bytes(lambda: SUMS[operator](x, index, source)) <= stocks + (16 << 20)  # noqa: B023


@pytest.mark.huge
def test_past_2_to_the_31_elements(device):
    size = 2**31 + 4096
    x = torch.zeros(size, dtype=torch.uint8, device=device)
    places = torch.tensor([size - 1, size - 3, size - 1], device=device)
    rows = torch.arange(size // 4096 - 1, -1, -1, device=device)
    source = torch.zeros_like(x).view(-1, 4096)
    source[0, -2] = source[-1, 0] = 9
    with ours("index_put", "index_add", "scatter_add", "index_fill"):
        x.index_put_((places,), x.new_ones(3), accumulate=True)
        x.view(-1, 4096).index_add_(0, rows, source)
        assert (x[-3:].tolist(), x[0].item()) == ([1, 9, 2], 9)
        x.view(-1, 4096).scatter_add_(0, rows[:, None].expand_as(source), source)
        x.index_fill_(0, places, 5)
    assert x[-3:].tolist() == [5, 18, 5]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="PyTorch Geometric needs TorchScript")
def test_a_graph_network_trains_to_stocks_weights_on_the_cpu():
    geometric = pytest.importorskip("torch_geometric.nn.models")
    edges, x = torch.randint(3000, (2, 60_000)), torch.randn(3000, 32)
    labels, is_known = torch.randint(7, (3000,)), torch.rand(3000) < 0.3

    def trained():
        torch.manual_seed(1)
        model = geometric.GCN(32, 16, num_layers=2, out_channels=7, dropout=0.5)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for _ in range(10):
            optimizer.zero_grad()
            F.cross_entropy(model(x, edges)[is_known], labels[is_known]).backward()
            optimizer.step()
        return torch.nn.utils.parameters_to_vector(model.parameters())

    expected = trained()
    with gemcut.enabled(), counting() as counted:
        assert_same_bits(trained(), expected)
    for operator in ("scatter_add", "index_add", "index_by_mask", "index_put_by_mask"):
        assert counted[operator, "calls"] >= 10
    assert math.isfinite(expected.sum().item())
