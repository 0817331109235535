"""gemcut info and gemcut bench."""

import contextlib
import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gemcut import _operators
from gemcut._bench import calls, inputs, races, runner
from gemcut._cli.main import main
from support import EVERYDAY, counting, run_python, taking_small_calls

SAVED_V1 = Path(__file__).with_name("data") / "bench-v1.json"


def test_info_names_the_capped_instruction_set_and_each_operator():
    done = run_python("-m", "gemcut", "info", GEMCUT_MAX_ISA="baseline")
    assert "instruction set: baseline" in done.stdout, done.stderr
    assert "GPU" in done.stdout
    assert {line.split(" ")[0] for line in done.stdout.splitlines()} >= {
        each.title for each in _operators.OPERATORS
    }


def test_bench_prints_saves_and_draws(device, tmp_path, capsys):
    saved, chart = tmp_path / "results.json", tmp_path / "chart.png"
    names = ["--name", "tiny-sort", "sort-vocab-?"]
    assert (
        main(["bench", "--device", device, *names, "--json", str(saved), "--chart", str(chart)])
        == 0
    )
    printed = capsys.readouterr().out
    (run,) = json.loads(saved.read_text())["runs"]
    assert [result["name"] for result in run["results"]] == ["sort-vocab-1", "tiny-sort"]
    assert all(isinstance(time, float) for time in run["results"][0]["peers"].values())
    assert chart.read_bytes().startswith(b"\x89PNG")

    assert main(["bench", "--load", str(saved)]) == 0
    assert capsys.readouterr().out == printed


def test_bench_races_sampling_and_arrays(device, tmp_path):
    saved = tmp_path / "results.json"

    def goals_of(*options):
        assert main(["bench", "--device", device, *options, "--json", str(saved)]) == 0
        (run,) = json.loads(saved.read_text())["runs"]
        return {each["name"]: (each["goal"], each["stock_seconds"]) for each in run["results"]}

    goal, stock_seconds = goals_of("--name", "sample-1-top-k")["sample-1-top-k"]
    assert goal == pytest.approx(30 if device == "cpu" else stock_seconds / 25e-6)
    keys = ["tiny-sort keys"] if device == "cpu" else []
    names = ["randperm-50k", "tiny-sort", *keys, "tiny-topk", "tiny-max", "tiny-triu"]
    assert list(goals_of("--arrays", "--name", "tiny-*", "randperm-50k")) == names


def test_bench_refuses_to_time_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr("gemcut._bench.families.sort.reference", lambda _, x: (-x).sort())
    assert main(["bench", "--name", "tiny-sort"]) == 1
    assert "differs from stock's" in capsys.readouterr().err


@pytest.mark.parametrize(
    "race", [each for each in races.select([], []) if each.family != "sample"], ids=lambda r: r.name
)
def test_every_race_runs_on_our_kernel_and_is_right(device, race):
    if not runner.is_ours(race, device):
        pytest.skip("left to stock on this device")
    operands = inputs.operands(race, device)
    # Which fast calls stock keeps depends on the processor.
    with (
        taking_small_calls() if race.is_fast else contextlib.nullcontext(),
        counting(*EVERYDAY) as counted,
    ):
        assert runner.check(race, calls.compile_call(race, device, operands), operands) > 0
    verdicts = {verdict for _, verdict in counted}
    if race.family in runner.MAY_STAY_WITH_STOCK:
        assert verdicts <= {"calls", "version"}
        assert verdicts or float(race.cpu_goal if device == "cpu" else race.cuda_goal) <= 1.1
    else:
        assert verdicts == {"calls"}


def test_results_of_version_1_open_whole(tmp_path, capsys):
    assert main(["bench", "--load", str(SAVED_V1), "--json", str(tmp_path / "again.json")]) == 0
    assert "sort: geometric mean 4.0x, goal 3.0x" in capsys.readouterr().out
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAVED_V1.read_text())


