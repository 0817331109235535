"""gemcut tune, autotuning and the tuning file. The tuner reads that once, hence the processes."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gemcut
from gemcut import _core
from gemcut._bench import races
from gemcut._cli.main import main
from gemcut._report import recording
from gemcut._switch import build
from gemcut._tune import grid
from support import run_python

DATA = Path(__file__).with_name("data")
TUNED = "sort,select,extrema,triangle"


@pytest.fixture
def tuning_file(tmp_path, monkeypatch):
    """In a cache folder that has only the adapter."""
    with gemcut.enabled():
        adapter = build.adapter_path()
    (tmp_path / adapter.name).symlink_to(adapter)
    monkeypatch.setenv("GEMCUT_CACHE_DIR", str(tmp_path))
    return tmp_path / "tuning.tsv"


def choices_in(path):
    header, _, *lines, last = path.read_text().splitlines()
    assert (header, last) == ("gemcut-tuning 1", "end")
    return [tuple(line.split("\t")) for line in lines]


def tune(*options):
    return run_python("-m", "gemcut", "tune", *options)


def test_a_program_is_recorded_tuned_and_then_runs_the_winners(device, tuning_file, tmp_path):
    program, shapes = tmp_path / "program.py", tmp_path / "shapes.tsv"
    program.write_text(f"""
import logging, torch
logging.basicConfig(format="%(message)s")
logging.getLogger("gemcut").setLevel(logging.DEBUG)
x = torch.randn(30, 3000, device={device!r})
x.sort(), x.sort(), x.int().topk(7), x.half().median(0), x.quantile(x.new_tensor([0.1, 0.5]), 1)
x.aminmax(), x.cummin(1), x.bool().mT.tril(), x.clone().triu_(), x[:0].argsort()
""")
    assert run_python("-m", "gemcut", "run", "--record", shapes, program).returncode == 0
    assert not tuning_file.exists()
    assert len(recording.load(shapes)) == 8

    done = tune("--shapes", shapes)
    assert re.search(rf"{device}\s+select\s+3\s+\d\s+\d+\.\d\dx", done.stdout), done.stderr
    assert "100%" in done.stderr
    winners = sorted(variant for *_, variant in choices_in(tuning_file))
    logged = run_python("-m", "gemcut", "run", program, GEMCUT_ONLY=TUNED).stderr.splitlines()[1:-1]
    assert sorted(line.partition(": ")[2] for line in logged) == winners


def test_variants_compete_in_every_class_of_the_grid(device, tuning_file):
    code = """
import sys
from gemcut._cli.main import main
from gemcut._tune import grid
grid._LENGTHS, grid._BATCH_ELEMENTS = (6, 200, 25_000), {"cpu": 50_000, "cuda": 50_000}
sys.exit(main(sys.argv[1:]))
"""
    done = run_python("-c", code, "tune", "--verbose", "--device", device, "--threads", "1")
    contests = [line for line in done.stdout.splitlines() if "length<=" in line]
    assert len(contests) == len(choices_in(tuning_file)) > 50, done.stderr
    assert all(", " in line and not re.search("-cut|tight|wide|coarse", line) for line in contests)
    assert {threads for _, threads, *_ in choices_in(tuning_file)} <= {"1", "-"}


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_the_grid_holds_no_race(kind):
    raced = set()
    for race in races.select((), ()):
        if race.has_one_input:
            _, dtype, *shapes = ast.literal_eval(race.inputs.removeprefix("x=data"))
            raced.add((dtype, tuple(shapes[kind == "cuda"])))
    assert raced
    assert not raced & {(call.input.dtype, tuple(call.input.sizes)) for call in grid.calls(kind)}


def test_autotuning_changes_no_answer_and_two_processes_lose_nothing(device, tuning_file):
    code = f"""
import sys, torch, gemcut
sys.path.insert(0, {str(DATA.parent)!r})
from every_operator import CALLS, seeded_results_of
from support import assert_same_bits, make
x = make((5, int(sys.argv[1])), torch.float32, "special").to({device!r})
x[1:] = x[1:].nan_to_num(0).clamp(0, 0.5) * x[1:].sign().nan_to_num(-1)
# The corner that the in-place calls zero has another shape than x.
names = sorted(set(CALLS) - {{"multinomial", "triu_", "tril_"}})
with gemcut.enabled():
    expected = [seeded_results_of(name, x) for name in names]
print(flush=True)
input()
gemcut.enable(autotune=True)
for name, results in zip(names, expected):
    for pair in zip(seeded_results_of(name, x), results):
        assert_same_bits(*pair)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code, n], **pipes) for n in ("100", "900")]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    classes = [shape_class for _, _, shape_class, _ in choices_in(tuning_file)]
    assert any(each.startswith("gather") for each in classes)
    classes = [each for each in classes if not each.startswith("gather")]
    shorter = [each for each in classes if re.search(r"length<=(128|512)|rows<=256", each)]
    assert 2 * len(shorter) == len(classes) > 20, classes


