"""The segmenter's accuracy."""

import json
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.running import COMMAND, WITHOUT_BF16, Line, manifest_rows, results, timed, write_rows
from monai_ad.cohorts.labelled import labelled_scans
from monai_ad.cohorts.people import leaks
from monai_ad.engines.segmenters import load_segmenter
from monai_ad.engines.trained import SEGMENTATION, read_record, shipped
from monai_ad.labels import Tissue
from monai_ad.metrics.overlap import dice
from monai_ad.transforms.chains import head_chain
from monai_ad.transforms.resample import resample
from monai_ad.transforms.tissue_maps import most_likely

MICCAI_GM = [23, 30, 31, 32, 36, 37, 47, 48, *range(55, 61), 75, 76, *range(100, 256)]
MICCAI_WM = [44, 45]
MICCAI_HIPPOCAMPUS = [47, 48]
MICCAI_UNSCORED = [35, *range(38, 42), *range(61, 65), 69, 71, 72, 73]


def _miccai_dice(dseg: Path, labels: Path) -> tuple[float, float]:
    """The GM and WM Dice of a tissue map against Neuromorphometrics' manual labels."""
    ours, manual = (np.asarray(nib.load(path).dataobj) for path in (dseg, labels))
    scored = ~np.isin(manual, MICCAI_UNSCORED)
    ours, manual = ours[scored], manual[scored]
    return dice(ours == 1, np.isin(manual, MICCAI_GM)), dice(ours == 2, np.isin(manual, MICCAI_WM))


def manual_dice(data: Path, output: Path, *options: str, **how: tuple) -> np.ndarray:
    """The mean GM and WM Dice of ``segment`` on the MICCAI brains."""
    rows = results("segment", output, data / "miccai2012/images", *options, **how)
    return np.mean([_miccai_dice(output / row["dseg"], _labels_of(Path(row["image"]))) for row in rows], 0)


def _labels_of(image: Path) -> Path:
    return image.parents[1] / "labels" / image.name


def _hippocampus_dice(image: Path) -> float:
    """Of the voxels that the hippocampus volumes count, which ``dseg`` does not tell from other grey matter."""
    segment = load_segmenter(str(shipped(SEGMENTATION) / "models/model.pt"), settings={}, device="cpu")
    found, manual = segment(head_chain()({"image": str(image)}))["pred"], nib.load(_labels_of(image))
    classes = most_likely(resample(found.as_tensor()[1:], found.affine.numpy(), manual.affine, manual.shape))
    return dice(classes == Tissue.HIPPOCAMPUS, np.isin(manual.dataobj, MICCAI_HIPPOCAMPUS))


def unseen_heads(data: Path) -> list[dict[str, str]]:
    seen = seen_by_segmenter(data)
    return [row for row in manifest_rows(data / "ixi-2mm/manifest.csv") if row["subject"] not in seen]


def seen_by_segmenter(data: Path) -> set[str]:
    memory = read_record(shipped(SEGMENTATION))["people"]
    return {scan["subject"] for scan in labelled_scans(str(data / "ixi-2mm"), "tissue") if leaks([scan], memory)}


def measure(data: Path, work: Path) -> Iterator[Line]:
    rows = unseen_heads(data)
    timed(COMMAND, "evaluate", write_rows(work / "ixi.csv", rows), "--output", work / "ixi")
    scores = json.loads((work / "ixi/metrics.json").read_text())
    mean, worst = scores["dice_icv"], scores["worst_dice_icv"]
    name = f"Intracranial Dice, {len(rows)} unseen IXI heads"
    yield Line(name, f"mean {mean:.4f}, worst {worst:.4f}", "0.988, 0.98", mean >= 0.988 and worst >= 0.98)

    gm, wm = manual_dice(data, work / "miccai")
    name = "GM / WM Dice against manual labels, 3 MICCAI 2012 brains"
    yield Line(name, f"{gm:.3f} / {wm:.3f}", "0.90 / 0.94", gm >= 0.9 and wm >= 0.94)
    plain = manual_dice(data, work / "fp32", program=WITHOUT_BF16)
    cost = (plain - (gm, wm)).max()
    yield Line("The same without bf16", "{:.3f} / {:.3f}".format(*plain), "at most 0.003 higher", cost <= 0.003)
    hippocampus = np.mean([_hippocampus_dice(image) for image in data.glob("miccai2012/images/*")])
    yield Line("Hippocampus Dice, same brains", f"{hippocampus:.3f}", "0.80", hippocampus >= 0.8)

    rows = results("segment", work / "rescan", *sorted(data.glob("heads/OAS1_0179_*")))
    brains = [float(row["gm_ml"]) + float(row["wm_ml"]) for row in rows]
    change = np.ptp(brains) / np.mean(brains)
    yield Line("GM + WM volume, two scans of one person", f"within {change:.2%}", "1%", change <= 0.01)
