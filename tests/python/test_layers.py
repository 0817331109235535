"""Includes point one way, as docs/internals/architecture.md says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MAY_INCLUDE = {
    "include": {"gemcut"},
    "src/core": {"gemcut", "core"},
    "src/problems": {"gemcut", "core", "problems"},
    "src/cpu": {"gemcut", "core", "problems", "cpu"},
    "src/cuda": {"gemcut", "core", "problems", "cuda"},
    "src/ops": {"gemcut", "core", "problems", "cpu", "cuda", "ops"},
    "bindings": {"gemcut", "hooks"},
}
FRAMEWORKS = {"ATen", "c10", "torch", "nanobind", "Python.h"}


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_a_layer_includes_only_those_below_it(layer):
    files = [path for path in (ROOT / layer).rglob("*") if path.is_file()]
    assert files
    for path in files:
        text = path.read_text(encoding="utf-8")
        assert set(re.findall(r'#include "([\w.]+)/', text)) <= MAY_INCLUDE[layer], path
        if layer != "bindings":
            assert not set(re.findall(r"#include <([\w.]+)", text)) & FRAMEWORKS, path
