"""Check mode. In every test, an unexpected difference from stock is an error."""

import contextlib
import json
import logging
import re
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gemcut
from every_operator import each_operator, seeded_results_of
from gemcut._report import observer
from support import (
    FLOATS,
    INTEGERS,
    WIDE_UNSIGNED,
    assert_same_bits,
    counting,
    dims_of,
    make,
    run_python,
    strided_tensors,
    taking_small_calls,
    tied,
)


@contextlib.contextmanager
def checking():
    """Yields the calls that ran, as the summary would hear of them."""
    calls, logger = [], logging.getLogger("gemcut")
    logger.setLevel(logging.DEBUG)
    try:
        with (
            mock.patch.object(observer, "_write", lambda call, *_: calls.append(call)),
            gemcut.enabled(check=True),
        ):
            yield calls
    finally:
        logger.setLevel(logging.NOTSET)


@each_operator
def test_ties_are_no_difference(device, operator):
    x = tied((50, 300), device)
    with gemcut.enabled(check=True), counting() as counted:
        seeded_results_of(operator, x)
    assert counted == {(operator, "calls"): 1}


@settings(max_examples=60)
@given(data=st.data())
def test_layouts_dtypes_and_out_forms_are_no_difference(device, data):
    kinds = ["bell", "few"] if device == "cpu" else ["bell"]  # CUDA misplaces negative NaNs.
    x = data.draw(strided_tensors(FLOATS + INTEGERS, device, min_size=1, kinds=kinds))
    dim, keepdim = data.draw(dims_of(x)), data.draw(st.booleans())
    k = data.draw(st.integers(1, x.shape[dim] if x.dim() else 1))
    with checking() as calls:
        for call in (
            lambda **out: torch.sort(x, dim, keepdim, **out),
            lambda **out: torch.topk(x, k, dim, sorted=keepdim, **out),
            lambda **out: torch.kthvalue(x, k, dim, keepdim, **out),
            lambda **out: torch.nanmedian(x, dim, keepdim, **out),
            lambda **out: torch.max(x, dim, keepdim, **out),
            lambda **out: torch.mode(x, dim, keepdim, **out),
            lambda **out: torch.cummin(x, dim, **out),
        ):
            call(out=tuple(call()))
    count = 14 if x.dim() else 13  # Stock's cummin fills a 0-dim out= by itself.
    assert [(call.verdict, call.difference) for call in calls] == [("calls", "")] * count


def test_an_input_that_the_call_overwrites_is_no_difference(device):
    x = torch.randn(200_000, 3, device=device)
    with checking() as calls, taking_small_calls(check=True):
        torch.mul(x, x[0].clone(), out=x)
    assert [call.difference for call in calls if call.operator == "mul"] == [""]


@pytest.mark.parametrize("dtype", [torch.bool, *WIDE_UNSIGNED, torch.complex128], ids=str)
def test_unusual_dtypes_can_be_checked(dtype):
    x = torch.randint(3, (5, 40)).to(dtype)
    with gemcut.enabled(check=True), counting() as counted:
        x.mT.triu() if dtype.is_complex else x.sort()
    assert list(counted.values()) == [1]


def test_nans_among_unique_values_are_ties(device):
    x = tied((3000,), device).log().log().abs()
    with gemcut.enabled(check=True), counting() as counted:
        x.unique(return_inverse=True, return_counts=True)
    assert counted == {("unique", "calls"): 1}


@pytest.mark.parametrize("is_own", [False, True])
def test_checking_leaves_the_random_stream_as_it_would_be(device, is_own):
    def draws():
        torch.manual_seed(3)
        generator = torch.Generator(device).manual_seed(4) if is_own else None
        return [
            torch.randperm(999, generator=generator, device=device).tolist(),
            torch.ones(2, 50, device=device).multinomial(5, generator=generator).tolist(),
            torch.rand(3, generator=generator, device=device).tolist(),
            torch.rand(3, device=device).tolist(),
        ]

    expected = draws()
    with gemcut.enabled(check=True), counting() as counted:
        assert draws() == expected
    assert counted == {("randperm", "calls"): 1, ("multinomial", "calls"): 1}


def test_a_difference_is_a_warning_at_the_callers_line_and_our_result_stands(device):
    x = make((4, 6), torch.float16).to(device).mT
    with gemcut.enabled():
        expected = x.quantile(0.25, 1)
    with gemcut.enabled(check=True), pytest.warns(UserWarning, match="differs") as caught:
        assert_same_bits(x.quantile(0.25, 1), expected)
    (warning,) = caught
    assert warning.filename == __file__
    assert "quantile differs from stock: stock raises an error" in str(warning.message)
    assert (
        f"quantile.scalar(self=Tensor(dtype='float16', sizes=[6, 4], strides=[1, 6], "
        f"device='{x.device}'), q=0.25, dim=1, keepdim=False, interpolation='linear')"
    ) in str(warning.message)


