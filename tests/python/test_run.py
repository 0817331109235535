"""gemcut run, and the settings' environment variables."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
import torch

import gemcut
from gemcut._cli.main import main
from gemcut._report import journal, tables
from gemcut._switch import settings as _settings
from support import counting, run_python


def gemcut_run(*arguments, **environment):
    return run_python("-m", "gemcut", "run", *arguments, **environment)


@pytest.fixture
def script(tmp_path):
    def write(text, name="a script.py"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def row(*cells):
    return re.compile(r"^\s*" + r"\s+".join(cells) + r"\s*$", re.MULTILINE)


TIME = r"[\d.]+ [um]?s"


def test_a_program_sees_what_it_would_under_python(script, tmp_path):
    script("hidden = 'ran'", "sitecustomize.py")
    path = script(
        "import sys, sitecustomize\n"
        "print(__name__, sys.argv, sys.path, sitecustomize.hidden, 'torch' in sys.modules)\n"
        "sys.exit(7)",
        "program.py",
    )
    arguments = ["--report", "-m", "--", "-h", "--version", "a b", "$HOME"]
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    for program in ([path], ["-m", "program"]):
        plain = run_python(*program, *arguments, PYTHONPATH=paths)
        done = gemcut_run(*program, *arguments, PYTHONPATH=paths)
        assert (done.returncode, done.stdout, done.stderr) == (7, plain.stdout, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_reaches_the_program_and_ends_the_command(script, number):
    path = script(
        "import signal, time\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print(flush=True)\ntime.sleep(600)"
    )
    command = [sys.executable, "-m", "gemcut", "run", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait() == -number


WORKERS = """
import multiprocessing, os
os.environ["OMP_NUM_THREADS"] = "1"
import torch

def work(length):
    x = torch.arange(float(length))
    x.sort(stable=True), x.mul(0).topk(2), x.argmax(), x.msort()

if __name__ == "__main__":
    assert torch.get_num_threads() == 1
    work(10)
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:  # Ends by killing its worker.
            pool.map(work, [10, 20_000])
    torch.ones(3).sort(5)
"""


def test_workers_inherit_the_settings_and_count_in_the_report(script, tmp_path):
    options = "--only", "sort,topk", "--exclude=msort", "--strict", "--report"
    done = gemcut_run(*options, script(WORKERS), TMPDIR=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    traceback, _, report = done.stderr.partition("gemcut: calls")
    assert "IndexError" in traceback
    assert row("sort", "6", TIME, "arguments: 1").search(report), report
    assert row("3", TIME, r"float32\[10\] on cpu", "quicksort").search(report)
    assert row("2", TIME, r"float32\[20000\] on cpu", "partition").search(report)
    assert row("topk", "5", TIME, "strict: 5").search(report)
    assert not re.search("argmax|msort", report)
    assert not list(tmp_path.glob("gemcut-*"))


def test_the_ranks_of_torchrun_are_checked_and_summed_up_once(script, device):
    path = script(f"""
import torch, warnings
warnings.simplefilter("ignore")
x = torch.ones(8, 30, device={device!r})
x.topk(2), x.half().quantile(0.5)
""")
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"
    rendezvous = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    done = gemcut_run("--check", "--report", *launcher, *rendezvous, path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("gemcut: checked 4 calls against stock, and 2 differed") == 1
    assert "2 x quantile.scalar(self=Tensor(dtype='float16', sizes=[8, 30], " in done.stderr
    assert row("topk", "2", TIME, "none").search(done.stderr)


def test_a_command_runs_and_a_program_may_switch_gemcut_itself(tmp_path):
    code = """
import gemcut, json
with gemcut.enabled(only="topk"):
    import torch
    torch.ones(3).topk(1), torch.ones(3).sort()
