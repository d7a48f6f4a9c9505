"""A dataset whose deterministic preprocessing runs once for each scan."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset
from tqdm import tqdm

from monai_ad import __version__
from monai_ad.engines import ranks
from monai_ad.errors import InputError, one_line, root_cause
from monai_ad.io.files import digest
from monai_ad.io.manifest import Row, refuse
from monai_ad.io.scans import files_of
from monai_ad.io.weights import load_tensors, save_tensors

#: This much of the cache stays mapped, which spares opening it at each step.
OPEN_BYTES = 2**28


class CachedDataset(Dataset):
    """Rows, preprocessed into tensors that are kept on disk by content and settings, and mapped into memory.

    Args:
        data: the rows.
        transform: turns a row into a dictionary of tensors.
        cache_dir: where the tensors are kept.
        settings: every setting on which ``transform`` depends.
        files: every file on which it depends, apart from the row's own.
        finish: a cheap last step that runs at each loading, so that runs which differ only in it share the cache.
    """

    def __init__(
        self,
        data: list[Row],
        transform: Callable,
        *,
        cache_dir: str,
        settings: Any = None,
        files: Iterable[str] = (),
        finish: Callable = dict,
    ) -> None:
        self.data, self.transform, self.cache_dir, self.finish = data, transform, Path(cache_dir), finish
        self._settings = [__version__, settings, digest(*files)]
        self._entries: dict[tuple, Path] = {}
        self._open: dict[Path, dict[str, Any]] = {}
        self._open_bytes = 0

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.load(self.data[index])

    def load(self, row: Row) -> dict[str, Any]:
        entry = self._entry(row)
        tensors = self._open.get(entry) or load_tensors(entry, mmap=True)
        if entry not in self._open and self._open_bytes < OPEN_BYTES:
            self._open[entry], self._open_bytes = tensors, self._open_bytes + entry.stat().st_size
        return self.finish({**tensors, **{key: row[key] for key in ("target", "slice") if key in row}})

    def fill(self, rows: Sequence[Row]) -> None:
        """Preprocess ``rows``, and then name all that cannot be used."""
        problems = []
        for row in tqdm(ranks.share(rows), desc="preprocessing", unit="scan", disable=ranks.rank() > 0):
            try:
                self._entry(row)
            except (InputError, RuntimeError) as error:
                if not isinstance(root_cause(error), InputError):
                    raise
                problems.append(f"{row['origin']}: {one_line(error)}")
        refuse([problem for own in ranks.gather(problems) for problem in own])

    def _entry(self, row: Row) -> Path:
        names = tuple(row.get(key) for key in ("image", "label", "mask"))
        key = (*names, row.get("space"))
        if key not in self._entries:
            contents = [name and Path(name).exists() and digest(*files_of(name)) for name in names]
            recipe = json.dumps([contents, Path(row["image"]).name, row.get("space"), self._settings])
            path = self.cache_dir / f"{hashlib.sha256(recipe.encode()).hexdigest()}.pt"
            if not path.exists():
                with torch.no_grad():
                    save_tensors(path, self.transform(row))
            self._entries[key] = path
        return self._entries[key]
