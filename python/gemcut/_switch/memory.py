"""How much freed memory the allocator may hold back."""

import contextlib
import functools
import os
from pathlib import Path

_MOST_BYTES = 512 << 20
_SHARE = 20


@functools.cache
def limit(root: Path = Path("/")) -> int:
    """A twentieth of the least limit on this process's control groups, or of the machine's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    groups = root / "sys/fs/cgroup"
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(name.lstrip("/"))
            for group in own, *own.parents:
                with contextlib.suppress(OSError, ValueError):  # No limit reads "max".
                    limits.append(int((groups / controllers / group / file).read_text()))
    return min(_MOST_BYTES, min(limits) // _SHARE)