def test_text_from_a_results_file_stays_text(tmp_path, capsys):
    text = "[/red] $\\frac$ <b>&"
    saved, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    saved.write_text(
        SAVED_V1.read_text().replace('"first"', json.dumps(text)), encoding="utf-8-sig"
    )
    assert main(["bench", "--load", str(saved), "--chart", str(chart)]) == 0
    assert text in capsys.readouterr().out
    assert text in list(ElementTree.parse(chart).getroot().itertext())


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"version": 1', '"version": 2', "later gemcut"),
        ('"gemcut-bench"', '"other"', "its format is"),
        ('"seconds": 0.001', '"seconds": 0', "make no sense"),
        ('"runs"', '"walks"', "lacks 'runs'"),
        ("}", "", "can't read"),
    ],
)
def test_a_bad_results_file_is_refused(tmp_path, capsys, old, new, complaint):
    saved = tmp_path / "results.json"
    saved.write_text(SAVED_V1.read_text().replace(old, new))
    assert main(["bench", "--load", str(saved)]) == 1
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--name", "srot"], "sort-flat-f32"),
        (["--family", "sorts"], "try sort"),
        (["--family", "sort", "--name", "tiny-sort"], "no race has the name"),
        (["--threads", "0"], "at least 1"),
        (["--json", "no/such/folder.json"], "existing folder"),
        (["--chart", "chart.doc"], ".svg or .png"),
    ],
)
def test_bad_options_are_refused_before_any_race(capsys, options, complaint):
    assert main(["bench", *options]) == 1
    printed = capsys.readouterr()
    assert (complaint in printed.err, printed.out) == (True, "")


def saved_with(path, count=1, **changes):
    document = json.loads(SAVED_V1.read_text())
    for run in document["runs"]:
        run["results"] = [run["results"][0] | changes] * count
    path.write_text(json.dumps(document))
    return str(path)


def test_control_characters_are_spelt_out_and_any_locale_serves(tmp_path):
    saved, chart = saved_with(tmp_path / "r.json", name="\x1b[2Jcaf\xe9"), tmp_path / "chart.svg"
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": 0, "PYTHONUTF8": 0}
    done = run_python("-m", "gemcut", "bench", "--load", saved, "--chart", chart, **ascii_locale)
    assert r"\x1b[2Jcaf\xe9" in done.stdout, done.stderr
    assert "\\x1b[2Jcaf\xe9" in list(ElementTree.parse(chart).getroot().itertext())


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (lambda path: saved_with(path, 501), "500 races that a chart takes"),
        (lambda path: saved_with(path, 5001), "more than 5,000 races"),
        (lambda path: saved_with(path, peak_bytes=10**400), "make no sense"),
        (lambda path: path.write_text("[" * 100_000), "can't read"),
        (lambda path: (path.touch(), os.truncate(path, 1 << 30)), "larger than 256 MiB"),
    ],
)
def test_results_past_a_limit_are_refused_before_anything_is_shown(
    tmp_path, capsys, write, complaint
):
    write(tmp_path / "r.json")
    assert (
        main(["bench", "--load", str(tmp_path / "r.json"), "--chart", str(tmp_path / "c.svg")]) == 1
    )
    shown, said = capsys.readouterr()
    assert (shown, complaint in said, "r.json" in said) == ("", True, True), said


def test_a_write_that_fails_leaves_what_the_file_held(tmp_path):
    saved = saved_with(tmp_path / "r.json", 30)
    before = Path(saved).read_text()
    code = """
import resource, sys
from gemcut._cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
sys.exit(main(["bench", "--load", sys.argv[1], "--json", sys.argv[1]]))
"""
    assert "r.json" in run_python("-B", "-c", code, saved).stderr
    assert (Path(saved).read_text(), os.listdir(tmp_path)) == (before, ["r.json"])


def test_results_can_go_to_a_device_and_a_bad_path_is_named(tmp_path, capsys):
    command = ["bench", "--load", str(SAVED_V1), "--json"]
    assert main([*command, os.devnull]) == 0
    assert not Path(os.devnull).is_file()
    assert main([*command, str(tmp_path / "missing" / "results.json")]) == 1
    assert "missing/results.json" in capsys.readouterr().err
