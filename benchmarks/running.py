"""Running the product as a user does, and timing it."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

COMMAND = Path(sys.executable).with_name("monai-ad")

#: The command as a CPU with only AVX2 runs it.
WITHOUT_BF16 = (
    *("env", "ONEDNN_MAX_CPU_ISA=AVX2", "ATEN_CPU_CAPABILITY=avx2", "MKL_ENABLE_INSTRUCTIONS=AVX2", sys.executable),
    "-c",
    "import torch; torch.cpu._is_avx512_bf16_supported = lambda: False; from monai_ad.apps.cli import main; main()",
)


class Line(NamedTuple):
    """One line of the benchmark's table. ``met`` is None where there is no target."""

    measure: str
    value: str
    target: str = ""
    met: bool | None = None


def timed(*command: object) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def write_rows(path: Path, rows: list[dict[str, str]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def manifest_rows(path: Path) -> list[dict[str, str]]:
    """A manifest's rows, with absolute paths."""
    return [
        row | {key: str(path.parent / row[key]) for key in ("image", "label") if key in row} for row in read_rows(path)
    ]


def results(command: str, output: Path, *inputs: object, program: tuple = (COMMAND,)) -> list[dict[str, str]]:
    timed(*program, command, *inputs, "--output", output)
    return read_rows(output / "results.csv")
