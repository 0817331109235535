"""Checks of the options that several commands have."""

from pathlib import Path

from gemcut._switch import build


def devices_for(wanted: str | None) -> list[str]:
    """The one that `--device` names, or else each that there is."""
    devices = ["cpu", "cuda"] if build.import_torch().cuda.is_available() else ["cpu"]
    if wanted not in (None, *devices):
        raise RuntimeError("PyTorch sees no GPU")
    return [wanted] if wanted else devices


def check_output_file(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{path} is not a file in an existing folder")
