"""Scoring a trained bundle on people that it has not seen."""

from typing import Any

import nibabel as nib
import numpy as np

from monai_ad.cohorts.labelled import labelled_scans, manifest_path
from monai_ad.cohorts.people import leaks
from monai_ad.engines import ranks
from monai_ad.engines.isolation import own_logging
from monai_ad.engines.results import refuse_failed
from monai_ad.engines.scoring import agreement_cells, write_scores
from monai_ad.engines.trained import read_record
from monai_ad.engines.workflow import open_workflow
from monai_ad.io.files import output_folder
from monai_ad.io.manifest import refuse
from monai_ad.labels import TASKS


def evaluate(*, bundle_root: str, manifest: str | None, output_dir: str | None, **options: Any) -> None:
    """Run the bundle's inference on ``manifest``, and add ``predictions.csv`` and ``metrics.json`` to its output.

    Scans that have no label get results but no score. Scans that get no prediction are counted as ``unscored``.
    """
    record = read_record(bundle_root)
    task = record["settings"]["task"]
    scans = labelled_scans(manifest, task)
    refuse(leaks(scans, record["people"]))
    folder = output_folder(output_dir)
    with own_logging() as overrides:
        overrides |= {"dataset_dir": manifest_path(manifest), "output_dir": folder, **options}
        workflow = open_workflow(str(bundle_root), "inference.json", **overrides)
    workflow.parser.get_parsed_content("evaluator").run()
    results = workflow.parser.get_parsed_content("results")
    ranks.wait()
    if ranks.rank() > 0:
        return
    rows = {row["scan"]["origin"]: row for row in results.write()}
    classes, scored = TASKS.get(task, ()), []
    for scan in scans:
        row = rows[scan["origin"]] | {"scan": scan}
        if "prediction" in row:
            scored.append(row)
        elif not classes and "dseg" in row:
            dseg: Any = nib.load(results.folder / row["dseg"])
            scored.append(row | agreement_cells(np.asarray(dseg.dataobj), dseg.affine, scan, axes=options.get("axes")))
    if not scored:
        failures = [row["message"] for row in rows.values() if row["status"] == "failed"]
        refuse([*failures, f"{manifest}: no scan got a prediction; see {results.folder / 'results.csv'}"])
    write_scores(results.folder, task, scored, unscored=len(scans) - len(scored))
    refuse_failed(list(rows.values()))
