"""The time of ``predict`` through each interface, beside the peer chain."""

import sys
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from nilearn import datasets
from scipy import ndimage

from benchmarks.running import COMMAND, Line, timed
from monai_ad.engines.trained import CLASSIFICATION, shipped

HEADS = 8


def _heads(data: Path, folder: Path) -> list[Path]:
    """Eight different 1 mm heads: the real ones, and copies of them that are slightly moved."""
    folder.mkdir()
    sources = sorted(data.glob("heads/*z"))
    paths = [folder / f"head{index}.nii.gz" for index in range(HEADS)]
    for index, path in enumerate(paths):
        head = nib.load(sources[index % len(sources)])
        voxels = np.asarray(head.dataobj)
        if index >= len(sources):
            voxels = ndimage.shift(voxels, (0.4, 1.7, -1.3), order=1)
        nib.save(nib.Nifti1Image(voxels, head.affine), path)
    return paths


def measure(data: Path, work: Path, peers: str | None) -> Iterator[Line]:
    heads, bundle = _heads(data, work / "heads"), shipped(CLASSIFICATION)
    ours, memory = timed(COMMAND, "predict", work / "heads", "--output", work / "eight")
    yield Line(
        "`predict` on eight 1 mm heads, start-up included", f"{ours:.1f} s, {memory:.2f} GB", "3 GB", memory <= 3
    )
    one, _ = timed(COMMAND, "predict", heads[0], "--output", work / "one")
    yield Line("`predict` on one head; each further head", f"{one:.1f} s; {(ours - one) / (HEADS - 1):.2f} s")
    seconds, _ = timed(
        *(sys.executable, "-m", "monai.bundle", "run", "--config_file", bundle / "configs/inference.json"),
        *("--bundle_root", bundle, "--dataset_dir", work / "heads", "--output_dir", work / "bundle"),
    )
    yield Line("The eight heads through `monai.bundle run`", f"{seconds:.1f} s")
    yield Line("`monai-ad --help`", f"{timed(COMMAND, '--help')[0]:.2f} s")

    head = nib.load(heads[3])
    fine = np.asarray(head.dataobj).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    nib.save(nib.Nifti1Image(fine, head.affine @ np.diag([0.5, 0.5, 0.5, 1])), work / "fine.nii.gz")
    seconds, memory = timed(COMMAND, "predict", work / "fine.nii.gz", "--output", work / "fine")
    yield Line("`predict` on one 0.5 mm head of 512 x 512 x 512 voxels", f"{seconds:.1f} s, {memory:.2f} GB")

    if peers:
        datasets.load_mni152_template(resolution=2).to_filename(work / "template.nii.gz")
        (work / "peers").mkdir()
        theirs, _ = timed(
            peers, Path(__file__).with_name("peer_chain.py"), work / "peers", work / "template.nii.gz", *heads
        )
        value = f"{theirs:.0f} s, so `predict` is {theirs / ours:.1f}x as fast"
        yield Line("The peer chain on the eight heads", value, "5x", theirs >= 5 * ours)
