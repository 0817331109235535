"""enable, disable, enabled and stats."""

import pytest
import torch

import gemcut
from gemcut import _operators
from support import counting, run_python

SORTS = {"sort", "argsort", "msort"}


def sorts_that_are_on():
    x = torch.tensor([2.0, 1.0], requires_grad=True)
    with counting() as counted:
        assert x.sort().values.tolist() == x.msort().tolist() == [1, 2]
        assert x.argsort().tolist() == [1, 0]
    assert set(counted.values()) <= {1}
    return {operator for operator, _ in counted}


def test_enable_and_disable():
    assert sorts_that_are_on() == set()
    gemcut.enable()
    gemcut.enable()
    assert sorts_that_are_on() == SORTS
    gemcut.disable()
    assert sorts_that_are_on() == set()


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"only": ["sort"]}, SORTS),
        ({"only": ["argsort"]}, {"argsort"}),
        ({"only": "msort"}, {"msort"}),
        ({"only": []}, set()),
        ({"exclude": ["sort"]}, set()),
        ({"only": ["select"]}, set()),
        ({"exclude": ("argsort", "msort")}, {"sort"}),
        ({"only": ["sort"], "exclude": ["msort"]}, {"sort", "argsort"}),
    ],
)
def test_a_choice_replaces_the_one_before(choice, expected):
    gemcut.enable()
    gemcut.enable(**choice)
    assert sorts_that_are_on() == expected


@pytest.mark.parametrize("keyword", ["only", "exclude"])
def test_a_misspelt_name_lists_the_valid_ones_and_changes_nothing(keyword):
    gemcut.enable(only=["msort"])
    with pytest.raises(ValueError, match=r"'srot'.*argsort.*msort"):
        gemcut.enable(**{keyword: ["sort", "srot"]})
    assert sorts_that_are_on() == {"msort"}


def test_enabled_nests_and_restores_after_an_error():
    with gemcut.enabled(only=["argsort"]):
        with pytest.raises(KeyError), gemcut.enabled():
            raise KeyError
        assert sorts_that_are_on() == {"argsort"}
    assert sorts_that_are_on() == set()


def test_enabled_decorates_a_function_that_calls_itself():
    @gemcut.enabled(exclude=["msort"])
    def descend(depth):
        if depth:
            descend(depth - 1)
        return sorts_that_are_on()

    assert sorts_that_are_on() == set()
    assert descend(2) == descend(0) == {"sort", "argsort"}
    assert sorts_that_are_on() == set()


def test_stats_is_a_snapshot_of_calls_and_fallbacks():
    before = gemcut.stats()
    with gemcut.enabled():
        torch.ones(3).sort()
        with pytest.raises(IndexError):
            torch.ones(3).sort(5)
    assert gemcut.stats()["sort"] == {
        "calls": before["sort"]["calls"] + 1,
        "fallbacks": {
            **before["sort"]["fallbacks"],
            "arguments": before["sort"]["fallbacks"].get("arguments", 0) + 1,
        },
    }


def test_every_overload_of_the_operator_table_is_hooked():
    gemcut.enable()
    for operator in _operators.OPERATORS:
        for overload in operator.overloads:
            assert "registered by gemcut" in torch._C._dispatch_dump(f"aten::{overload}")


def test_later_families_are_hooked_only_once_they_are_switched_on():
    code = """
import torch, gemcut
def hooked():
    dumps = {name: torch._C._dispatch_dump("aten::" + name) for name in ("mode", "gather", "take")}
    print([name for name in dumps if "gemcut" in dumps[name]])
gemcut.enable(only=["sort"])
hooked()
gemcut.enable(only=["gather"])
hooked()
"""
    done = run_python("-c", code)
    assert done.stdout.splitlines() == ["['mode']", "['mode', 'gather']"], done.stderr


def test_only_later_families_serve_the_calls_that_stocks_kernels_make():
    x, index = torch.randn(5, 3), torch.tensor([4, 0])
    with gemcut.enabled(exclude=["embedding", "unique"]), counting() as counted:
        torch.nn.functional.embedding(index, x)
        x.unique()
    assert counted == {("index_select", "calls"): 1}


def test_neither_our_own_work_nor_check_modes_run_of_stock_reaches_a_hook():
    x = torch.randn(5, 3, requires_grad=True)
    with gemcut.enabled(check=True), counting() as counted:
        x.quantile(0.3, 0)  # We gather its neighbours.
        torch.nn.functional.embedding(torch.tensor([4, 0]), x)  # Stock's calls index_select.
    assert counted == {("quantile", "calls"): 1, ("embedding", "calls"): 1}