FAULTY_STOCK = """
import json, warnings, torch, gemcut
x = torch.tensor([[5.0, 7, 7, 0, 1], [3, 4, 2, 2, 1]])
values, indices = torch.tensor([[7.0, 7], [4, 3]]), torch.tensor([[1, 2], [1, 0]])
order = torch.randperm(9, generator=torch.Generator().manual_seed(5))

def shuffle_and_draw_again(n, generator, out):
    torch.rand(n, generator=generator)
    return out.resize_(n).copy_(order)

library = torch.library.Library("aten", "IMPL")
library.impl("topk", lambda *_: answer, "CPU")
library.impl("max.dim", lambda *_: answer, "CPU")
library.impl("randperm.generator_out", shuffle_and_draw_again, "CPU")
library.impl("mode", lambda *_: answer, "CPU")
library.impl("triu_", lambda x, *_: x.mul_(0), "CPU")
library.impl("_cummax_helper", lambda x, v, i, dim: (v.copy_(x), i.zero_()) and None, "CPU")
gemcut.enable(check=True)

def found(call, *stocks):
    global answer
    answer = stocks
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(each.message) for each in caught)

top = lambda: x.topk(2)
print(json.dumps({
    "other tie": found(top, values, torch.tensor([[2, 1], [1, 0]])),
    "unsorted": found(lambda: x.topk(2, sorted=False), values.flip(1), indices.flip(1)),
    "other order": found(top, values.flip(1), indices.flip(1)),
    "value": found(top, values + torch.eye(2), indices),
    "index": found(top, values, torch.tensor([[1, 2], [1, 2]])),
    "repeat": found(top, values, torch.tensor([[1, 1], [1, 0]])),
    "dtype": found(top, values.double(), indices),
    "sizes": found(top, values[:1], indices[:1]),
    "strides": found(top, values.mT.contiguous().mT, indices),
    "fixed tie": found(lambda: x.max(1), torch.tensor([7.0, 4]), torch.tensor([2, 1])),
    "other mode index": found(lambda: x.mode(), torch.tensor([7.0, 2]), torch.tensor([2, 3])),
    "mode": found(lambda: x.mode(), torch.tensor([7.0, 4]), torch.tensor([2, 1])),
    "generator": found(lambda: torch.randperm(9, generator=torch.Generator().manual_seed(5))),
    "in place": found(lambda: x.clone().triu_()),
    "helper": found(lambda: x.cummax(1)),
}))
"""


def test_each_kind_of_difference_is_found():
    done = run_python("-c", FAULTY_STOCK)
    found = json.loads(done.stdout or "{}")
    for case, words in {
        "other order": "result 0 differs in 2 of 4",
        "value": "result 0 differs in 2 of 4 elements, first at number 0",
        "index": "result 1 differs in 1 of 4 elements, first at number 3",
        "repeat": "an index is repeated",
        "dtype": "has dtype Float where stock's has Double",
        "sizes": "has sizes [2, 2] where stock's has [1, 2]",
        "strides": "has strides [2, 1] where stock's has [1, 2]",
        "fixed tie": "max differs from stock: result 1",
        "mode": "mode differs from stock: result 0",
        "generator": "the generator is left in another state",
        "in place": "triu_ differs from stock: result 0",
        "helper": "cummax differs from stock: result 0",
    }.items():
        assert words in found.get(case, ""), done.stderr
    assert found["other tie"] == found["unsorted"] == found["other mode index"] == ""


def test_calls_whose_ties_came_out_differently_are_noted():
    x = torch.ones(50)
    assert x.argsort().tolist() != list(range(50))
    with checking() as calls:
        x.argsort(), x.argsort(stable=True), torch.randperm(50).argsort()
    assert [(call.difference, call.ties_differ) for call in calls] == [("", True)] + [
        ("", False)
    ] * 3


def test_the_summary_names_the_lines_of_such_ties_and_strict_has_none(tmp_path):
    program = tmp_path / "program.py"
    program.write_text("import torch\nfor _ in range(3):\n    torch.ones(50).argsort()\n")
    said = run_python("-m", "gemcut", "run", "--check", program).stderr
    assert re.search(
        r"0 differed\n.*in 3 of them, ties.*--strict.*\n  3 x argsort at program.py:3", said
    )
    assert "ties" not in run_python("-m", "gemcut", "run", "--check", "--strict", program).stderr
