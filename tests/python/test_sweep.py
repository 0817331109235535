"""gemcut bench --sweep."""

import json
from pathlib import Path

import pytest
import torch

from gemcut import _operators
from gemcut._bench.sweep import cases, results, runner
from gemcut._cli import main

SAVED = Path(__file__).parent / "data" / "sweep-v1.json"
FAMILIES = cases.FAMILIES


def test_cases_cover_every_operator_and_depend_on_the_seed_alone():
    drawn = cases.draw(2500, 0, "cpu", FAMILIES)
    assert {case.operator for case in drawn} == _operators.NAMES - {"memory", "transformer_layer"}
    assert drawn[:50] == cases.draw(50, 0, "cpu", FAMILIES) != cases.draw(50, 1, "cpu", FAMILIES)


def test_small_cases_of_every_operator_pass_their_check(device):
    drawn = [c for c in cases.draw(1800, 2, device, FAMILIES) if c.rows * c.length < 3000]
    one_each = list({case.operator: case for case in drawn if not _is_large(case)}.values())
    assert len(one_each) > 25
    outcomes = runner.run_cases(one_each, device, lambda _: None)
    assert [str(outcome.case) for outcome in outcomes if outcome.fault] == []


def _is_large(case):
    return case.family == "sets" and case.args and case.args[0] > 3000


def test_a_wrong_result_is_named_and_fails_the_command(monkeypatch, capsys):
    monkeypatch.setattr("gemcut._bench.families.sort.reference", lambda *_, **__: torch.zeros(1))
    assert main.main(["bench", "--sweep", "1", "--family", "sort", "--device", "cpu"]) == 1
    printed = capsys.readouterr()
    assert "differs from stock: " in printed.out
    assert "1 of the sweep's cases failed" in printed.err


def test_a_sweep_is_saved_and_drawn(tmp_path, capsys):
    saved, chart = tmp_path / "sweep.json", tmp_path / "sweep.svg"
    options = ["--family", "sets", "select", "--device", "cpu", "--seed", "4"]
    assert main.main(["bench", "--sweep", "4", *options, "--json", str(saved)]) == 0
    printed = capsys.readouterr().out
    assert main.main(["bench", "--sweep", "--load", str(saved), "--chart", str(chart)]) == 0
    assert capsys.readouterr().out == printed
    assert "row length" in chart.read_text()


def test_a_file_of_version_1_opens_whole(tmp_path):
    results.save(results.load(SAVED), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAVED.read_text())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["0"], "at least 1"),
        (["--family", "srot"], "try sort, select"),
        (["--name", "sort-*"], "no names"),
        (["--load", str(SAVED.with_name("bench-v1.json"))], "its format is 'gemcut-bench'"),
    ],
)
def test_bad_options_get_a_clear_error(options, complaint, capsys):
    assert main.main(["bench", "--sweep", *options]) == 1
    assert complaint in capsys.readouterr().err
