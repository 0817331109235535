"""Building and loading the adapter, each in a fresh process."""

import subprocess
import sys

import pytest

import gemcut
from gemcut._switch import build
from support import run_python

TRY_TO_ENABLE = """
import torch, gemcut
try:
    gemcut.enable()
except RuntimeError as error:
    print(error)
assert torch.tensor([2, 1]).argsort().tolist() == [1, 0]
assert gemcut.stats()["argsort"] == {"calls": 0, "fallbacks": {}}
"""


@pytest.fixture(autouse=True)
def adapter():
    with gemcut.enabled():
        return build.adapter_path()


def test_import_and_stats_do_not_import_torch():
    done = run_python(
        "-c", "import sys, gemcut; gemcut.disable(); gemcut.stats(); print('torch' in sys.modules)"
    )
    assert done.stdout == "False\n", done.stderr


def test_a_cached_adapter_loads_silently_and_with_no_compiler():
    code = "import torch, gemcut; gemcut.enable(); print(torch.cuda.is_initialized())"
    done = run_python("-c", code, CXX="no-such-compiler")
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_a_wheels_ready_adapter_needs_no_compiler_and_no_cache(tmp_path, adapter):
    (tmp_path / adapter.name).write_bytes(adapter.read_bytes().removesuffix(build._SEAL))
    code = f"import gemcut._core as core; core.READY_ADAPTERS = core.Path({str(tmp_path)!r})\n"
    code += "import torch, gemcut; gemcut.enable(); torch.ones(9).sort()\n"
    code += "print(gemcut.stats()['sort']['calls'])"
    done = run_python("-c", code, CXX="no-such-compiler", GEMCUT_CACHE_DIR=tmp_path / "cache")
    assert (done.stdout, done.stderr) == ("1\n", "")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_failed_build_leaves_torch_stock_and_no_adapter(tmp_path, compiler):
    done = run_python("-c", TRY_TO_ENABLE, CXX=compiler, GEMCUT_CACHE_DIR=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "needs a C++20 compiler" in done.stdout
    assert not list(tmp_path.glob("*.so"))


def test_an_unusable_cache_folder_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    done = run_python("-c", TRY_TO_ENABLE, GEMCUT_CACHE_DIR=tmp_path / "file" / "cache")
    assert "GEMCUT_CACHE_DIR" in done.stdout, done.stderr


@pytest.mark.parametrize("share", [0, 0.5])
def test_an_adapter_that_was_cut_short_is_built_again(tmp_path, adapter, share):
    (tmp_path / adapter.name).write_bytes(
        adapter.read_bytes()[: int(share * adapter.stat().st_size)]
    )
    done = run_python("-c", TRY_TO_ENABLE, GEMCUT_CACHE_DIR=tmp_path, CXX="false")
    assert "could not compile gemcut's adapter" in done.stdout, done.stderr


def test_a_damaged_adapter_says_what_to_delete(tmp_path, adapter):
    (tmp_path / adapter.name).write_bytes(b"not a library" + adapter.read_bytes())
    done = run_python("-c", TRY_TO_ENABLE, GEMCUT_CACHE_DIR=tmp_path)
    assert f"delete {tmp_path / adapter.name}" in done.stdout, done.stderr


def test_a_misspelt_instruction_set_lists_the_valid_ones():
    done = run_python("-c", TRY_TO_ENABLE, GEMCUT_MAX_ISA="avx3")
    assert "'avx3' is not one of avx512, avx2, baseline" in done.stdout, done.stderr


def test_processes_that_start_together_compile_once(tmp_path, adapter, monkeypatch):
    compiler = tmp_path / "compiler.py"
    compiler.write_text(
        f"import shutil, sys, time\ntime.sleep(1)\nshutil.copy({str(adapter)!r}, sys.argv[-1][2:])"
    )
    monkeypatch.setenv("CXX", f"{sys.executable} {compiler}")
    monkeypatch.setenv("GEMCUT_CACHE_DIR", str(tmp_path / "a cache; $with 'odd' name"))
    command = [sys.executable, "-m", "gemcut", "build"]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    notices = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert notices.count("gemcut: compiling the adapter") == 1


def test_another_torch_build_gets_another_adapter(adapter, monkeypatch):
    monkeypatch.setattr("torch.version.git_version", "0" * 40)
    assert build.adapter_path() != adapter


def test_the_users_own_override_warns_as_it_would_without_gemcut():
    code = """
import sys, torch, gemcut
gemcut.enable(only=sys.argv[1:])
library = torch.library.Library("aten", "IMPL")
library.impl("cos", torch.sin, "CPU")
"""
    without, with_gemcut = run_python("-c", code).stderr, run_python("-c", code, "sort").stderr
    assert ("aten::cos" in with_gemcut) == ("aten::cos" in without)
    assert "aten::sort" not in with_gemcut


def test_atens_own_kernel_takes_the_place_of_an_override_that_is_removed():
    """PyTorch's router for top-k is one, and is removed whenever it is toggled."""
    code = """
import torch, gemcut
library = torch.library.Library("aten", "IMPL")
library.impl("sort.stable", lambda x, **_: (x, x), "CPU")
gemcut.enable()
gemcut.disable()
x = torch.tensor([2, 1])
print(x.sort().values.tolist())
library._destroy()
print(x.sort().values.tolist())
gemcut.enable(check=True)
print(x.sort().values.tolist(), gemcut.stats()["sort"]["calls"])
"""
    done = run_python("-W", "error:gemcut", "-c", code)
    assert done.stdout.splitlines() == ["[2, 1]", "[1, 2]", "[1, 2] 1"], done.stderr
