"""Compiles the PyTorch adapter, once for each PyTorch build.

PyTorch's C++ interface changes between versions, so the adapter ships as source. A wheel may also
have ready ones.
"""

import contextlib
import fcntl
import hashlib
import logging
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

from gemcut import _core, _operators

_OLDEST_TORCH = "2.10.0a0"  # PyTorch's version compares as a version, not as text.
_FLAGS = (
    "-std=c++20",
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",  # These two spare a tiny call some jumps.
    "-fno-plt",
    "-DAT_PER_OPERATOR_HEADERS",
)
_LIBRARIES = ("-lgemcut", "-ltorch_cpu", "-lc10", "-ldl")
_LINES_OF_COMPILER_OUTPUT = 20
_MOST_COMPILERS = 8  # Each takes up to a GiB.
# Loading a library that was cut short is a bus error, so a whole one ends with this.
_SEAL = b"\nend of gemcut's adapter\n"


def import_torch() -> ModuleType:
    try:
        import torch
    except ImportError as error:
        raise RuntimeError(f"this needs PyTorch (pip install torch): {error}") from None
    if torch.__version__ < _OLDEST_TORCH:
        raise RuntimeError(f"gemcut needs PyTorch 2.10 or later, not {torch.__version__}")
    return torch


def adapter_path() -> Path:
    """Where the adapter for the installed PyTorch and this gemcut is, or will be."""
    torch = import_torch()
    libtorch = Path(torch.__path__[0], "lib", "libtorch_cpu.so")
    build = (str(torch.__version__), torch.version.git_version, libtorch.stat().st_size)
    digest = hashlib.sha256(repr((build, os.uname().machine, _FLAGS, _LIBRARIES)).encode())
    headers = [*_core.ADAPTER_SOURCES.rglob("*.h"), *_core.HEADERS.rglob("*.h")]
    for source in sorted([*_units(), *headers]):
        digest.update(source.read_bytes())
    ready = _core.READY_ADAPTERS / f"torch-{torch.__version__}-{digest.hexdigest()[:16]}.so"
    return ready if ready.exists() else _core.cache_folder() / ready.name


def is_whole(adapter: Path) -> bool:
    if adapter.parent == _core.READY_ADAPTERS:
        return True
    try:
        with adapter.open("rb") as file:
            file.seek(-len(_SEAL), os.SEEK_END)
            return file.read() == _SEAL
    except OSError:
        return False


def ensure_adapter() -> Path:
    path = adapter_path()
    if is_whole(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            # The ranks of a job all get here at once. Where locks don't work, each builds its own.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_whole(path):
                _build(path)
    except OSError as error:
        raise RuntimeError(
            f"could not write to gemcut's cache; set GEMCUT_CACHE_DIR to another folder: {error}"
        ) from None
    return path


def _units() -> list[Path]:
    hooked = [family for family in _operators.FAMILIES if family != "models"]
    families = [_core.ADAPTER_SOURCES / f"{family}.cpp" for family in hooked]
    return [*families, *sorted(_core.ADAPTER_SOURCES.glob("hooks/*.cpp"))]


def _groups(count: int) -> list[list[Path]]:
    """Units for compilers that should end together. A family's headers count with it."""

    def weight(unit: Path) -> int:
        return sum(each.stat().st_size for each in [unit, *unit.parent.glob(f"{unit.stem}_*.h")])

    groups: list[list[Path]] = [[] for _ in range(count)]
    for unit in sorted(_units(), key=weight, reverse=True):
        min(groups, key=lambda group: sum(map(weight, group))).append(unit)
    return groups


def _build(path: Path) -> None:
    torch = import_torch()
    # Importing it warns if nvcc is there but no GPU is, though the adapter needs neither.
    logger, keep_quiet = logging.getLogger("torch.utils.cpp_extension"), lambda record: False
    logger.addFilter(keep_quiet)
    from torch.utils import cpp_extension  # Slow to import, so only when it is needed.

    logger.removeFilter(keep_quiet)

    print(
        f"gemcut: compiling the adapter for PyTorch {torch.__version__} (once, in under a minute)",
        file=sys.stderr,
        flush=True,
    )
    flags = [
        *_FLAGS,
        "-UNDEBUG" if torch.version.debug else "-DNDEBUG",  # Some of its classes' layouts differ.
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{_core.HEADERS}",
        f"-I{_core.ADAPTER_SOURCES}",
        *(f"-isystem{folder}" for folder in cpp_extension.include_paths()),
    ]
    folders = [f"-L{folder}" for folder in (_core.LIBRARY.parent, *cpp_extension.library_paths())]
    with tempfile.TemporaryDirectory(prefix=path.stem, dir=path.parent) as name:
        library = Path(name, path.name)
        groups = _groups(min(len(os.sched_getaffinity(0)), _MOST_COMPILERS))

        def compile_group(number: int) -> Path:
            # Each compiler reads PyTorch's headers once for all its units. That takes half as long
            # as precompiling them, and spares each unit their templates.
            source = Path(name, f"group{number}.cpp")
            units = [unit.relative_to(_core.ADAPTER_SOURCES) for unit in groups[number]]
            # PyTorch's operator headers don't include all that they need.
            included = ["ATen/core/Tensor.h", *units]
            source.write_text("".join(f'#include "{each}"\n' for each in included))
            _run_compiler(*flags, "-c", source, f"-o{source}.o")
            return Path(f"{source}.o")

        with ThreadPoolExecutor(len(groups)) as compilers:
            objects = list(compilers.map(compile_group, range(len(groups))))
        _run_compiler("-shared", *objects, *folders, *_LIBRARIES, f"-o{library}")
        with library.open("ab") as file:
            file.write(_SEAL)
        library.replace(path)


def _run_compiler(*arguments: str | Path) -> None:
    """Imports nothing: under `gemcut run`, the thread that waits for it is importing PyTorch."""
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *map(str, arguments)]
    failure = f"could not compile gemcut's adapter for PyTorch {sys.modules['torch'].__version__}"
    advice = "It needs a C++20 compiler, as `c++` on PATH or named by CXX."
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise RuntimeError(f"{failure}: {error}. {advice}") from None
    if done.returncode != 0:
        said = "\n".join(done.stderr.splitlines()[:_LINES_OF_COMPILER_OUTPUT])
        raise RuntimeError(f"{failure}. {advice} {command[0]} said:\n{said}")
