"""Print the tables of docs/results.md: ``python -m benchmarks DATA [--peers PYTHON] [--only PART]``."""

import tempfile
from functools import partial
from pathlib import Path

import fire

from benchmarks import classification, papers, scaling, speed, tissue, training, transforms


def main(data: str, peers: str | None = None, only: str | None = None) -> None:
    """Measure the shipped models.

    Args:
        data: the folder that docs/results.md describes.
        peers: the Python of an environment with antspyx and brainextractor.
        only: tissue, classification, papers, speed, scaling, training or transforms.
    """
    parts = {
        "tissue": tissue.measure,
        "classification": classification.measure,
        "papers": papers.measure,
        "speed": partial(speed.measure, peers=peers),
        "scaling": scaling.measure,
        "training": training.measure,
        "transforms": transforms.measure,
    }
    print("| Measure | Result | Target |\n|---|---|---|")
    for part in [parts[only]] if only else parts.values():
        with tempfile.TemporaryDirectory() as work:
            for line in part(Path(data).absolute(), Path(work)):
                verdict = "" if line.met is None else f"{line.target}: {'met' if line.met else 'missed'}"
                print(f"| {line.measure} | {line.value} | {verdict} |", flush=True)


if __name__ == "__main__":
    fire.Fire(main)
