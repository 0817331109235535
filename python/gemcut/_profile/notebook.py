"""`%load_ext gemcut`, and the `%%gemcut_profile` cell magic."""

from typing import Any

from gemcut._profile import session
from gemcut._switch import state


def load_ipython_extension(shell: Any) -> None:
    """Switches gemcut on, and adds `%%gemcut_profile [FILE.json]`."""

    def gemcut_profile(line: str, cell: str) -> None:
        """Profiles the cell. A name after the magic is a file to save the figures in, as JSON."""
        with session.profile(json=line.strip() or None):
            shell.run_cell(cell)

    state.enable()
    shell.register_magic_function(gemcut_profile, "cell")


def unload_ipython_extension(shell: Any) -> None:
    state.disable()
