"""Writes an output file so that a failure, such as a full disk, leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the file's place, and its permissions, once it is complete."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device has nothing to lose
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()  # so that a symbolic link stays one
    draft = target.with_name(f".robic-{uuid.uuid4().hex}")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                open(target, "ab").close()  # a rename would pass over write protection
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
