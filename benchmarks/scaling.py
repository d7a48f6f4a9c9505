"""How time and memory grow with the number of scans, and the time to check and split a long manifest."""

import time
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.running import COMMAND, Line, timed, write_rows
from monai_ad.cohorts.labelled import labelled_scans
from monai_ad.cohorts.splits import plan_fits


def measure(data: Path, work: Path, scans: tuple[int, int] = (20, 200), rows: int = 10_000) -> Iterator[Line]:
    yield from _batches(sorted(data.glob("heads/*z")), work, *scans)
    yield _long_manifest(work / "cohort", rows)


def _batches(heads: list[Path], work: Path, few: int, many: int) -> Iterator[Line]:
    """``predict`` on links to the real heads, each of which it reads and segments afresh."""
    runs = {}
    for count in (1, few, many):
        folder = work / f"heads{count}"
        folder.mkdir()
        for index in range(count):
            head = heads[index % len(heads)]
            (folder / f"{index}_{head.name}").symlink_to(head)
        runs[count] = timed(COMMAND, "predict", folder, "--output", work / f"results{count}")
    short, long = ((runs[count][0] - runs[1][0]) / (count - 1) for count in (few, many))
    yield Line(
        f"`predict` on {few} and on {many} 1 mm heads; each head after the first",
        f"{runs[few][0]:.0f} s and {runs[many][0]:.0f} s; {short:.2f} s and {long:.2f} s",
        "within 15%",
        long <= 1.15 * short,
    )
    low, high = runs[few][1], runs[many][1]
    yield Line("Their peak memory", f"{low:.2f} GB and {high:.2f} GB", "within 15%", high <= 1.15 * low)


def _long_manifest(folder: Path, count: int) -> Line:
    """What training does before it reads a voxel. The files are tiny, so the time to hash real ones is not in it."""
    folder.mkdir()
    rows = []
    for index in range(count):
        nib.save(nib.Nifti1Image(np.full((2, 2, 2), index, np.int32), np.eye(4)), folder / f"{index}.nii")
        rows.append({"subject": f"sub-{index // 3:05}", "image": f"{index}.nii", "cdr": ("0", "0.5")[index // 3 % 2]})
    manifest = write_rows(folder / "manifest.csv", rows)
    start = time.perf_counter()
    plan_fits(labelled_scans(str(manifest), "binary"), task="binary", folds=5, repeats=3)
    seconds = time.perf_counter() - start
    measure = f"A manifest of {count:,} small files checked and split, 5 folds x 3 repeats"
    return Line(measure, f"{seconds:.1f} s", "10 s", seconds <= 10)
