"""Derive ``T88_TO_ICBM152``: ``python -m benchmarks.fit_t88 DATA``.

It matches the mean of OASIS-1's slabs to the mean of IXI heads that we aligned ourselves, which also cancels any bias
of our alignment. Everybody is under 60, so nobody whom the classifier is scored on takes part.
"""

import fire
import nibabel as nib
import numpy as np
import torch
from scipy.optimize import minimize

from monai_ad.engines.trained import SEGMENTATION, shipped
from monai_ad.engines.workflow import open_workflow
from monai_ad.io.manifest import read_manifest
from monai_ad.io.scans import read_scan
from monai_ad.transforms.alignment import correlation
from monai_ad.transforms.corruption import blur
from monai_ad.transforms.resample import resample

#: Also in MICCAI 2012, where the segmenter is scored.
LEFT_OUT = ("OAS1_0061", "OAS1_0331")
GRID = nib.affines.from_matvec(np.eye(3), [-90, -65, -80]), (181, 75, 180)
#: A 10 mm slab says nothing of the scale along y, which matters only for how much of a T88 image is in view.
Y_SCALE = 1.08


def mean_ixi(data: str, heads: int) -> torch.Tensor:
    item = open_workflow(shipped(SEGMENTATION), "inference.json").parser.get_parsed_content
    total = torch.zeros(1, *GRID[1])
    for row in [row for row in read_manifest(f"{data}/ixi-2mm/manifest.csv") if row.get("age", 60) < 60][:heads]:
        scan = item("preprocessing")(row)
        head, pred = scan["image"], item("inferer")(scan["image"][None], item("network"))[0]
        placed = item("postprocessing")({**scan, "pred": pred})["alignment"].to_scan @ GRID[0]
        cavity = resample(1 - pred.as_tensor()[:1], pred.affine.numpy(), placed, GRID[1])
        total += cavity * resample(head.as_tensor(), head.affine.numpy(), placed, GRID[1])
    return (total + total.flip(1)) / 2


def matrix(values: np.ndarray) -> np.ndarray:
    x, y, z, x_scale, z_scale, pitch = values
    turn = nib.eulerangles.euler2mat(x=pitch / 100)
    linear = turn * [1 + x_scale / 100, Y_SCALE, 1 + z_scale / 100]
    return nib.affines.from_matvec(linear, [x, y, z])


def detail(image: torch.Tensor, inside: torch.Tensor) -> torch.Tensor:
    """The voxels ``inside``, without the slow shading by which scanners differ."""
    shading = blur(torch.stack([image * inside, inside.float()])[:, None], 10.0)[:, 0]
    return (image * shading[1] / shading[0])[inside]


def main(data: str, heads: int = 24) -> None:
    rows = [row for row in read_manifest(f"{data}/oasis1-coronal/under60.csv") if row["subject"] not in LEFT_OUT]
    slabs = [read_scan(row["image"]) for row in rows]
    target = torch.from_numpy(np.mean([slab.voxels / slab.voxels.mean() for slab in slabs], 0))
    reference, wanted = mean_ixi(data, heads), detail(target, target > 0)

    def cost(values: np.ndarray) -> float:
        moved = resample(reference, GRID[0], matrix(values) @ slabs[0].affine, target.shape)[0]
        return -correlation(detail(moved, target > 0), wanted)

    best = minimize(cost, [-1.5, 0, 0, 6, 8, 0], method="BFGS", options={"eps": 0.05, "gtol": 1e-4})
    print(f"r = {-best.fun:.3f}\n{matrix(best.x).round(3).tolist()}")


if __name__ == "__main__":
    fire.Fire(main)
