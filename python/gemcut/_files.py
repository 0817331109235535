"""Writes the files that users keep."""

import os
import shutil
import uuid
from pathlib import Path


def replace_text(path: Path, text: str) -> None:
    """If the write fails, what the file held stays. A link is written through."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        path.write_text(text, encoding="utf-8")
        return
    target = Path(os.path.realpath(path))
    unfinished = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        unfinished.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        unfinished.unlink(missing_ok=True)
