"""``monai-ad cohort``: from a download to a manifest, with the list of what was left out."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from monai_ad.cohorts.bids import read_bids
from monai_ad.cohorts.demographics import confounds, demographic_table
from monai_ad.cohorts.download import Download, natural
from monai_ad.cohorts.loni import read_adni, read_aibl
from monai_ad.cohorts.mrbrains import merged_tissues, read_mrbrains18
from monai_ad.cohorts.oasis import oasis1_tissues, read_oasis1, read_oasis2
from monai_ad.io.files import write_text
from monai_ad.io.label_maps import read_codes
from monai_ad.io.manifest import Row, refuse
from monai_ad.io.maps import write_map
from monai_ad.io.tables import table_text

READERS = {
    "adni": read_adni,
    "aibl": read_aibl,
    "oasis1": read_oasis1,
    "oasis2": read_oasis2,
    "mrbrains18": read_mrbrains18,
    "bids": read_bids,
}
_COLUMNS = ("subject", "image", "cohort", "visit", "diagnosis", "cdr", "label", "age", "sex", "site", "label_source")


def write_cohort(
    kind: str,
    root: str | Path,
    output: str | Path,
    tables: str | Path | None = None,
    months: int = 36,
    visits: str = "all",
    overwrite: bool = False,
) -> None:
    """Write the manifest and the tables beside it, and print who is in it. The arguments are those of the command."""
    download, manifest = Download(_path(root), None if tables is None else _path(tables), months), _path(output)
    kind = kind.lower().replace("-", "")
    _check(kind, download, manifest, visits, overwrite)
    rows = _arranged(READERS[kind](download), visits)
    kept, left_out = [row for row in rows if "reason" not in row], [row for row in rows if "reason" in row]
    reasons = [f"{count:6}  {reason}" for reason, count in Counter(row["reason"] for row in left_out).most_common()]
    if not kept:
        refuse([f"{download.root}: no scan has a label; left out:", *reasons])
    maps = {}
    for row in (row for row in kept if "segm" in row):
        row["label"] = manifest.with_name(f"{manifest.stem}_labels") / f"{row['subject']}_dseg.nii.gz"
        maps[row["label"]] = merged_tissues(row["segm"])
    left_out_path, tissue_path = (manifest.with_stem(f"{manifest.stem}_{name}") for name in ("left_out", "tissue"))
    texts = {left_out_path: _text(left_out_path, left_out, "reason")}
    if tissues := _arranged(oasis1_tissues(download), visits) if kind == "oasis1" else []:
        texts[tissue_path] = _text(tissue_path, tissues)
    texts[manifest] = _text(manifest, kept)
    _write(texts, maps, overwrite)

    print(demographic_table(kept))
    print(f"wrote {manifest}: {len(kept)} scans of {len({row['subject'] for row in kept})} people")
    if tissues:
        print(f"wrote {tissue_path}: {len(tissues)} scans with tissue maps")
    print(f"wrote {left_out_path}: {len(left_out)} left out", *reasons, sep="\n")
    for line in confounds(kept):
        print(f"warning: {line}", file=sys.stderr)


def _path(name: str | Path) -> Path:
    return Path(name).expanduser().resolve()


def _check(kind: str, download: Download, manifest: Path, visits: str, overwrite: bool) -> None:
    checks = {
        f"unknown cohort {kind!r}: use {', '.join(READERS)}": kind in READERS,
        f"{download.root}: no such folder; unpack the download first": download.root.is_dir(),
        f"{download.tables}: no such file or folder": download.tables is None or download.tables.exists(),
        f"{manifest}: the manifest's name must end in .csv or .tsv": manifest.suffix.lower() in (".csv", ".tsv"),
        f"months must be a whole number of at least 0, not {download.months!r}": (
            type(download.months) is int and download.months >= 0
        ),
        f"visits must be all or first, not {visits!r}": visits in ("all", "first"),
        f"overwrite takes no value but True or False, and was given {overwrite!r}": isinstance(overwrite, bool),
    }
    refuse([problem for problem, passed in checks.items() if not passed])


def _arranged(rows: list[Row], visits: str) -> list[Row]:
    """``rows`` by person and visit, without their empty cells. For ``first``, later visits are left out."""
    rows = [{key: value for key, value in row.items() if value not in (None, "")} for row in rows]
    rows.sort(key=lambda row: (natural(row["subject"]), row.get("order", 0)))
    seen = set()
    for row in (row for row in rows if "reason" not in row):
        if visits == "first" and row["subject"] in seen:
            row["reason"] = "not the person's first usable visit"
        seen.add(row["subject"])
    return rows


def _text(path: Path, rows: list[Row], *more: str) -> str:
    """The table for ``path``. Files under its folder are named relative to it, so that they can move together."""

    def cell(value: object) -> object:
        if isinstance(value, Path):
            return (value.relative_to(path.parent) if value.is_relative_to(path.parent) else value).as_posix()
        return f"{value:g}" if isinstance(value, float) else value

    columns = [name for name in _COLUMNS if name in ("subject", "image") or any(name in row for row in rows)]
    cells = ({name: cell(value) for name, value in row.items()} for row in rows if more or "reason" not in row)
    return table_text([*columns, *more], cells, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")


def _write(texts: dict[Path, str], maps: dict[Path, tuple[np.ndarray, np.ndarray]], overwrite: bool) -> None:
    """Write everything, or nothing if that would change a file unasked."""
    if not overwrite:
        changed = [path for path, text in texts.items() if path.exists() and path.read_bytes() != text.encode()]
        changed += [p for p, (codes, _) in maps.items() if p.exists() and not np.array_equal(read_codes(p)[0], codes)]
        refuse([f"{path}: exists with other content; choose another output, or add --overwrite" for path in changed])
    for path, (codes, affine) in maps.items():
        write_map(path, codes, affine)
    for path, text in texts.items():
        write_text(path, text)
