"""The mask family under PyTorch: against NumPy for values, and against stock for all else."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gemcut
from support import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    KINDS,
    assert_gives_like_stock,
    assert_writes_like_stock,
    counting,
    falling_back,
    laid_out,
    make,
    narrower,
    ours,
    outcome_of,
    peak_bytes,
    run_python,
    strided_tensors,
    values,
)

REALS = [torch.bool, *INTEGERS, *FLOATS]
dtypes = st.sampled_from([*REALS, *COMPLEX])


@st.composite
def sizes(draw, least_rank=0):
    shape = draw(
        st.lists(st.sampled_from([1, 2, 2, 3, 3, 4, 5, 0]), min_size=least_rank, max_size=4)
    )
    if shape:
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.sampled_from([2, 7, 16, 70, 1100]))
    return shape


def masks(shape, device):
    shares = st.sampled_from([0.5, 0.5, 0.05, 0.95, 0, 1])
    fractions = torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))
    return shares.flatmap(lambda share: laid_out((fractions < share).to(device)))


@settings(max_examples=250)
@given(data=st.data())
def test_subscripts_in_any_layout(device, data):
    shape, dtype = data.draw(sizes(1)), data.draw(dtypes)
    dim = data.draw(st.integers(0, len(shape) - 1))
    mask = data.draw(masks(shape[dim : data.draw(st.integers(dim + 1, len(shape)))], device))
    subscript = [*[None] * dim, mask]
    x = data.draw(values(shape, dtype, device))
    assert_gives_like_stock("index_by_mask", lambda: torch.ops.aten.index(x, subscript))

    own = data.draw(narrower(torch.ops.aten.index(x, subscript).shape))
    source = data.draw(values(own, dtype, device))
    accumulates = not dtype.is_complex and data.draw(st.booleans())
    assert_writes_like_stock(
        "index_put_by_mask",
        data.draw(values(shape, dtype, device, may_repeat=False)),
        lambda x: torch.ops.aten.index_put_(x, subscript, source, accumulates),
    )


@settings(max_examples=250)
@given(data=st.data())
def test_broadcast_masks_in_any_layout(device, data):
    shape, dtype = data.draw(sizes()), data.draw(dtypes)
    mask = data.draw(masks(data.draw(narrower(shape)), device))
    x = data.draw(values(data.draw(narrower(shape)), dtype, device))
    assert_gives_like_stock("masked_select", lambda: x.masked_select(mask))
    number = data.draw(st.sampled_from([3, True, 2.5, torch.tensor(7), x.new_ones(())]))
    assert_gives_like_stock("masked_fill", lambda: x.masked_fill(mask, number))

    other_dtype = data.draw(st.just(dtype) | dtypes)
    if {dtype, other_dtype} & set(COMPLEX) and torch.half in (dtype, other_dtype):
        other_dtype = dtype  # Together they may make a complex32.
    other = data.draw(values(data.draw(narrower(shape)), other_dtype, device))
    assert_gives_like_stock("where", lambda: torch.where(mask, x, other))
    assert_gives_like_stock("where", lambda: torch.where(mask, 2, x))

    target = data.draw(values(shape, dtype, device, may_repeat=False))
    assert_writes_like_stock("masked_fill", target, lambda x: x.masked_fill_(mask, number))
    count = int(mask.expand(shape).sum()) + data.draw(st.integers(0, 3))
    source = data.draw(values(data.draw(st.sampled_from([[count], [2, count]])), dtype, device))
    assert_writes_like_stock("masked_scatter", target, lambda x: x.masked_scatter_(mask, source))


@settings(max_examples=200)
@given(data=st.data())
def test_truths_in_any_layout(device, data):
    shape = data.draw(sizes())
    x = data.draw(values(shape, data.draw(dtypes), device) | masks(shape, device))
    if x.dtype == torch.bool and data.draw(st.booleans()):
        x = x.to(data.draw(dtypes))
    assert_gives_like_stock("nonzero", x.nonzero)
    dims = data.draw(st.lists(st.integers(0, max(x.dim(), 1) - 1), min_size=1, unique=True))
    keepdim = data.draw(st.booleans())
    for name in ("any", "all"):
        reduce = getattr(x, name)
        assert_gives_like_stock(name, reduce)
        assert_gives_like_stock(name, lambda: reduce(dims[0], keepdim))  # noqa: B023
        assert_gives_like_stock(name, lambda: reduce(dims, keepdim))  # noqa: B023


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.float64], ids=str)
@pytest.mark.parametrize("columns", [8, 21, 31, 32, 33, 70])
def test_a_lone_true_is_found_in_its_own_column_alone(device, dtype, columns):
    for row, column in (0, 0), (1, columns - 1), (17, columns // 2), (38, 0), (39, columns - 1):
        padded = torch.ones(40, columns + 3, dtype=dtype, device=device)
        padded[:, :columns] = 0
        padded[row, column] = 1
        for x in padded[:, :columns], padded[:, :columns].contiguous():
            assert_gives_like_stock("any", lambda: x.any(0))  # noqa: B023


@settings(max_examples=120)
@given(data=st.data())
def test_isin_in_any_layout(device, data):
    x = data.draw(strided_tensors([*INTEGERS, *FLOATS], device))
    count = data.draw(st.sampled_from([0, 1, 3, 20, 500]))
    others = make((count,), x.dtype, data.draw(st.sampled_from(KINDS))).to(device)
    members = torch.cat([x.flatten()[:count:2], others])
    if x.dim() > 0:
        members = members.to(data.draw(st.sampled_from([x.dtype, x.dtype, torch.float64])))
    invert = data.draw(st.booleans())
    expected = (x.to(members.dtype)[..., None] == members).any(-1) != invert
    with ours("isin"):
        assert torch.isin(x, members, invert=invert).equal(expected)


@pytest.mark.parametrize("count", [13, 300_007])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_results_are_numpys(device, count, share):
    random = np.random.default_rng(0)
    a, chosen = random.random((count, 3), np.float32), random.random(count) < share
    x, mask = torch.from_numpy(a).to(device), torch.from_numpy(chosen).to(device)
    written, expected = x.clone(), a.copy()
    expected[chosen] = -a[chosen]
    ids, members = (x * 1000).long(), torch.arange(0, 1000, 7, device=device)
    with ours("index_by_mask", "index_put_by_mask", "nonzero", "any", "isin"):
        written[mask] = -x[mask]
        pairs = [
            (written, expected),
            (x.T[:, mask], a.T[:, chosen]),
            ((x < share).argwhere(), np.argwhere(a < np.float32(share))),
            ((x < share).any(1), (a < np.float32(share)).any(1)),
            (torch.isin(ids, members), np.isin(ids.cpu(), members.cpu())),
        ]
    for actual, wanted in pairs:
        np.testing.assert_array_equal(actual.cpu(), wanted)


def test_small_masks_with_bytes_other_than_one_count_once(device):
    raw = np.random.default_rng(0).choice(np.array([0, 0, 1, 2, 0x80, 0xFE], np.uint8), 3000)
    mask, x = torch.from_numpy(raw).to(device).view(torch.bool), torch.arange(3000, device=device)
    with ours():
        results = [x[mask], x.masked_select(mask), mask.nonzero()[:, 0]]
        filled = x.masked_fill(mask, -1)
    assert [each.tolist() for each in results] == [np.flatnonzero(raw).tolist()] * 3
    assert filled.tolist() == np.where(raw, -1, np.arange(3000)).tolist()


@pytest.mark.parametrize("size", [1, 40, 3000])
@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.complex64], ids=str)
def test_nonzero_static_cuts_or_fills_up(size, dtype):
    x = (torch.rand(30, 7, 9) < 0.3).to(dtype).transpose(0, 2)
    assert_gives_like_stock("nonzero", lambda: x.nonzero_static(size=size, fill_value=-7))


OUT_FORMS = {
    "index_by_mask": lambda x, out: torch.ops.aten.index.Tensor_out(x, [x[:, 0] > 0], out=out),
    "nonzero": lambda x, out: torch.nonzero(x > 0, out=out),
    "masked_select": lambda x, out: torch.masked_select(x, x > 0, out=out),
    "where": lambda x, out: torch.where(x > 0, x, -x, out=out),
    "any": lambda x, out: torch.any(x > 0, 1, out=out),
    "isin": lambda x, out: torch.isin(x, x[0], out=out),
}


@pytest.mark.parametrize("operator", OUT_FORMS)
def test_small_outs_keep_their_strides_and_gaps_or_are_resized(device, operator):
    x, call = torch.randn(9, 5, device=device), OUT_FORMS[operator]
    dtype = {"nonzero": torch.int64, "any": torch.bool, "isin": torch.bool}.get(operator, x.dtype)
    assert_gives_like_stock(operator, lambda: call(x, x.new_empty(0, dtype=dtype)))
    expected = call(x, x.new_empty(0, dtype=dtype))
    canvas = expected.new_zeros(*expected.shape, 2)
    with ours(operator):
        call(x, canvas[..., 0])
    assert canvas[..., 0].equal(expected)
    assert not canvas[..., 1].any()
    with falling_back(operator, "arguments"), pytest.raises(RuntimeError):
        call(x, x.new_empty(0, dtype=torch.int16))


def test_bad_arguments_raise_stocks_errors_and_write_nothing(device):
    x = torch.randn(4, 5, device=device)
    mask, before = x > 0, x.clone()
    calls = [
        lambda: x[mask.T],
        lambda: x[mask[0]],
        lambda: x.index_put_((mask,), x[0, :2].clone()),
        lambda: x.index_put_((mask,), x[mask].double()),
        lambda: x.index_put_((mask,), x[0, :2].clone(), accumulate=True),
        lambda: x.masked_select(mask.T),
        lambda: x.masked_select(x),
        lambda: x.masked_fill_(mask[None], 0),
        lambda: x.masked_fill_(mask, x[0].clone()),
        lambda: x.masked_fill_(mask, 1j),
        lambda: x.half().masked_fill(mask, -1e9),
        lambda: x.char().masked_fill(mask, 300),
        lambda: x.masked_scatter_(mask, x.double()),
        lambda: torch.where(x, x, x),
        lambda: torch.where(mask, x, x.T),
        lambda: x.any(2),
        lambda: x.all((0, 0)),
        lambda: torch.isin(mask, mask),
    ]
    if device == "cpu":
        calls.append(lambda: x.masked_scatter_(mask, torch.ones(2)))
    for call in calls:
        expected = outcome_of(call)
        x.copy_(before)
        with gemcut.enabled():
            assert outcome_of(call) == expected
        assert x.equal(before)


def test_what_has_no_kernel_of_ours_gives_stocks_result(device):
    x = torch.randn(4, 4, device=device)
    mask, index = x[0] > x[0].median(), torch.tensor([3, 0], device=device)
    for call in [
        lambda: x[mask, index],
        lambda: x[mask, mask],
        lambda: x[mask.cpu()],
        lambda: x[mask.byte()],
        lambda: x[mask[0]],
        lambda: x.any(()),
        lambda: x[:1].clone().expand(4, 4).masked_fill_(mask, 0),
        lambda: torch.isin(index, index, assume_unique=True),
    ]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = outcome_of(call)
            with gemcut.enabled():
                assert outcome_of(call) == expected


@pytest.mark.parametrize(
    ("only", "counted_for"),
    [
        ("mask", {"index_by_mask", "index_put_by_mask"}),
        ("index", {"index"}),
        ("index_put", {"index_put"}),
    ],
)
def test_masks_and_indices_obey_their_own_switches(only, counted_for):
    x, index = torch.arange(4.0), torch.tensor([0, 3])
    with gemcut.enabled(only=only), counting() as counted:
        x[x > 1] = x[index]
        x[index] = x[x > 0]
    assert {operator for operator, _ in counted} == counted_for
    assert x.tolist() == [1, 1, 0, 3]


def test_only_a_result_of_unknown_size_waits_for_the_gpu(gpu):
    x = torch.randn(3000, 4, device=gpu)
    mask, row = x[:, 0] > 0, x[0].clone()
    graph = torch.cuda.CUDAGraph()

    def write(x):
        x[mask] = row
        x.masked_scatter_(~mask[:, None], x * 2)
        return x.masked_fill_(x > 1, row[0])

    expected, actual = write(x.clone()), x.clone()
    with ours("index_put_by_mask", "masked_scatter", "masked_fill"):
        write(x.clone())
        with torch.cuda.graph(graph):
            write(actual)
    graph.replay()
    assert actual.equal(expected)


def test_too_short_a_source_fails_an_assertion_on_the_device(gpu):
    code = """