def test_nothing_is_tuned_or_waited_for_during_graph_capture(gpu, tuning_file):
    code = f"""
import os, torch, gemcut
x, graph, side = torch.randn(40, 5000, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
expected = x.sort(stable=True).indices
gemcut.enable(autotune=True)
with torch.cuda.graph(graph):
    order = x.sort().indices
assert not os.path.exists({str(tuning_file)!r})
graph.replay()
assert torch.equal(order, expected) and torch.equal(x.sort().indices, expected)
"""
    done = run_python("-c", code, GEMCUT_REPORT=1)
    assert done.returncode == 0, done.stderr
    assert len(choices_in(tuning_file)) == 1


def test_files_of_version_1_open_whole(tuning_file):
    done = tune("--shapes", DATA / "shapes-v1.tsv")
    assert [choice[1:3] for choice in choices_in(tuning_file)] == [
        ("1", "topk float16 interleaved length<=512 rows<=4 answers<=16"),
        ("2", "ranks float64 strided length<=1024 rows<=1 answers<=4"),
    ], done.stderr

    processor = choices_in(tuning_file)[0][0]
    saved = (DATA / "tuning-v1.tsv").read_text()
    tuning_file.write_text(saved.replace("Some CPU (avx2)", processor))
    code = """
import logging, torch, gemcut
logging.basicConfig(format="%(message)s")
logging.getLogger("gemcut").setLevel(logging.DEBUG)
torch.set_num_threads(1)
gemcut.enable(exclude="noise")
x = torch.randn(20, 400)
x.amax(0), x.argmax(1), x.cummax(1), x.median(1), x.sort(), x.topk(5), x.triu()
"""
    logged = [line.partition(": ")[2] for line in run_python("-c", code).stderr.splitlines()]
    successors = {"along-large": "along"}  # The CPU's cummax no longer has it.
    assert logged == [successors.get(name, name) for *_, name in choices_in(tuning_file)[:-1]]


def test_a_newer_file_costs_a_program_one_warning_and_stops_tune(tuning_file):
    tuning_file.write_text("gemcut-tuning 2\n")
    code = (
        "import torch, gemcut; gemcut.enable(autotune=True); x = torch.ones(9); x.sort(), x.max()"
    )
    done = run_python("-W", "always", "-c", code)
    assert (done.returncode, done.stderr.count("UserWarning: gemcut: the tuning file")) == (0, 1)
    done = tune("--only", "topk")
    assert done.returncode == 1
    assert re.search("(?s)version 2, of a newer gemcut.*no choice can be saved", done.stderr)
    assert tuning_file.read_text() == "gemcut-tuning 2\n"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("shapes 1", "shapes 3", "later gemcut"),
        ("gemcut-shapes", "other", "not a file that gemcut run --record wrote"),
        ("topk(", "os.system(", "line 3: can't read the call: gemcut has no overload 'os.system'"),
        ("k=5", "k=exit()", "line 3"),
        ("k=5", "k=(", "line 3"),
        pytest.param("k=5", f"k=[{'5, ' * 6000}]", "longer than 16 KiB", id="long"),
        ("[900]", "[-900]", "line 4"),
        ("1\ttopk", "0\ttopk", "threads must be"),
        ("'cpu'", "'mps'", "is no tensor"),
        ("float", "flat", "none of the calls ran"),
    ],
)
def test_a_bad_recording_is_refused(tmp_path, capsys, old, new, complaint):
    (tmp_path / "shapes").write_text((DATA / "shapes-v1.tsv").read_text().replace(old, new))
    assert main(["tune", "--shapes", str(tmp_path / "shapes")]) == 1
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--only", "srot"], "amax, amin"),
        (["--only", "sort", "--exclude", "sort"], "nothing to tune"),
        (["--threads", "0"], "from 1 to"),
        (["--shapes", "no-such-file"], "No such file"),
    ],
)
def test_bad_options_are_refused(capsys, options, complaint):
    assert main(["tune", *options]) == 1
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"HOME": "/home/x"}, "/home/x/.cache/gemcut"),
        ({"HOME": "/home/x", "XDG_CACHE_HOME": "/caches"}, "/caches/gemcut"),
        ({"HOME": "/home/x", "GEMCUT_CACHE_DIR": "~/a b"}, "/home/x/a b"),
        ({"GEMCUT_CACHE_DIR": "~root/c"}, Path("~root/c").expanduser()),
        ({"GEMCUT_CACHE_DIR": "here"}, Path("here").absolute()),
    ],
)
def test_the_cache_folder(monkeypatch, variables, expected):
    for name in ("XDG_CACHE_HOME", "GEMCUT_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert _core.tuning_file() == Path(expected, "tuning.tsv")


def test_a_recording_of_version_2_has_lists_of_tensors(tuning_file):
    (call,) = recording.load(DATA / "shapes-v2.tsv")
    assert [each and each.sizes for each in call.arguments["indices"]] == [None, [700]]
    assert main(["tune", "--shapes", str(DATA / "shapes-v2.tsv")]) == 0
