"""The app: which models, trainer and strategies the server offers."""

from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.first import First
from monailabel.tasks.activelearning.random import Random
from monailabel.tasks.train.bundle import BundleTrainTask

from monai_ad import __version__
from monai_ad.apps.label.inference import BundleTask
from monai_ad.apps.label.uncertainty import MostUncertain
from monai_ad.engines.trained import CLASSIFICATION, FINE_TUNED, SEGMENTATION, fine_tuned

#: The model that serves the newest fine-tuned bundle.
TUNED = "fine_tuned_segmentation"


class App(MONAILabelApp):
    """``conf`` names the folders of the ``segmenter`` and the ``classifier``."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.tuned = Path(studies, FINE_TUNED)
        description = "Tissue maps, volumes and a dementia probability from a T1 brain MRI. For research, not diagnosis"
        super().__init__(app_dir, studies, conf, name="monai-ad", description=description, version=__version__)

    def init_infers(self) -> dict[str, BundleTask]:
        bundles = {SEGMENTATION: self.conf["segmenter"], CLASSIFICATION: self.conf["classifier"]}
        return {name: BundleTask(Path(bundle)) for name, bundle in bundles.items()}

    def init_trainers(self) -> dict[str, BundleTrainTask]:
        return {SEGMENTATION: FineTuneTask(self.conf["segmenter"], self.tuned)}

    def init_strategies(self) -> dict[str, Any]:
        return {"uncertain": MostUncertain(self._newest_segmenter), "random": Random(), "first": First()}

    def info(self) -> dict[str, Any]:
        self._newest_segmenter()
        return super().info()

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        self._newest_segmenter()
        return super().infer(request, datastore)

    def _newest_segmenter(self) -> BundleTask:
        """Training runs in another process, so its bundles are looked for at each request."""
        for bundle in fine_tuned(self.tuned)[-1:]:
            if TUNED not in self._infers or self._infers[TUNED].bundle != bundle:
                self._infers[TUNED] = BundleTask(bundle)
        return self._infers.get(TUNED, self._infers[SEGMENTATION])


class FineTuneTask(BundleTrainTask):
    """The stock trainer, with its results beside the scans and only the options that apply."""

    def __init__(self, bundle: str, output: Path) -> None:
        super().__init__(bundle, {})
        self.output = output

    def config(self) -> dict[str, Any]:
        return {key: value for key, value in super().config().items() if key in ("device", "max_epochs", "val_split")}

    def __call__(self, request: dict[str, Any], datastore: Any) -> Any:
        """With several GPUs the stock trainer would start ``torchrun``, and report success whatever came of it."""
        return super().__call__({**request, "multi_gpu": False, "pretrained": True}, datastore)

    def _update_overrides(self, overrides: dict[str, Any]) -> None:
        overrides["output_dir"] = str(self.output)
