"""Compiles the PyTorch adapter, once for each PyTorch build.

PyTorch's C++ interface changes between versions, so the adapter ships as source.
"""

import fcntl
import hashlib
import logging
import os
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

from gemcut import _core

_OLDEST_TORCH = "2.10.0a0"  # PyTorch's version compares as a version, not as text.
_FLAGS = (
    "-std=c++20",
    "-O1",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-DAT_PER_OPERATOR_HEADERS",
)
_LIBRARIES = ("-lgemcut", "-ltorch_cpu", "-lc10", "-ldl")
_LINES_OF_COMPILER_OUTPUT = 20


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
    for source in sorted([*_core.ADAPTER_SOURCES.iterdir(), *_core.HEADERS.rglob("*.h")]):
        digest.update(source.read_bytes())
    return _core.cache_folder() / f"torch-{torch.__version__}-{digest.hexdigest()[:16]}.so"


def ensure_adapter() -> Path:
    path = adapter_path()
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("w")
    except OSError as error:
        raise RuntimeError(
            f"could not write to gemcut's cache; set GEMCUT_CACHE_DIR to another folder: {error}"
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The ranks of a job all get here at once.
        if not path.exists():
            unfinished = path.with_suffix(".partial")
            _compile(unfinished)
            unfinished.replace(path)
    return path


def _compile(output: Path) -> None:
    torch = import_torch()
    # Importing it warns if nvcc is there but no GPU is, though the adapter needs neither.
    logger, keep_quiet = logging.getLogger("torch.utils.cpp_extension"), lambda record: False
    logger.addFilter(keep_quiet)
    from torch.utils import cpp_extension  # Slow to import, so only when it is needed.

    logger.removeFilter(keep_quiet)

    print(
        f"gemcut: compiling the adapter for PyTorch {torch.__version__} (once, about 30 s)",
        file=sys.stderr,
        flush=True,
    )
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *_FLAGS,
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{_core.HEADERS}",
        *(f"-isystem{folder}" for folder in cpp_extension.include_paths()),
        str(_core.ADAPTER_SOURCES / "adapter.cpp"),
        *(f"-L{folder}" for folder in (_core.LIBRARY.parent, *cpp_extension.library_paths())),
        *_LIBRARIES,
        f"-o{output}",
    ]
    failure = f"could not compile gemcut's adapter for PyTorch {torch.__version__}"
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
