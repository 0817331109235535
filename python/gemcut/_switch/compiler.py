"""Keeps `torch.compile` out of gemcut's own Python, without importing its slow modules."""

import sys
from collections.abc import Callable
from typing import Any


def run_uncompiled(function: Callable[..., Any], with_callees: bool) -> None:
    """The compiler then passes over the function's frames. Before PyTorch is imported it can't."""
    frames = getattr(getattr(sys.modules.get("torch._C"), "_dynamo", None), "eval_frame", None)
    if frames is not None:
        action = frames._FrameAction
        strategy = frames._FrameExecStrategy(
            action.SKIP, action.SKIP if with_callees else action.DEFAULT
        )
        frames.set_code_exec_strategy(function.__code__, strategy)


def is_tracing_one_graph() -> bool:
    """Whether the caller is being traced with `fullgraph=True`, where nothing can be switched."""
    tracing = getattr(sys.modules.get("torch._dynamo.symbolic_convert"), "tls", None)
    return bool(getattr(getattr(tracing, "current_tx", None), "one_graph", False))


# As `torch.compiler.assume_constant_result` would: the compiler calls it, and doesn't trace it.
is_tracing_one_graph._dynamo_marked_constant = True  # type: ignore[attr-defined]
