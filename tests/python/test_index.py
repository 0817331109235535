"""The index family under PyTorch: against NumPy for values, and against stock for all else."""

import math
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import gemcut
from support import (
    FLOATS,
    INTEGERS,
    WIDE_UNSIGNED,
    assert_same_bits,
    assert_same_strides,
    bits,
    counting,
    falling_back,
    indices_for,
    make,
    ours,
    outcome_of,
    peak_bytes,
    run_python,
    shapes,
    strided_tensors,
)

DTYPES = [torch.bool, *INTEGERS, *FLOATS]

# Each takes a matrix and indices below 4, and gives the same for NumPy's arrays.
FORMS = {
    "index": (lambda x, i: x[i], lambda a, i: a[i]),
    "index_select": (lambda x, i: x.index_select(1, i), lambda a, i: a[:, i]),
    "embedding": (lambda x, i: F.embedding(i[None], x), lambda a, i: a[i[None]]),
    "gather": (lambda x, i: x.gather(0, i[:, None].expand(-1, 3)), lambda a, i: a[i, :3]),
    "take": (lambda x, i: x.take(i), lambda a, i: a.reshape(-1, *a.shape[2:])[i]),
    "take_along_dim": (lambda x, i: x.take_along_dim(i[None], 1), lambda a, i: a[:, i]),
    "repeat_interleave": (lambda x, i: x.repeat_interleave(i, 0), lambda a, i: a.repeat(i, 0)),
}
each_form = pytest.mark.parametrize("operator", FORMS)


def assert_like_stock(operator, call):
    expected = call()
    with ours(operator):
        actual = call()
    assert_same_strides(actual, expected)
    if operator in ("gather", "take_along_dim") and actual.dtype in (torch.half, torch.bfloat16):
        # Stock may lose a NaN's payload.
        actual, expected = (each.where(~each.isnan(), math.nan) for each in (actual, expected))
    assert_same_bits(actual, expected)


def small_tensors(device):
    return strided_tensors(DTYPES, device, min_size=1).filter(lambda x: x.dim() > 0)


@settings(max_examples=400)
@given(data=st.data())
def test_subscripts_in_any_layout(device, data):
    sizes = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=5))
    order = data.draw(st.permutations(range(len(sizes))))
    x = make(sizes, data.draw(st.sampled_from(DTYPES)), "any bits").to(device).permute(order)
    x = data.draw(st.sampled_from([x, x.contiguous(), x[:1].expand(x.shape), x[..., ::2]]))
    dims = data.draw(st.sets(st.integers(0, x.dim() - 1), min_size=1))
    shape = data.draw(shapes)
    subscript = [None] * x.dim()
    for dim in dims:
        own = [data.draw(st.sampled_from([n, n, 1])) for n in shape]
        own = own[data.draw(st.integers(0, len(own))) :] if dim != min(dims) else shape
        subscript[dim] = data.draw(indices_for(own, -x.shape[dim], x.shape[dim], device))
    assert_like_stock("index", lambda: torch.ops.aten.index(x, subscript))


