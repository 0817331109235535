"""The examples, run as a user would run them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gemcut import _core
from support import run_python

EXAMPLES = Path(__file__).parents[2] / "examples"


def calls_under_check(program, *arguments):
    """Runs it with and without gemcut, and returns how many calls each of our operators took."""
    command = EXAMPLES / f"{program}.py", *arguments
    stock = run_python(*command)
    ours = run_python("-m", "gemcut", "run", "--check", "--report", *command)
    assert (stock.returncode, ours.returncode) == (0, 0), stock.stderr + ours.stderr
    assert ours.stdout == stock.stdout != ""
    assert "differs" not in ours.stderr
    return {name: int(calls) for name, calls in re.findall(r"^(\w+) +(\d+) ", ours.stderr, re.M)}


@pytest.mark.parametrize(("top_k", "operators"), [(0, ["sort"]), (50, ["sort", "topk"])])
def test_sampling_gives_the_same_text_with_gemcut_on(device, top_k, operators):
    # GPU test machines may have no way to download the weights.
    weights = ["--random-weights"] if device == "cuda" else []
    calls = calls_under_check("generate_text", "--device", device, "--top-k", top_k, *weights)
    assert [calls[operator] for operator in operators] == [40] * len(operators)


@pytest.mark.parametrize(
    ("command", "typed", "expected"),
    [
        (["chat.py", "--tokens", "12"], "What is the capital of France?\n", "Paris"),
        (["embed_sentences.py"], "", "by rail? The last train leaves at midnight."),
    ],
)
def test_models_are_fused_under_fast(command, typed, expected):
    run = [
        sys.executable,
        "-m",
        "gemcut",
        "run",
        "--fast",
        "--check",
        "--report",
        "--only",
        "models",
    ]
    done = subprocess.run(
        [*run, EXAMPLES / command[0], *command[1:]],
        input=typed,
        capture_output=True,
        text=True,
        check=True,
    )
    assert expected in done.stdout
    assert re.search(r"^transformer_layer +[1-9]", done.stderr, re.M), done.stderr
    assert "and 0 differed" in done.stderr


def test_each_request_of_a_batch_gets_its_own_text():
    done = run_python(EXAMPLES / "sample_tokens.py")
    assert done.returncode == 0, done.stderr
    texts = [line.partition(": ")[2] for line in done.stdout.splitlines()]
    assert len(set(texts)) == 4
    assert all("The fastest way to sort" in text for text in texts)


def test_the_numpy_example():
    done = run_python(EXAMPLES / "rank_with_numpy.py")
    assert done.stdout.splitlines()[:-1] == [
        "best two: [[1, 3], [2, 3]]",
        "worst first: [[2, 0, 1, 3], [1, 0, 3, 2]]",
        "medians: [0.7        0.35000002]",
        "labels by score: [3 5 7 7]",
        "label counts: [1 1 2]",
        "grades: [[1, 2, 0, 2], [1, 0, 2, 1]]",
    ], done.stderr


@pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")
def test_the_cpp_example_builds_against_the_installed_package(tmp_path):
    configure = ["cmake", "-S", EXAMPLES / "cpp", "-B", tmp_path, f"-Dgemcut_ROOT={_core.PREFIX}"]
    subprocess.run(configure, check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    printed = subprocess.check_output([tmp_path / "rank_scores"], text=True)
    assert printed == "best first: 1 3 0 2\ntokens by expert: 11 13 12 10\n"


@pytest.mark.parametrize(
    ("program", "operator", "needs"),
    [
        ("median_filter", "median", "matplotlib"),
        ("rank_clicks", "index", "torch"),
        *(
            pytest.param(*each, marks=pytest.mark.huge)
            for each in [
                ("semantic_search", "topk", "transformers"),
                ("ranking_metrics", "argsort", "torchmetrics"),
                ("prune_weights", "topk", "transformers"),
                ("calibrate_activations", "quantile", "transformers"),
                ("detect_objects", "topk", "timm"),
            ]
        ),
    ],
)
def test_a_real_program_prints_the_same_under_check(program, operator, needs):
    pytest.importorskip(needs)
    assert calls_under_check(program)[operator] > 0
