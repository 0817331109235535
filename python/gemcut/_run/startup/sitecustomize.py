"""Python runs this first in each process of `gemcut run`, which puts its folder on PYTHONPATH.

gemcut is switched on when the program imports PyTorch and no sooner, because programs set the
variables that PyTorch reads before they import it, and many processes never do.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType


class _TorchFinder:
    _is_asking = False  # Another finder may ask all others in turn, and so this one again.

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "torch" or self._is_asking:
            return None
        self._is_asking = True
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._is_asking = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_switch_on(module: ModuleType) -> None:
                execute(module)
                _switch_on()

            spec.loader.exec_module = execute_and_switch_on  # type: ignore[method-assign]
        return spec


def _switch_on() -> None:
    if importlib.util.find_spec("gemcut") is None:
        print(f"gemcut: not installed for {sys.executable}, so off there", file=sys.stderr)
        return
    import gemcut

    try:
        gemcut.enable()
    except (RuntimeError, ValueError) as error:
        sys.exit(f"gemcut: {error}")


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if os.environ.get("_GEMCUT_FIRST_PROCESS") == str(os.getpid()):
    from gemcut._report import summary

    summary.journal_folder()  # Now, since its workers may be alone in importing PyTorch.
# Under a shell script, each Python program is profiled; those that it starts are its workers.
if os.environ.pop("_GEMCUT_PROFILES", None) and importlib.util.find_spec("gemcut"):
    from gemcut._profile import session

    session.profile_whole_program()
sys.meta_path.insert(0, _TorchFinder())
_run_the_hidden_sitecustomize()
