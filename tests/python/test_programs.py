"""The benchmark's whole programs, and `gemcut bench --programs`."""

import json

import pytest
import torch

import gemcut
from gemcut._bench.calls import have_same_bits
from gemcut._bench.programs import goals, workloads
from gemcut._cli import main

# The others take seconds, mostly to import their libraries. The benchmark checks them all.
PLAIN = [program.name for program in goals.PROGRAMS if program.library == "torch"]


@pytest.mark.parametrize("name", PLAIN)
def test_strict_results_are_stocks(name):
    def run():
        torch.manual_seed(0)
        return getattr(workloads, name)("cpu", 1)()

    expected = run()
    gemcut.reset_stats()
    with gemcut.enabled(strict=True, exclude="memory"):
        assert have_same_bits(run(), expected)
    assert sum(each["calls"] for each in gemcut.stats().values()) > 3


def test_a_program_is_raced_saved_and_loaded(tmp_path, capsys):
    saved = tmp_path / "programs.json"
    options = ["--programs", "--name", "k_*", "--device", "cpu", "--json", str(saved)]
    assert main.main(["bench", *options]) == 0
    shown = capsys.readouterr().out
    ((result,),) = (run["results"] for run in json.loads(saved.read_text())["runs"])
    assert (result["name"], result["goal"]) == ("k_means", 4)
    assert result["peak_bytes"] <= 1.25 * result["stock_peak_bytes"]
    assert main.main(["bench", "--load", str(saved)]) == 0
    assert capsys.readouterr().out == shown


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["--name", "chess"], "no program has the name"), (["--arrays"], "takes no")],
)
def test_bad_options_are_refused(options, complaint, capsys):
    assert main.main(["bench", "--programs", *options]) != 0
    assert complaint in capsys.readouterr().err