import torch, gemcut
gemcut.enable()
x = torch.ones(5000, device="cuda")
x.masked_scatter_(x > 0, x + 0)  # Loading a kernel waits.
gemcut.reset_stats()
x.masked_scatter_(x > 0, torch.ones(9, device="cuda"))
print(gemcut.stats()["masked_scatter"]["calls"])
torch.cuda.synchronize()
"""
    done = run_python("-c", code)
    assert done.stdout.split()[:1] == ["1"], done.stderr
    assert "device-side assert" in done.stderr


GRADIENTS = {
    "index_by_mask": lambda x, y, mask: x[mask] * y[:, mask[0]].sum(),
    "index_put_by_mask": lambda x, y, mask: x.index_put((mask,), y[mask]),
    "masked_select": lambda x, y, mask: x.masked_select(mask[0]),
    "masked_fill": lambda x, y, mask: x.masked_fill(mask, y[0, 0]),
    "masked_scatter": lambda x, y, mask: x.masked_scatter(mask, y),
    "where": lambda x, y, mask: torch.where(mask, x, y[0]),
}


@pytest.mark.parametrize("operator", GRADIENTS)
def test_gradients(device, operator):
    x, y = (torch.randn(3, 4, device=device).double().requires_grad_() for _ in "xy")
    mask = torch.arange(12, device=device).view(3, 4) % 3 > 0
    with gemcut.enabled(), counting() as counted:
        assert torch.autograd.gradcheck(GRADIENTS[operator], (x, y, mask), check_forward_ad=True)
    assert counted[operator, "calls"] > 0


def test_a_mask_takes_little_more_than_a_bit_of_scratch_for_each_element(gpu):
    x = torch.randn(1 << 12, 1 << 12, device=gpu)
    mask = x > 0
    with ours("index_by_mask", "index_put_by_mask"):
        chosen = x[mask]
        assert peak_bytes(lambda: x[mask]) < chosen.nbytes + mask.nbytes / 7
        assert peak_bytes(lambda: x.index_put_((mask,), chosen)) < mask.nbytes / 7


@pytest.mark.huge
def test_past_2_to_the_31_elements(device):
    size = 2**31 + 4096
    x = torch.ones(size, dtype=torch.uint8, device=device)
    x[-3:] = torch.tensor([7, 0, 9], device=device)
    mask = x > 0
    with ours("index_by_mask", "nonzero", "masked_fill", "index_put_by_mask", "all", "isin"):
        chosen = x[mask]
        assert (len(chosen), chosen[-2:].tolist()) == (size - 1, [7, 9])
        chosen[-1] = 5
        x[mask] = chosen
        assert x[-3:].tolist() == [7, 0, 5]
        assert not x.all()
        assert x.masked_fill(mask, 2)[-3:].tolist() == [2, 0, 2]
        found = torch.isin(x, x[-3:].clone()).view(2, -1)
        assert found.nonzero().tolist() == [[1, size // 2 - back] for back in (3, 2, 1)]
