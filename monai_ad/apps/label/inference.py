"""One request to a bundle, through the same steps as the command."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from fastapi import HTTPException
from monai.bundle import ConfigParser
from monai.data import Dataset
from monai.transforms import Compose
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.transform.writer import write_itk

from monai_ad.engines.evaluator import ScanEvaluator
from monai_ad.engines.trained import describe, read_record
from monai_ad.errors import InputError
from monai_ad.io.files import digest
from monai_ad.io.manifest import Row, parse_age
from monai_ad.io.maps import write_map
from monai_ad.labels import DSEG, INPUTS, TASKS

_TISSUES = {name: int(code) for name, code in INPUTS.items() if code}


class BundleTask(InferTask):
    """Answers with a ``status``, a ``message`` and ``volumes``, beside the map or the class probabilities."""

    def __init__(self, bundle: Path) -> None:
        record = read_record(bundle)
        self.bundle, self.classes = bundle, TASKS.get(record["settings"]["task"], ())
        kind = InferType.CLASSIFICATION if self.classes else InferType.SEGMENTATION
        labels = {name: index for index, name in enumerate(self.classes)} or _TISSUES
        super().__init__(kind, labels, 3, f"{describe(record)} It is for research, not diagnosis.")
        parser = ConfigParser()
        parser.read_config(bundle / "configs/inference.json")
        parser["bundle_root"] = str(bundle)
        part, measures = parser.get_parsed_content, [] if self.classes else [_add_uncertainty]
        self._evaluator = ScanEvaluator(
            device=part("device"),
            dataset=Dataset([], part("preprocessing")),
            network=part("network"),
            inferer=part("inferer"),
            postprocessing=Compose([*measures, part("postprocessing")]),
        )
        self._lock = Lock()
        #: Tells these weights from others.
        self.fingerprint = digest(self.get_path())

    def is_valid(self) -> bool:
        return True

    def get_path(self, validate: bool = True) -> str:
        return str(self.bundle / "models/model.pt")

    def run(self, row: Row) -> Any:
        """What ``ScanEvaluator`` makes of one scan."""
        with self._lock:
            self._evaluator.run_on([row])
            return self._evaluator.state.output

    def __call__(self, request: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
        try:
            age = {"age": parse_age(str(request["age"]))} if "age" in request else {}
        except InputError as error:
            raise _refusal(f"age {request['age']!r} {error}") from error
        output = self.run({"image": request["image"], **age})
        if output["status"] == "failed":
            raise _refusal(output["message"])
        reply = {key: output[key] for key in ("status", "message", "volumes", "uncertainty") if key in output}
        reply["label_names"] = self.labels
        if not self.classes:
            return _write(output["dseg"], request), reply
        if output["status"] == "ok":
            scores = enumerate(zip(self.classes, output["pred"].tolist(), strict=True))
            reply["prediction"] = [{"idx": index, "label": name, "score": score} for index, (name, score) in scores]
        return None, reply


def _refusal(message: str) -> HTTPException:
    """Any other error reaches the client as a bare 500."""
    return HTTPException(422, {"status": "failed", "message": message})


def _add_uncertainty(data: Mapping[str, Any]) -> dict[str, Any]:
    """Add the share of the cranial cavity that the network itself expects to have labelled wrongly."""
    classes = data["pred"].as_tensor()[:, ::2, ::2, ::2].cpu()
    codes = torch.tensor(DSEG[: len(classes)])
    sure, code = torch.zeros_like(classes).index_add_(0, codes, classes).max(0)
    return {**data, "uncertainty": round(float((1 - sure[code > 0]).mean().nan_to_num(1)), 5)}


def _write(dseg: Any, request: Mapping[str, Any]) -> str:
    """The map as a temporary file, which the server removes. Viewers ask for NRRD."""
    suffix = request.get("result_extension") or ".nii.gz"
    handle, path = tempfile.mkstemp(suffix)
    os.close(handle)
    codes, affine = dseg.as_tensor()[0].numpy(), dseg.affine.numpy()
    if suffix in (".nii", ".nii.gz"):
        write_map(Path(path), codes, affine)
    else:
        write_itk(codes, path, affine, request.get("result_dtype"), request.get("result_compress", False))
    return path
