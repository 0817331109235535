"""The examples, run as a user would run them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from gemcut import _core
from support import run_python

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(("top_k", "operators"), [(0, ["sort"]), (50, ["sort", "topk"])])
def test_sampling_gives_the_same_text_with_gemcut_on(device, top_k, operators):
    # GPU test machines may have no way to download the weights.
    weights = ["--random-weights"] if device == "cuda" else []
    done = run_python(EXAMPLES / "generate_text.py", "--device", device, "--top-k", top_k, *weights)
    assert done.returncode == 0, done.stderr
    off, on, stats = done.stdout.splitlines()
    assert off.removeprefix("off:").strip() == on.removeprefix("on:").strip()
    for operator in operators:
        assert f"'{operator}': {{'calls': 40, 'fallbacks': {{}}}}" in stats


@pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")
def test_the_cpp_example_builds_against_the_installed_package(tmp_path):
    configure = ["cmake", "-S", EXAMPLES / "cpp", "-B", tmp_path, f"-Dgemcut_ROOT={_core.PREFIX}"]
    subprocess.run(configure, check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    printed = subprocess.check_output([tmp_path / "rank_scores"], text=True)
    assert printed == "best first: 1 3 0 2\ntokens by expert: 11 13 12 10\n"
