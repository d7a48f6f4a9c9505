"""Writing files whole, and identifying them by content."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai_ad.errors import InputError


def output_folder(output_dir: str | Path | None) -> Path:
    """The folder that a config's ``output_dir`` names, which may have arrived as a number."""
    if output_dir is None:
        raise InputError("no output folder: give output_dir")
    return Path(str(output_dir)).expanduser()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` once the block ends, so no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=4, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(*files: str | Path) -> str:
    """SHA-256 over the content of ``files``."""
    total = hashlib.sha256()
    for file in files:
        with Path(file).open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()