torch.ones(3).argmax()
print(json.dumps(gemcut.stats()))
"""
    (tmp_path / "launcher").write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "$1"')
    (tmp_path / "launcher").chmod(0o755)
    done = gemcut_run("--strict", "launcher", code, PATH=f"{tmp_path}:{os.environ['PATH']}")
    stats = json.loads(done.stdout)
    assert stats["topk"]["fallbacks"] == {"strict": 1}
    assert (stats["sort"]["fallbacks"], stats["argmax"]["calls"]) == ({}, 1)


def test_an_adapter_that_can_not_be_built_ends_the_program_with_the_cause(script, tmp_path):
    done = gemcut_run(script("import torch\nprint('ran')"), CXX="false", GEMCUT_CACHE_DIR=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "needs a C++20 compiler" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_report_without_calls_says_so_even_if_the_program_replaces_itself(script):
    done = gemcut_run(
        "--report", script("import os, sys\nos.execl(sys.executable, sys.executable, '-c', '')")
    )
    assert done.stderr.count("called none of the operators") == 1


@pytest.mark.parametrize(
    ("options", "variables", "complaint"),
    [
        (["--only", "sort,tpok"], {}, "'tpok'; it has "),
        (["--exclude", ""], {}, "--exclude needs a name"),
        (["--only", "sort", "topk"], {}, "no script or command 'topk'"),
        (["--record", "no/such/folder"], {}, "existing folder"),
        (["--record", __file__], {}, "is not a recording"),
        ([], {"GEMCUT_EXCLUDE": "srot"}, "'srot'; it has "),
        ([], {"GEMCUT_REPORT": "please"}, "GEMCUT_REPORT is 'please'; it takes 1, true"),
        ([], {"GEMCUT_STIRCT": "1"}, "(did you mean GEMCUT_STRICT?); it has GEMCUT_ONLY, "),
    ],
)
def test_a_bad_setting_is_refused_before_the_program(script, options, variables, complaint):
    done = gemcut_run(*options, script("print('ran')"), **variables)
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


@pytest.mark.parametrize("arguments", [["--chek", "script.py"], [], ["-m"]])
def test_a_bad_command_line_lists_the_options(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["run", *arguments])
    assert "[--check]" in capsys.readouterr().err


def test_arguments_come_before_variables(monkeypatch):
    def counted(**settings):
        with gemcut.enabled(**settings), counting() as counts:
            x.sort(), x.topk(1), x.argmax()
        return set(counts)

    x = torch.ones(30)
    gemcut.enable()  # The first call also looks whether a summary is wanted.
    monkeypatch.setenv("GEMCUT_ONLY", " sort, select ")
    monkeypatch.setenv("GEMCUT_EXCLUDE", "topk")
    monkeypatch.setenv("GEMCUT_STRICT", "True")
    monkeypatch.setenv("GEMCUT_HIGHWAY_DIR", "not a setting of ours, nor near one")
    assert counted() == {("sort", "strict")}
    assert counted(strict=False, exclude=()) == {("sort", "calls"), ("topk", "calls")}
    assert counted(only="argmax") == {("argmax", "calls")}
    monkeypatch.setenv("GEMCUT_CHECK", "on")
    monkeypatch.setenv("GEMCUT_AUTOTUNE", "1")
    assert _settings.resolve()[1:] == (True, True, True, False)


def test_a_misspelt_or_mistyped_keyword_is_refused():
    with pytest.raises(TypeError, match="'chek'; it has only, exclude, check, strict, autotune"):
        gemcut.enable(chek=True)
    with pytest.raises(TypeError, match="strict takes True or False"):
        gemcut.enabled(strict="false")


def test_shapes_that_never_repeat_are_lumped_together(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(journal, "_MOST_KINDS", 8)
    writer = journal.Writer(tmp_path)
    for length in range(20):
        call = journal.Call("sort", "calls", "x", "cpu", f"[/{length}]")
        writer.add(call, journal.Tally(calls=1, nanoseconds=10**9))
    tallies = journal.read(tmp_path).tallies
    tables.show_calls(tallies)
    tables.show_differences(tallies)
    report = capsys.readouterr().err
    assert row("sort", "20", "20.0 s", "none").search(report)
    assert row("12", "12.0 s", "others on cpu", "x").search(report)
    assert row("3", "3.0 s", "3 more").search(report)
    assert "20 more could not be checked" in report


def test_a_command_gets_the_signals_that_python_ignores():
    ignored = int(gemcut_run("grep", "SigIgn", "/proc/self/status").stdout.split()[1], 16)
    assert [ignored >> (each - 1) & 1 for each in (signal.SIGPIPE, signal.SIGXFSZ)] == [0, 0]


def test_a_folder_is_the_program_only_if_it_has_a_main(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "echo").mkdir()
    assert gemcut_run("echo", "command").stdout == "command\n"
    script("print('folder')", "echo/__main__.py")
    assert gemcut_run("echo").stdout == "folder\n"


def test_other_import_hooks_may_be_old_or_ask_ours(script):
    program = script("""
import sys, types

def ask_the_rest(*arguments):
    others = [each for each in sys.meta_path[2:] if hasattr(each, "find_spec")]
    return next(filter(None, (each.find_spec(*arguments) for each in others)), None)

old = types.SimpleNamespace(find_module=lambda *_: None)
sys.meta_path[:0] = [old, types.SimpleNamespace(find_spec=ask_the_rest)]
import torch, gemcut
print(gemcut.is_enabled())
""")
    assert gemcut_run(program).stdout == "True\n"
