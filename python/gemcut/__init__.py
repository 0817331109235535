"""Exact, faster kernels for PyTorch's operators: ``import gemcut; gemcut.enable()``.

The same kernels are functions of any array that supports DLPack, such as `gemcut.sort`. Those need
no PyTorch; `gemcut.sample`, `gemcut.fused` and `gemcut.distributed` import it when they are first
used.

Modules whose names begin with an underscore are internal.
"""

import importlib as _importlib
import typing as _typing

from gemcut._arrays.native import (
    argmax,
    argmin,
    argsort,
    get_num_threads,
    median,
    nanmedian,
    nanquantile,
    permutation,
    quantile,
    searchsorted,
    set_num_threads,
    sort,
    sort_by_key,
    topk,
    tril,
    triu,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from gemcut._arrays.sample import SampleLogitsProcessor, sample
from gemcut._int8.quantize import quantize
from gemcut._profile import session as _session
from gemcut._profile.notebook import load_ipython_extension as load_ipython_extension
from gemcut._profile.notebook import unload_ipython_extension as unload_ipython_extension
from gemcut._profile.session import profile
from gemcut._switch.block import enabled
from gemcut._switch.state import disable, enable, is_enabled, reset_stats, stats

__all__ = [
    "SampleLogitsProcessor",
    "argmax",
    "argmin",
    "argsort",
    "disable",
    "enable",
    "enabled",
    "get_num_threads",
    "is_enabled",
    "median",
    "nanmedian",
    "nanquantile",
    "permutation",
    "profile",
    "quantile",
    "quantize",
    "reset_stats",
    "sample",
    "searchsorted",
    "set_num_threads",
    "sort",
    "sort_by_key",
    "stats",
    "topk",
    "tril",
    "triu",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]
__version__ = "0.2.0"

_session.join_as_worker()

if _typing.TYPE_CHECKING:
    from gemcut import distributed as distributed
    from gemcut import fused as fused
else:

    def __getattr__(name: str) -> object:
        if name in ("distributed", "fused"):
            return _importlib.import_module(f"gemcut.{name}")
        raise AttributeError(f"module 'gemcut' has no attribute {name!r}")
