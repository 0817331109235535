"""gemcut.profile() and gemcut run --profile."""

import inspect
import json
import re
import time

import numpy as np
import pytest
import torch

import gemcut
from every_operator import CALLS, distinct, seeded_results_of
from gemcut._profile import advice
from gemcut._profile.figures import Operator, Profile
from support import assert_same_bits, counting, run_python


def operators_in(path):
    saved = json.loads(path.read_text())
    assert (saved["format"], saved["version"]) == ("gemcut-profile", 1)
    return {(each["name"], each["left_to_stock"]): each for each in saved["operators"]}


def test_a_block_is_told_apart_by_operator_outcome_and_line(device, tmp_path, capsys):
    x, z = torch.randn(64, 20_000, device=device), torch.ones(3, dtype=torch.cfloat, device=device)
    with gemcut.enabled(exclude=["mode"]), gemcut.profile(json=tmp_path / "p.json"):
        first = inspect.currentframe().f_lineno + 2
        for _ in range(3):
            x.kthvalue(77)
        x @ x.T, z.index_add(0, z.real.long(), z), x[0, :9].mode()
        gemcut.sample(x), gemcut.argsort(np.ones(5))
        time.sleep(0.2)
    found = operators_in(tmp_path / "p.json")
    ours = found["kthvalue", None]
    assert (ours["calls"], list(ours["lines"])) == (3, [f"test_profile.py:{first}"])
    assert ours["saved_seconds"] is not None
    for key in ("matmul", "uncovered"), ("index_add", "dtype"), ("mode", "off"):
        assert list(found[key]["lines"]) == [f"test_profile.py:{first + 1}"]
    for name in "gemcut.sample", "gemcut.argsort":
        assert (found[name, None]["calls"], found[name, None]["saved_seconds"]) == (1, None)
    saved = json.loads((tmp_path / "p.json").read_text())
    assert saved["seconds"] - saved["operator_seconds"] >= 0.2
    screen = capsys.readouterr().err
    assert re.search(rf"^kthvalue +3 .* test_profile.py:{first}\s*$", screen, re.MULTILINE)
    assert saved["advice"][0] in screen
    assert len(screen.splitlines()) <= 30


def test_profiling_changes_no_result_count_or_draw(device):
    x = distinct((20, 300), device)

    def run_all():
        with counting() as counted:
            results = [each for name in CALLS for each in seeded_results_of(name, x)]
            return [*results, torch.rand(3, device=device)], counted

    with gemcut.enabled():
        expected, counts = run_all()
    with gemcut.profile():
        assert gemcut.is_enabled()
        actual, profiled_counts = run_all()
    assert not gemcut.is_enabled()
    assert profiled_counts == counts
    for pair in zip(actual, expected, strict=True):
        assert_same_bits(*pair)


def test_a_gpus_work_counts_for_the_operator_that_queued_it(gpu, tmp_path):
    x = torch.randn(8192, 8192, device=gpu)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    x.mm(x), start.record(), x.mm(x), end.record(), end.synchronize()
    with gemcut.profile(json=tmp_path / "p.json"):
        x.mm(x)
    seconds = operators_in(tmp_path / "p.json")["mm", "fast tier"]["seconds"]
    assert seconds > start.elapsed_time(end) / 1e3 / 4


def test_an_error_leaves_the_block_with_its_screen_and_nothing_watching(capsys):
    with pytest.raises(IndexError), gemcut.profile():
        torch.ones(3).sum(5)
    assert "gemcut profile:" in capsys.readouterr().err
    with torch.profiler.profile() as events:
        torch.ones(3).sum()
    assert "aten::sum" in {event.name for event in events.events()}


WORKERS = """\
import multiprocessing, sys, torch

def work():
    torch.randn(9000).topk(3)

if __name__ == "__main__":
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
    worker.start(), worker.join()
    work()
    sys.exit(3)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_run_includes_workers_and_keeps_the_status(tmp_path, method):
    (tmp_path / "program.py").write_text(WORKERS)
    saved = tmp_path / "p.json"
    done = run_python(
        "-m", "gemcut", "run", "--profile", "--json", saved, tmp_path / "program.py", method
    )
    assert (done.returncode, done.stdout) == (3, ""), done.stderr
    assert done.stderr.count("gemcut profile:") == 1
    assert "in 2 processes" in done.stderr
    ours = operators_in(saved)["topk", None]
    assert (ours["calls"], list(ours["lines"])) == (2, ["program.py:4"])


def test_a_program_with_no_operators_can_not_be_helped(tmp_path):
    (tmp_path / "program.py").write_text("import sys\nassert 'torch' not in sys.modules")
    done = run_python("-m", "gemcut", "run", "--profile", tmp_path / "program.py")
    assert done.returncode == 0, done.stderr
    assert "gemcut can't help this program" in done.stderr


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ([("sort", None, 9, 2, 10), ("mm", "uncovered", 9, 7)], ["2.00x", "led by mm"]),
        ([("mm", "uncovered", 9, 9)], ["can't help", "90% of the time, led by mm"]),
        ([("sort", "strict", 9, 9)], ["next to nothing", "Without --strict"]),
        ([("topk", "off", 9, 9)], ["next to nothing", "--only or --exclude"]),
        ([("mode", None, 9, 9, -2)], ["next to nothing", "--exclude mode"]),
        ([("sort", None, 9, 9, 5)], ["1.50x", "--autotune"]),
        (
            [("add", "uncovered", 10**6, 2)],
            ["can't help", "80% of the time is outside", "too small"],
        ),
    ],
)
def test_advice_follows_from_the_figures(operators, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("gemcut._core.tuning_file", lambda: tmp_path / "none")
    operators = [Operator(*each) for each in operators]
    said = advice.following_from(
        Profile(1, 10, sum(each.seconds for each in operators), 0, operators)
    )
    said = [line for line in said if "--autotune" in expected or "--autotune" not in line]
    assert len(said) == len(expected), said
    assert all(words in line for words, line in zip(expected, said, strict=True)), said


def test_the_notebook_extension_switches_on_and_profiles_a_cell(tmp_path):
    pytest.importorskip("IPython")
    code = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell()
shell.run_cell("%load_ext gemcut")
shell.run_cell("%%gemcut_profile\\nimport gemcut, torch\\norder = torch.ones(9).argsort()")
shell.run_cell("print(gemcut.is_enabled(), len(order))")
"""
    done = run_python("-c", code, IPYTHONDIR=tmp_path)
    assert done.stdout.strip() == "True 9", done.stderr
    assert re.search(r"^argsort +1 .*:2\s*$", done.stderr, re.MULTILINE), done.stderr
