"""Strict mode: stock's bits, with no more left to stock than ties could change."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gemcut
from every_operator import SCATTERS_IN_ANY_ORDER, distinct, each_operator, seeded_results_of
from support import FLOATS, INTEGERS, assert_same_bits, counting, make, tied

# With these operands. The others are sorts, which a GPU runs stably, or have no open ties.
OPEN_ON_A_GPU = {
    *("topk", "kthvalue", "median", "mode", "nanmedian", "quantile", "nanquantile"),
    *("min", "amax", "amin", "aminmax", "unique", "unique_consecutive"),
    *SCATTERS_IN_ANY_ORDER,
}


def strictly(call):
    """Checks the bits, and returns the verdicts."""
    expected = call()
    with gemcut.enabled(strict=True), counting() as counted:
        actual = call()
    pairs = (each if isinstance(each, tuple) else (each,) for each in (actual, expected))
    for pair in zip(*pairs, strict=True):
        assert_same_bits(*pair)
    return {verdict for (operator, verdict) in counted if operator != "gather"}


@each_operator
def test_ties_come_out_as_stocks(device, operator):
    if device == "cuda" and operator in ("kthvalue", "median"):
        pytest.skip("stock's own threads race there")
    x = tied((50, 300), device)
    verdicts = strictly(lambda: seeded_results_of(operator, x))
    if device == "cuda":
        assert ("strict" in verdicts) == (operator in OPEN_ON_A_GPU)


@each_operator
def test_without_ties_the_cpu_keeps_every_call(operator):
    x = distinct((50, 300), "cpu")
    assert strictly(lambda: seeded_results_of(operator, x)) <= {"calls"}


ROW_CALLS = {
    "sort": lambda x, dim, k: x.sort(dim, descending=k % 2 == 0),
    "argsort": lambda x, dim, k: x.argsort(dim, descending=k % 2 == 0),
    "topk": lambda x, dim, k: x.topk(k, dim, largest=k % 2 == 0, sorted=k % 3 > 0),
    "kthvalue": lambda x, dim, k: x.kthvalue(k, dim, keepdim=k % 2 == 0),
    "median": lambda x, dim, k: x.median(dim),
    "nanmedian": lambda x, dim, k: x.nanmedian(dim, keepdim=k % 2 == 0),
    "mode": lambda x, dim, k: x.mode(dim),
    "amax": lambda x, dim, k: x.amax(dim),
}


@pytest.mark.parametrize("operator", ROW_CALLS)
@settings(max_examples=80)
@given(data=st.data())
def test_any_mix_of_tied_rows_gives_stocks_bits(operator, data):
    dtype = data.draw(st.sampled_from(FLOATS + INTEGERS))
    length = data.draw(st.sampled_from([1, 2, 16, 17, 33, 100, 700, 3000]))
    x = torch.rand(3, 4, length).argsort().sub(length // 2).to(dtype)
    rows = x.view(-1, length)
    for row in data.draw(st.sets(st.integers(0, 11), max_size=7)):
        kind = data.draw(st.sampled_from(["few", "special", "pair", "nan", "one nan"]))
        if kind in ("few", "special"):
            rows[row] = make((length,), dtype, kind, seed=row)
        elif kind == "pair" or not dtype.is_floating_point:
            rows[row, 0] = rows[row].max()
        else:
            rows[row, : length if kind == "nan" else 1] = -math.nan
    dim = data.draw(st.integers(0, 2))
    x = data.draw(st.sampled_from([x.movedim(2, dim), x.movedim(2, dim).contiguous()]))
    k = data.draw(st.sampled_from([1, min(2, length), (length + 1) // 2, length]))
    strictly(lambda: ROW_CALLS[operator](x, dim, k))


@pytest.mark.parametrize("operator", ["sort", "argsort", "topk", "kthvalue", "mode"])
def test_one_tied_row_goes_to_stock_alone_and_counts_as_a_fallback(operator, caplog):
    x = distinct((9, 200), "cpu").requires_grad_()
    with torch.no_grad():
        x[4] = 1
    with caplog.at_level("DEBUG", "gemcut"):
        assert strictly(lambda: ROW_CALLS[operator](x, 1, 5)) == {"strict"}
    assert caplog.messages == [
        f"{operator} float32[9, 200] on cpu: some rows left to stock (strict)"
    ]


def test_a_tie_that_the_result_does_not_reach_is_kept():
    x = torch.cat([torch.zeros(90), torch.arange(1.0, 11)])
    assert strictly(lambda: x.topk(10)) == strictly(lambda: x.kthvalue(91)) == {"calls"}
    assert strictly(lambda: x.topk(11)) == strictly(lambda: x.kthvalue(90)) == {"strict"}
    assert strictly(lambda: (x.amin(), x.median(), x.unique())) == {"calls"}
    x[0] = -0.0
    assert strictly(x.amax) == {"calls"}
    assert strictly(x.amin) == {"strict"}


def test_sorts_that_stock_runs_stably_are_kept(device):
    x = torch.randint(3, (40_000,), device=device)
    rows = x.view(-1, 16 if device == "cpu" else 40)
    assert strictly(lambda: (*x.sort(stable=True), *rows.sort(), rows.argsort())) == {"calls"}
    if device == "cuda" or "FBGEMM" in torch.__config__.show():
        assert strictly(x.sort) == {"calls"}
    assert strictly(x.view(-1, 20).sort) == {"strict"}


@pytest.mark.parametrize("length", [33, 128, 129, 4096, 4097, 70_000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_a_gpus_longer_sorts_are_kept_with_no_wait(gpu, length, dtype):
    x = tied((5, length), gpu).to(dtype)
    for dim, rows in (1, x), (0, x.T):
        assert strictly(lambda dim=dim, rows=rows: (*rows.sort(dim), *rows.sort(dim, True))) == {
            "calls"
        }
    torch.cuda.set_sync_debug_mode("error")
    try:
        with gemcut.enabled(strict=True):
            x.sort(), x.topk(3)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    "call", [torch.msort, lambda x: x.quantile(0.3)], ids=["msort", "quantile"]
)
def test_a_gradient_goes_where_stocks_does(device, call):
    x = tied((300,), device).requires_grad_()
    strictly(lambda: torch.autograd.grad((call(x) * torch.arange(300.0, device=device)).sum(), x))
