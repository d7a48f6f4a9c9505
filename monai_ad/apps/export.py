"""Packing a bundle to share."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from monai_ad.engines.trained import CLASSIFICATION, CONFIGS, RECORD, SEGMENTATION, read_record, shipped
from monai_ad.engines.workflow import open_workflow
from monai_ad.errors import InputError, one_line
from monai_ad.io.files import atomic, read_json
from monai_ad.io.tables import write_table

_FORMATS = {".zip": "zip", ".tar.gz": "gztar"}
_NEEDED = ("LICENSE", "docs/README.md", "docs/data_license.txt", "configs/metadata.json", "configs/inference.json")
#: All that is packed. The rest of a run names or shows its people.
_PACKED = (
    *_NEEDED,
    *(f"configs/{name}" for name in (*CONFIGS, "logging.conf", "presets/*.json")),
    *(f"models/{name}.pt" for name in ("model", "segmenter", "atlas")),
    "docs/weights_license.txt",
    RECORD,
)
#: A JSON string that is an absolute path.
_PATH = re.compile(r'"((?:~?/|[A-Za-z]:[/\\]|\\\\\\\\)[^"\n]+)"')


def export(run: str, *, output: str, overwrite: bool = False) -> None:
    named = run in (SEGMENTATION, CLASSIFICATION) and not Path(run).exists()
    export_bundle(shipped(run) if named else Path(run).expanduser(), Path(output).expanduser(), overwrite=overwrite)
    print(f"wrote {output}, and ran the bundle from it")


def export_bundle(bundle: Path, archive: Path, *, overwrite: bool = False) -> None:
    """Write ``archive``, once the bundle has run from an unpacked copy of it.

    Its one folder is named as the shipped bundle of the same kind, since MONAI Label takes the task from that name.
    """
    name = SEGMENTATION if read_record(bundle)["settings"]["task"] == "tissue" else CLASSIFICATION
    kind = next((kind for suffix, kind in _FORMATS.items() if archive.name.lower().endswith(suffix)), None)
    if kind is None:
        raise InputError(f"{archive}: the archive's name must end in {' or '.join(_FORMATS)}")
    if archive.exists() and not overwrite:
        raise InputError(f"{archive}: exists; choose another name, or add --overwrite")
    with TemporaryDirectory() as scratch:
        packed, unpacked = Path(scratch, "packed"), Path(scratch, "unpacked")
        _gather(bundle, packed / name)
        made = shutil.make_archive(str(Path(scratch, name)), kind, packed, name, owner="root", group="root")
        shutil.unpack_archive(made, unpacked)
        try:
            with chdir(scratch):
                _try_out(unpacked / name)
        except Exception as error:
            cause = one_line(error).replace(str(unpacked / name), str(bundle))
            raise InputError(f"{bundle}: does not run once it is packed ({cause})") from error
        with atomic(archive) as partial:
            shutil.copyfile(made, partial)


def _gather(bundle: Path, folder: Path) -> None:
    for name in _NEEDED:
        if not (bundle / name).is_file():
            raise InputError(f"{bundle / name}: no such file, and a bundle needs it")
    for source in {path for pattern in _PACKED for path in bundle.glob(pattern)}:
        if source.suffix == ".json" and (path := _PATH.search(source.read_text(encoding="utf-8"))):
            raise InputError(f"{source}: holds the path {path[1]}, which must not be shared; take it out")
        with atomic(folder / source.relative_to(bundle)) as partial:
            shutil.copyfile(source, partial)
    if (bundle / "metrics.json").exists():
        with (folder / "docs/README.md").open("a", encoding="utf-8") as card:
            card.write(_scores(bundle / "metrics.json"))


def _scores(path: Path) -> str:
    """A section for the model card. It takes only single numbers, which cannot name anybody."""
    rows = [f"| {name} | {value:.4g} |\n" for name, value in read_json(path).items() if type(value) in (int, float)]
    return "".join(["\n## Scores on held-out people\n\n| Measure | Result |\n|---|---|\n", *rows])


def _try_out(bundle: Path) -> None:
    """Run ``bundle`` on the ICBM152 brain, in the working directory."""
    from nilearn import datasets  # slow to import, and needed only here

    datasets.load_mni152_template(resolution=2).to_filename("icbm152.nii")
    row = {"subject": "icbm152", "image": "icbm152.nii", "space": "ICBM152", "age": 70}
    write_table(Path("scan.csv"), list(row), [row])
    open_workflow(bundle, "inference.json", dataset_dir=Path("scan.csv"), output_dir=Path("results")).run()
