"""Exact, faster kernels for PyTorch's operators: ``import gemcut; gemcut.enable()``.

Modules whose names begin with an underscore are internal.
"""

from gemcut._switch import disable, enable, enabled, stats

__all__ = ["disable", "enable", "enabled", "stats"]
__version__ = "0.1.0"
