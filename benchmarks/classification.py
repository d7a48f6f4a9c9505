"""The classifier's accuracy, and whether it holds on other kinds of scan."""

import json
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from benchmarks.running import COMMAND, Line, manifest_rows, results, timed, write_rows
from benchmarks.tissue import seen_by_segmenter

#: The people with both a slab and a 3D scan.
PAIRS = {
    "OAS1_0019": "heads/OAS1_0019_MR1_mpr-1_anon.nii.gz",
    "OAS1_0179": "heads/OAS1_0179_MR1_mpr-?_anon.nii.gz",
    "OAS1_0061": "miccai2012/images/1000.nii.gz",
    "OAS1_0331": "miccai2012/images/1113.nii.gz",
    "OAS1_0220": "miccai2012/images/1122.nii.gz",
}


def measure(data: Path, work: Path) -> Iterator[Line]:
    yield from _cross_validation(data, work)
    yield from _heads_against_slabs(data, work)
    yield from _degraded(data, work)
    young = [row["image"] for row in manifest_rows(data / "ixi-2mm/manifest.csv") if float(row["age"] or 99) < 55]
    rows = results("predict", work / "young", *young, *data.glob("heads/aomic*"))
    seen = seen_by_segmenter(data)
    normal = sum(row["prediction"] == "normal" for row in rows)
    new = [row["prediction"] == "normal" for row in rows if row["subject"] not in seen]
    value = f"{normal} of {len(rows)}; {sum(new)} of the {len(new)} whom the segmenter never saw either"
    yield Line("Healthy IXI and AOMIC adults under 55 called normal", value, "90%", normal >= 0.9 * len(rows))


def _auc(manifest: Path, output: Path, *options: object) -> tuple[str, dict]:
    seconds, _ = timed(COMMAND, "train", manifest, "--folds", 5, "--repeats", 3, "--output", output, *options)
    scores = json.loads((output / "metrics.json").read_text()) | {"seconds": seconds}
    return "{:.3f} (95% interval {:.2f} to {:.2f})".format(scores["auc"], *scores["auc_interval"]), scores


def _cross_validation(data: Path, work: Path) -> Iterator[Line]:
    manifest = data / "oasis1-coronal/manifest.csv"
    value, scores = _auc(manifest, work / "folds")
    yield Line(f"AUC for CDR > 0, {scores['people']} people, 5 folds, 3 repeats", value, "0.80", scores["auc"] >= 0.8)
    yield Line("The same: balanced accuracy; Brier score", f"{scores['balanced_accuracy']:.3f}; {scores['brier']:.3f}")
    yield Line("The same: time of `train`", f"{scores['seconds']:.0f} s")
    yield Line("AUC with `--covariates age`", _auc(manifest, work / "aged", "--covariates", "age")[0])
    rows = manifest_rows(manifest)
    labels = np.random.default_rng(0).permutation([row["cdr"] for row in rows])
    shuffled = [row | {"cdr": cdr} for row, cdr in zip(rows, labels, strict=True)]
    yield Line("AUC with shuffled labels", _auc(write_rows(work / "shuffled.csv", shuffled), work / "shuffled")[0])
    baseline = roc_auc_score([float(row["cdr"]) > 0 for row in rows], [-float(row["nwbv"]) for row in rows])
    yield Line("AUC of OASIS's own brain fraction, same people", f"{baseline:.3f}")


def _impaired(output: Path, *inputs: object) -> np.ndarray:
    return np.array([float(row["p_impaired"]) for row in results("predict", output, *inputs)])


def _heads_against_slabs(data: Path, work: Path) -> Iterator[Line]:
    pairs = [(subject, head) for subject, pattern in PAIRS.items() for head in sorted(data.glob(pattern))]
    slabs = [
        {"subject": subject, "image": str(data / f"oasis1-coronal/images/{subject}_MR1.nii.gz"), "space": "T88"}
        for subject, _ in pairs
    ]
    both = _impaired(work / "pairs", *(head for _, head in pairs), write_rows(work / "slabs.csv", slabs))
    gaps = np.abs(np.subtract(*both.reshape(2, -1)))
    raw = np.array([head.parent.name == "heads" for _, head in pairs])
    for kind, chosen in (("raw", gaps[raw]), ("stripped", gaps[~raw])):
        name = f"Probability from {len(chosen)} {kind} heads against the same person's slab"
        yield Line(name, f"mean {chosen.mean():.3f}, worst {chosen.max():.3f}", "mean 0.15", chosen.mean() <= 0.15)


def _degraded(data: Path, work: Path) -> Iterator[Line]:
    """The change in probability when slabs of people without dementia get worse."""
    rows = [row for row in manifest_rows(data / "oasis1-coronal/manifest.csv") if float(row["cdr"]) == 0][:30]
    rng = np.random.default_rng(0)
    changes = {
        "a blur of 1 mm sigma": lambda x: ndimage.gaussian_filter(x, 1),
        "noise at 10% of white matter": lambda x: np.abs(x + rng.normal(0, 0.1 * np.percentile(x[x > 0], 85), x.shape)),
    }
    worse = []
    for index, change in enumerate(changes.values()):
        for row in rows:
            slab = nib.load(row["image"])
            voxels = slab.get_fdata()
            worse.append(row | {"image": str(work / f"{row['subject']}_{index}.nii")})
            nib.save(nib.Nifti1Image(change(voxels) * (voxels > 0), slab.affine), worse[-1]["image"])
    clean, *others = _impaired(work / "degraded", write_rows(work / "worse.csv", rows + worse)).reshape(3, -1)
    for name, other in zip(changes, others, strict=True):
        yield Line(f"Mean change in probability from {name}, {len(rows)} CDR 0 slabs", f"{np.mean(other - clean):+.3f}")
