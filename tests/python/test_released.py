"""A program that uses all of gemcut 0.1's names and arguments. It must never need a change.

The examples that 0.1 had are such programs too, and data/ has the files that it stored.
"""

import inspect

import numpy as np
import pytest
import torch

import gemcut
import gemcut.distributed
from support import run_python

X = np.array([[3.0, 1.0, 3.0], [0.0, 2.0, 1.0]])
FLAGS = {
    "run": "only exclude report check strict autotune record",
    "tune": "only exclude shapes device threads verbose",
    "bench": "family name device threads no-peers sweep seed arrays json chart load",
}


def test_the_array_functions():
    order = {"axis": -1, "descending": True, "stable": True}
    results = [
        (gemcut.sort(X, **order), [[3, 3, 1], [2, 1, 0]]),
        (gemcut.argsort(X, **order), [[0, 2, 1], [1, 2, 0]]),
        (gemcut.sort_by_key(X, X + 1, **order)[1], [[4, 4, 2], [3, 2, 1]]),
        (gemcut.topk(X, k=1, axis=0, largest=False).indices, [[1, 0, 1]]),
        (gemcut.quantile(X, q=0.5, axis=1, keepdims=True, method="lower"), [[3], [1]]),
        (gemcut.argmax(X, axis=1, keepdims=False), [0, 1]),
        (gemcut.argmin(X, axis=None, keepdims=True), [[3]]),
        (gemcut.triu(X, k=2), [[0, 0, 3], [0, 0, 0]]),
        (gemcut.tril(X, k=0), [[3, 0, 0], [0, 2, 0]]),
        (gemcut.unique_values(X), [0, 1, 2, 3]),
        (gemcut.unique_all(X).counts, [1, 2, 1, 2]),
        (gemcut.searchsorted(X[1], x2=X[1], side="right", sorter=np.array([0, 2, 1])), [1, 3, 2]),
        (np.sort(gemcut.permutation(3, seed=1, like=X)), [0, 1, 2]),
    ]
    for actual, expected in results:
        assert actual.tolist() == expected
    gemcut.set_num_threads(count=gemcut.get_num_threads())


def test_the_switch_and_sampling():
    settings = {"only": ["select"], "exclude": "median", "check": True, "strict": False}
    before = gemcut.stats()["topk"]["calls"]
    gemcut.enable(**settings, autotune=False)
    torch.tensor(X).topk(2)
    gemcut.disable()
    with gemcut.enabled(**settings, autotune=False):
        torch.tensor(X).topk(2)
    assert gemcut.stats()["topk"]["calls"] == before + 2
    assert isinstance(gemcut.stats()["topk"]["fallbacks"], dict)
    choice = {"temperature": 0.5, "top_k": 1, "top_p": 0.9, "min_p": 0.1}
    assert gemcut.sample(torch.tensor(X[1:]).float(), **choice, generator=torch.Generator()) == 1


def test_the_functions_of_sharded_tensors_take_the_same_arguments():
    for function, names, options in (
        (gemcut.distributed.topk, ["input", "k", "dim", "largest"], ["group"]),
        (gemcut.distributed.quantile, ["input", "q", "dim", "keepdim"], ["interpolation", "group"]),
    ):
        bound = inspect.signature(function).bind(*names, **{each: each for each in options})
        assert all(name == value for name, value in bound.arguments.items())


@pytest.mark.parametrize("command", FLAGS)
def test_the_commands_have_their_flags(command):
    words = run_python("-m", "gemcut", command, "--help").stdout.split()
    assert {f"--{flag}" for flag in FLAGS[command].split()} <= set(words)


def test_the_environment_variables(tmp_path):
    code = "import torch, gemcut; gemcut.enable(); torch.arange(9).sort(); torch.ones(9).median()"
    variables = {"ONLY": "sort,select", "EXCLUDE": "median", "MAX_ISA": "baseline"}
    variables |= {
        "CHECK": 1,
        "STRICT": 1,
        "AUTOTUNE": 0,
        "REPORT": 1,
        "RECORD": tmp_path / "shapes",
    }
    done = run_python("-c", code, **{f"GEMCUT_{name}": each for name, each in variables.items()})
    assert (done.returncode, "sort" in done.stderr, "median" in done.stderr) == (0, True, False)
    assert "sort" in (tmp_path / "shapes").read_text()
