"""enable, disable, enabled and stats."""

import pytest
import torch

import gemcut
from gemcut import _adapter, _operators
from support import counting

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


def test_the_operator_table_matches_the_adapter():
    gemcut.enable()
    assert {operator for operator, _, _ in _adapter.counts()} == _operators.NAMES
    for operator in _operators.OPERATORS:
        for overload in operator.overloads:
            assert "gemcut/torch/hook.h" in torch._C._dispatch_dump(f"aten::{overload}")
