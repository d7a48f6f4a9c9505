"""Choosing the scan whose correction should teach the segmenter most."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from monai_ad.apps.label.inference import BundleTask

#: The server answers nobody while it segments, so one request scores at most this many new scans.
SCANS_PER_REQUEST = 20


class MostUncertain(Strategy):
    """The unlabelled scan of which ``segmenter`` is least sure. Scans that failed or are implausible come last.

    Scores stay in the datastore until the scan or the weights change.
    """

    def __init__(self, segmenter: Callable[[], BundleTask]) -> None:
        super().__init__("The unlabelled scan of which the segmenter is least sure")
        self.segmenter = segmenter

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any] | None:
        task, budget = self.segmenter(), int(request.get("limit", SCANS_PER_REQUEST))
        names, scores = sorted(datastore.get_unlabeled_images()), {}
        for name in names:
            path = Path(datastore.get_image_uri(name))
            stamp = f"{task.fingerprint}:{path.stat().st_mtime_ns}"
            saved = datastore.get_image_info(name).get("score", {})
            if saved.get("stamp") != stamp and budget > 0:
                output, budget = task.run({"image": str(path)}), budget - 1
                saved = {"stamp": stamp, "uncertainty": output["uncertainty"] if output["status"] == "ok" else None}
                datastore.update_image_info(name, {"score": saved})
            if saved.get("stamp") == stamp:
                scores[name] = saved["uncertainty"]
        if not scores:
            return None
        chosen = max(scores, key=lambda name: -1 if scores[name] is None else scores[name])
        return {"id": chosen, "uncertainty": scores[chosen], "unscored": len(names) - len(scores)}
