"""The segmenter's accuracy."""

import json
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.running import COMMAND, Line, manifest_rows, results, timed, write_rows
from monai_ad.cohorts.labelled import labelled_scans
from monai_ad.cohorts.people import leaks
from monai_ad.engines.trained import SEGMENTATION, read_record, shipped
from monai_ad.metrics.overlap import dice

MICCAI_GM = [23, 30, 31, 32, 36, 37, 47, 48, *range(55, 61), 75, 76, *range(100, 256)]
MICCAI_WM = [44, 45]
MICCAI_UNSCORED = [35, *range(38, 42), *range(61, 65), 69, 71, 72, 73]


def miccai_dice(dseg: Path, labels: Path) -> tuple[float, float]:
    """The GM and WM Dice of a tissue map against Neuromorphometrics' manual labels."""
    ours, manual = (np.asarray(nib.load(path).dataobj) for path in (dseg, labels))
    scored = ~np.isin(manual, MICCAI_UNSCORED)
    ours, manual = ours[scored], manual[scored]
    return dice(ours == 1, np.isin(manual, MICCAI_GM)), dice(ours == 2, np.isin(manual, MICCAI_WM))


def seen_by_segmenter(data: Path) -> set[str]:
    memory = read_record(shipped(SEGMENTATION))["people"]
    return {scan["subject"] for scan in labelled_scans(str(data / "ixi-2mm"), "tissue") if leaks([scan], memory)}


def measure(data: Path, work: Path) -> Iterator[Line]:
    seen = seen_by_segmenter(data)
    rows = [row for row in manifest_rows(data / "ixi-2mm/manifest.csv") if row["subject"] not in seen]
    timed(COMMAND, "evaluate", write_rows(work / "ixi.csv", rows), "--output", work / "ixi")
    scores = json.loads((work / "ixi/metrics.json").read_text())
    mean, worst = scores["dice_icv"], scores["worst_dice_icv"]
    name = f"Intracranial Dice, {len(rows)} unseen IXI heads"
    yield Line(name, f"mean {mean:.4f}, worst {worst:.4f}", "0.985, 0.975", mean >= 0.985 and worst >= 0.975)

    rows = results("segment", work / "miccai", data / "miccai2012/images")
    pairs = [(work / "miccai" / row["dseg"], data / "miccai2012/labels" / Path(row["image"]).name) for row in rows]
    gm, wm = np.mean([miccai_dice(*pair) for pair in pairs], 0)
    name = f"GM / WM Dice against manual labels, {len(rows)} MICCAI 2012 brains"
    yield Line(name, f"{gm:.3f} / {wm:.3f}", "0.87 / 0.92", gm >= 0.87 and wm >= 0.92)

    rows = results("segment", work / "rescan", *sorted(data.glob("heads/OAS1_0179_*")))
    brains = [float(row["gm_ml"]) + float(row["wm_ml"]) for row in rows]
    change = np.ptp(brains) / np.mean(brains)
    yield Line("GM + WM volume, two scans of one person", f"within {change:.2%}", "1.5%", change <= 0.015)