@settings(max_examples=150)
@given(data=st.data())
def test_lookups_along_a_dim_in_any_layout(device, data):
    x = data.draw(small_tensors(device))
    dim = data.draw(st.integers(-x.dim(), x.dim() - 1))
    length, count = x.shape[dim], data.draw(st.integers(1, 40))
    row = data.draw(indices_for([count], 0, length, device))
    assert_like_stock("index_select", lambda: x.index_select(dim, row))

    shape = [data.draw(st.sampled_from([n, n, 1, (n + 1) // 2])) for n in x.shape]
    shape[dim] = count
    index = data.draw(indices_for(shape, 0, length, device))
    assert_like_stock("gather", lambda: x.gather(dim, index))

    shape = [data.draw(st.sampled_from([n, 1] if n > 1 else [1, 3])) for n in x.shape]
    shape[dim] = count
    index = data.draw(indices_for(shape, -3 * length, 3 * length, device, [torch.int64]))
    assert_like_stock("take_along_dim", lambda: x.take_along_dim(index, dim))

    counts = data.draw(indices_for(data.draw(st.sampled_from([[length], [1], []])), 0, 4, device))
    assert_like_stock("repeat_interleave", lambda: x.repeat_interleave(counts, dim))


@given(data=st.data())
def test_flat_lookups_in_any_layout(device, data):
    x = data.draw(strided_tensors(DTYPES, device, min_size=1))
    index = data.draw(indices_for(data.draw(shapes), -x.numel(), x.numel(), device, [torch.int64]))
    assert_like_stock("take", lambda: x.take(index))
    assert_like_stock("take", lambda: torch.take(x, index, out=x.new_empty(0)))
    counts = data.draw(indices_for([x.numel()], 0, 4, device))
    assert_like_stock("repeat_interleave", lambda: x.repeat_interleave(counts))
    assert_like_stock("repeat_interleave", lambda: torch.repeat_interleave(counts))
    if x.dim() == 2:
        index = data.draw(indices_for(data.draw(shapes), 0, len(x), device))
        assert_like_stock("embedding", lambda: F.embedding(index, x))


@each_form
@pytest.mark.parametrize(
    "dtype",
    [*FLOATS, *INTEGERS, *WIDE_UNSIGNED, torch.float8_e5m2, torch.complex64, torch.complex128],
    ids=str,
)
def test_small_tensors_of_every_dtype_keep_their_bits(device, operator, dtype):
    raw = make((6, 5, dtype.itemsize), torch.uint8, "any bits")
    index = torch.tensor([3, 0, 0, 2, 1])
    on_tensors, on_arrays = FORMS[operator]
    with ours(operator):
        result = on_tensors(raw.to(device).view(dtype)[..., 0].mT, index.to(device))
    expected = on_arrays(raw.numpy().transpose(1, 0, 2), index.numpy())
    assert result.dtype == dtype
    np.testing.assert_array_equal(
        bits(result.contiguous()[..., None].view(torch.uint8)), expected.view(np.int8)
    )


@each_form
def test_bools_other_than_one_come_out_as_stocks_do(device, operator):
    x = make((5, 6), torch.uint8, "any bits").to(device).view(torch.bool)
    index = torch.tensor([3, 0, 0, 2, 1], device=device)
    assert_like_stock(operator, lambda: FORMS[operator][0](x, index))


@pytest.mark.parametrize("n", [4, 3001])
def test_index_tensors_around_a_slice(device, n):
    a = np.random.default_rng(0).random((3, 11, 6, 13))
    rows, columns = np.random.default_rng(1).integers(-11, 11, (n, 1)), np.array([-13, 12])
    x, i, j = (torch.from_numpy(each).to(device) for each in (a, rows, columns))
    with ours("index"):
        apart, together = x[:, i, :, j], x[:, :, i % 6, j]
    np.testing.assert_array_equal(apart.cpu(), a[:, rows, :, columns])
    np.testing.assert_array_equal(together.cpu(), a[:, :, rows % 6, columns])


def test_small_tensors_of_no_dimensions_or_no_elements(device):
    x, scalar = torch.arange(6.0, device=device).view(2, 3), torch.tensor(7.0, device=device)
    zero, none = torch.tensor(0, device=device), torch.zeros(0, dtype=torch.long, device=device)
    for operator, call in [
        ("index", lambda: x[none]),
        ("index", lambda: x[:0][none]),
        ("index", lambda: x[[1, 0], [2, 2]]),
        ("index", lambda: x[torch.tensor([1])]),  # On the CPU, whatever the device.
        ("index_select", lambda: scalar.index_select(0, zero)),
        ("index_select", lambda: x.index_select(1, zero)),
        ("index_select", lambda: x.index_select(1, none)),
        ("embedding", lambda: F.embedding(zero, x)),
        ("gather", lambda: scalar.gather(0, zero.expand(3))),
        ("gather", lambda: x[0].gather(0, zero)),
        ("take", lambda: scalar.take(zero)),
        ("take", lambda: x[:0].take(none)),
        ("repeat_interleave", lambda: scalar.repeat_interleave(zero + 3)),
        ("repeat_interleave", lambda: x.repeat_interleave(zero, 1)),
        ("repeat_interleave", lambda: x[:0].repeat_interleave(none, 0)),
    ]:
        assert_like_stock(operator, call)


OUT_FORMS = {
    "index": lambda x, i, out: torch.ops.aten.index.Tensor_out(x, [None, i], out=out),
    "index_select": lambda x, i, out: torch.index_select(x, 1, i, out=out),
    "gather": lambda x, i, out: torch.gather(x, 1, i.expand(4, -1), out=out),
    "take": lambda x, i, out: torch.take(x, i.expand(4, -1), out=out),
    "take_along_dim": lambda x, i, out: torch.take_along_dim(x, i[None], 1, out=out),
}


@pytest.mark.parametrize("operator", OUT_FORMS)
def test_out_keeps_its_strides_and_gaps_or_is_resized(device, operator, capfd):
    x, index = torch.randn(4, 5, device=device), torch.tensor([4, 0, 4], device=device)
    call = OUT_FORMS[operator]
    expected = call(x, index, x.new_empty(0))
    canvas = x.new_zeros(3, 8)
    with ours(operator), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        call(x, index, canvas[:, ::2].T)
        resized = call(x, index, x.new_empty(2))
    # Under torch.ops, PyTorch prints its warnings itself.
    assert "resized" in "".join(str(each.message) for each in warned) + capfd.readouterr().err
    assert canvas._version == 1
    assert canvas[:, ::2].T.equal(expected)
    assert not canvas[:, 1::2].any()
    assert resized.equal(expected)
    with falling_back(operator, "arguments"), pytest.raises(RuntimeError):
        call(x, index, x.new_empty(0, dtype=torch.int32))
    with falling_back(operator, "overlap"):
        outcome_of(call, x, index, x[:, :3])


@pytest.mark.parametrize("operator", sorted(set(OUT_FORMS) - {"take_along_dim"}))
def test_a_bad_index_leaves_out_as_stock_does(operator):
    x, index = torch.randn(4, 5), torch.tensor([1, 2, 77])
    outs = torch.zeros(2, 4, 3)
    expected = outcome_of(OUT_FORMS[operator], x, index, outs[0])
    with falling_back(operator, "arguments"):
        assert outcome_of(OUT_FORMS[operator], x, index, outs[1]) == expected
    assert outs[1].equal(outs[0])


@pytest.mark.parametrize("operator", sorted(set(FORMS) - {"take_along_dim", "repeat_interleave"}))
@pytest.mark.parametrize("bad", [-1, -2000, 2000, 2**32 + 3])
@pytest.mark.parametrize("count", [3, 50_003])
def test_a_bad_index_raises_stocks_error_on_the_cpu(operator, bad, count):
    x, index = torch.randn(40, 24), torch.randint(4, (count,))
    index[-1] = bad
    call = FORMS[operator][0]
    expected = outcome_of(lambda: call(x, index).sum())
    with gemcut.enabled():
        assert outcome_of(lambda: call(x, index).sum()) == expected
    assert isinstance(expected, str) == (bad == -1 and operator in ("index", "take"))


def test_bad_arguments_raise_stocks_errors(device):
    x, i = torch.randn(4, 5, device=device), torch.tensor([1, 0, 1, 2], device=device)
    calls = [
        lambda: x[i, i[:3]],
        lambda: x[i.float()],
        lambda: x[:0][i],
        lambda: torch.ops.aten.index(x, [i, i, i]),
        lambda: x.index_select(2, i),
        lambda: x.index_select(0, i[None]),
        lambda: x[0, 0].index_select(0, i),
        lambda: F.embedding(i, x[0]),
        lambda: x.gather(0, i),
        lambda: x.gather(1, i.expand(9, 4)),
        lambda: x.take(i.int()),
        lambda: x[:0].take(i),
        lambda: x.take_along_dim(i, 0),
        lambda: x.take_along_dim(i.expand(3, 4), 1),
        lambda: x.repeat_interleave(i, 1),
        lambda: x.repeat_interleave(-i, 0),
        lambda: x.repeat_interleave(i[None], 0),
    ]
    if device == "cpu":
        calls += [lambda: x.repeat_interleave(i, 0, output_size=5), lambda: x[:, :0][i + 9]]
    for call in calls:
        expected = outcome_of(call)
        with gemcut.enabled():
            assert outcome_of(call) == expected


def test_a_bad_index_fails_an_assertion_on_the_device_and_the_call_does_not_wait(gpu):
    code = """
import sys, torch, gemcut
gemcut.enable()
x, i = torch.ones(300, 2048, device="cuda"), torch.arange(2000, device="cuda") % 300
i[77] = -3000
torch.cuda.set_sync_debug_mode("error")
eval(sys.argv[1])
print(sum(each["calls"] for each in gemcut.stats().values()))
torch.cuda.set_sync_debug_mode("default")
torch.cuda.synchronize()
"""
    for call in ["x[i]", "x.index_select(1, i)", "torch.repeat_interleave(i, output_size=9)"]:
        done = run_python("-c", code, call)
        assert done.stdout.split()[:1] == ["1"], done.stderr
        assert "device-side assert" in done.stderr


@each_form
def test_gradients_are_stocks(device, operator):
    x = torch.randn(5, 6, device=device, dtype=torch.float64, requires_grad=True)
    index = torch.tensor([3, 0, 0, 2, 1], device=device)
    with gemcut.enabled(), counting() as counted:
        assert torch.autograd.gradcheck(lambda x: FORMS[operator][0](x, index), x, nondet_tol=1e-9)
    assert counted[operator, "calls"] > 0


@each_form
def test_pending_conjugations_and_negations_are_applied(device, operator):
    z = torch.randn(5, 6, device=device, dtype=torch.complex64).conj()
    index = torch.tensor([-3, 0, 0, -2, -1], device=device)._neg_view()
    if operator == "repeat_interleave":  # Stock takes the counts' signs as they are stored.
        index = index.resolve_neg()
    for x in (z, z.imag):
        expected = FORMS[operator][0](x, index)
        with gemcut.enabled():
            assert FORMS[operator][0](x, index).equal(expected)


@each_form
def test_scratch_does_not_grow_with_the_result(gpu, operator):
    count = 1 << 22
    x = torch.randn((count, 4) if operator == "repeat_interleave" else (4, 4), device=gpu)
    index = torch.randint(4, (count,), device=gpu)
    with ours(operator):
        size = FORMS[operator][0](x, index).nbytes
        assert peak_bytes(lambda: FORMS[operator][0](x, index)) < size + (8 << 20)


@pytest.mark.huge
def test_past_2_to_the_31_elements(device):
    size = 2**31 + 4096
    x = torch.zeros(size, dtype=torch.uint8, device=device)
    x[-4096:] = torch.arange(4096, device=device) % 251
    tail = x[-4096:]
    places = torch.arange(size - 4096, size, device=device)
    with ours("index", "index_select", "take", "gather", "repeat_interleave"):
        assert x[places].equal(tail)
        assert x.view(-1, 2).T.take(places // 2 + places % 2 * (size // 2)).equal(tail)
        rows = torch.arange(size // 4096 - 1, -1, -1, device=device, dtype=torch.int32)
        assert x.view(-1, 4096).index_select(0, rows)[0].equal(tail)
        last = places[-1:].expand(size)
        assert x.gather(0, last)[-3:].tolist() == [4095 % 251] * 3
        counts = torch.tensor([size - 2, 2], device=device)
        assert tail[1:3].repeat_interleave(counts)[-3:].tolist() == [1, 2, 2]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="PyTorch Geometric needs TorchScript")
def test_graph_attention_runs_on_our_gather_with_stocks_result(device):
    geometric = pytest.importorskip("torch_geometric.nn")
    edges, x = torch.randint(500, (2, 8000), device=device), torch.randn(500, 32, device=device)
    layer = geometric.GATConv(32, 8, heads=4).to(device)
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)  # Or a GPU's sums would vary.
    try:
        expected = layer(x, edges)
        with gemcut.enabled(check=True), counting() as counted:
            assert layer(x, edges).equal(expected)
    finally:
        torch.use_deterministic_algorithms(was_deterministic)
    assert counted["index_select", "calls"] >= 4
    assert math.isfinite(expected.sum().item())


def test_take_unravels_positions_past_2_to_the_32(device):
    rows = torch.arange(70_000, device=device)
    positions = torch.randint(70_000**2, (500,), device=device)
    with ours("take"):
        taken = rows.as_strided((70_000, 70_000), (1, 0)).take(positions)
    assert torch.equal(taken, positions // 70_000)


def test_gather_reads_expanded_int32_indices_right(device):
    x, rows = torch.randn(256, 113, 8, device=device), torch.randint(256, (59,), device=device)
    with ours("gather"):
        gathered = x.gather(0, rows.int()[:, None, None].expand(-1, 113, 8))
    assert torch.equal(gathered, x[rows])
