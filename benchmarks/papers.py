"""The papers' skull stripping and clustering, scored beside the shipped network."""

from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.running import Line, manifest_rows, results, write_rows
from benchmarks.tissue import manual_dice, unseen_heads
from monai_ad.engines.scoring import agreement_cells
from monai_ad.metrics.overlap import DICE_COLUMNS, tissue_scores

METHODS = {
    "The shipped network": (),
    "k-means within the network's mask": ("--method", "kmeans"),
    "k-means within S3's mask": ("--method", "kmeans", "--strip", "s3"),
}


def _dice(scans: list[dict[str, str]], output: Path, options: tuple[str, ...]) -> str:
    rows = results("segment", output, write_rows(output.with_suffix(".csv"), scans), *options)
    maps = (nib.load(output / row["dseg"]) for row in rows)
    pairs = zip(maps, scans, strict=True)
    scores = tissue_scores(
        [agreement_cells(np.asarray(one.dataobj), one.affine, scan, axes=None) for one, scan in pairs]
    )
    return " / ".join(f"{scores[name]:.3f}" for name in DICE_COLUMNS)


def measure(data: Path, work: Path) -> Iterator[Line]:
    sets = {"IXI": unseen_heads(data), "OASIS axial": manifest_rows(data / "oasis1-axial-tissue/manifest.csv")}
    for number, (method, options) in enumerate(METHODS.items()):
        for name, scans in sets.items():
            yield Line(f"{method}, {name}: mask / GM / WM / CSF Dice", _dice(scans, work / f"{name}{number}", options))
        manual = manual_dice(data, work / f"miccai{number}", *options)
        yield Line(f"{method}, MICCAI: GM / WM Dice", "{:.3f} / {:.3f}".format(*manual))
