"""The time of ``predict`` through each interface, beside the peer chain."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from scipy import ndimage

from benchmarks.label_server import served_pace
from benchmarks.running import COMMAND, WITHOUT_BF16, Line, read_rows, timed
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


def _pace(files: Iterable[Path]) -> float:
    """The mean seconds between the writing of one scan's map and the next's, which leaves start-up out."""
    times = [file.stat().st_mtime for file in files]
    return (max(times) - min(times)) / (len(times) - 1)


def measure(data: Path, work: Path, peers: str | None) -> Iterator[Line]:
    heads, bundle = _heads(data, work / "heads"), shipped(CLASSIFICATION)
    ours, memory = timed(COMMAND, "predict", work / "heads", "--output", work / "eight")
    value, pace = f"{ours:.1f} s, {memory:.2f} GB", _pace(work.glob("eight/maps/*_dseg.*"))
    if torch.cuda.is_available():
        yield Line("`predict` on eight 1 mm heads, start-up included", value)
        yield Line("Each scan once started", f"{pace:.2f} s", "0.3 s", pace <= 0.3)
        return
    yield Line("`predict` on eight 1 mm heads, start-up included", value, "2.5 GB", memory <= 2.5)
    one, _ = timed(COMMAND, "predict", heads[0], "--output", work / "one")
    yield Line("`predict` on one head; each scan once started", f"{one:.1f} s; {pace:.2f} s")
    interfaces = {
        "`monai.bundle run`": (
            *("-m", "monai.bundle", "run", "--config_file", bundle / "configs/inference.json"),
            *("--bundle_root", bundle, "--dataset_dir", work / "heads", "--output_dir"),
        ),
        "the Python API": (
            "-c",
            "import sys, monai_ad; monai_ad.predict(sys.argv[1], output=sys.argv[2])",
            work / "heads",
        ),
    }
    for number, (name, arguments) in enumerate(interfaces.items()):
        seconds, _ = timed(sys.executable, *arguments, work / str(number))
        own = _pace(work.glob(f"{number}/maps/*_dseg.*"))
        yield Line(f"Through {name}: eight heads; each scan", f"{seconds:.1f} s; {own:.2f} s", "20%", own <= 1.2 * pace)
    own = served_pace(work / "heads")
    yield Line("Through MONAI Label: each scan", f"{own:.2f} s", "20%", own <= 1.2 * pace)
    seconds, _ = timed(*WITHOUT_BF16, "predict", work / "heads", "--output", work / "fp32")
    own = _pace(work.glob("fp32/maps/*_dseg.*"))
    yield Line("Without bf16 or AVX-512: eight heads; each scan", f"{seconds:.1f} s; {own:.2f} s")
    both = [[float(row["p_impaired"]) for row in read_rows(work / name / "results.csv")] for name in ("eight", "fp32")]
    gap = np.abs(np.subtract(*both)).max()
    yield Line("The largest change in probability from bf16", f"{gap:.3f}", "0.02", gap <= 0.02)
    seconds, _ = timed(COMMAND, "--help")
    yield Line("`monai-ad --help`", f"{seconds:.2f} s", "0.5 s", seconds <= 0.5)

    head = nib.load(heads[3])
    fine = np.asarray(head.dataobj).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    nib.save(nib.Nifti1Image(fine, head.affine @ np.diag([0.5, 0.5, 0.5, 1])), work / "fine.nii.gz")
    seconds, memory = timed(COMMAND, "predict", work / "fine.nii.gz", "--output", work / "fine")
    value = f"{seconds:.1f} s, {memory:.2f} GB"
    yield Line("`predict` on one 0.5 mm head of 512 x 512 x 512 voxels", value, "6 GB", memory <= 6)
    if peers:
        theirs, each = _peer_chain(peers, heads, work / "peers")
        value = f"{theirs:.0f} s, so `predict` is {theirs / ours:.1f}x as fast"
        yield Line("The peer chain on the eight heads", value, "10x", theirs >= 10 * ours)
        yield Line("The same, each scan once started", f"{each:.1f} s, {each / pace:.1f}x", "15x", each >= 15 * pace)


def _peer_chain(python: str, heads: list[Path], folder: Path) -> tuple[float, float]:
    from nilearn import datasets

    folder.mkdir()
    datasets.load_mni152_template(resolution=2).to_filename(folder / "template.nii.gz")
    seconds, _ = timed(python, Path(__file__).with_name("peer_chain.py"), folder, folder / "template.nii.gz", *heads)
    return seconds, _pace(folder.glob("*_dseg.*"))
