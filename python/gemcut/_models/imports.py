"""Acts when the program imports a module, so that gemcut never has to."""

import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from types import ModuleType

_waiting: dict[str, Callable[[], None]] = {}


def after(name: str, act: Callable[[], None]) -> None:
    """Calls `act` once: now, or when the module has been imported."""
    _waiting[name] = act
    _act_on_what_is_ready()
    if _waiting and _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _act_on_what_is_ready(finished: str = "") -> None:
    for name in list(_waiting):
        spec = getattr(sys.modules.get(name), "__spec__", None)
        is_ready = name == finished or (spec and not getattr(spec, "_initializing", False))
        if is_ready and (act := _waiting.pop(name, None)):
            act()


class _Finder(threading.local):
    _is_asking = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        # A module may have been half imported when it was asked for, and be ready only now.
        if name.startswith("transformers.models."):
            _act_on_what_is_ready()
        if name not in _waiting or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                _act_on_what_is_ready(finished=name)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


_finder = _Finder()
