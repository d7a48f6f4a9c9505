"""Teaching a trained segmenter from corrected label maps, as MONAI Label asks through ``train.json``."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai_ad.cohorts.people import leaks, number_people, remember
from monai_ad.cohorts.splits import Fit
from monai_ad.engines import ranks
from monai_ad.engines.learners import Learner
from monai_ad.engines.scoring import held_out_rows, write_scores
from monai_ad.engines.trained import FINE_TUNED, read_record, recorded_weights, write_bundle
from monai_ad.errors import InputError
from monai_ad.io.files import digest, output_folder
from monai_ad.io.inputs import find_scans
from monai_ad.io.manifest import Row
from monai_ad.io.scans import files_of


class FineTuning:
    """Train on from a bundle's weights, and write a new bundle that remembers both the old and the new people.

    Args:
        train: the ``image`` and ``label`` files to learn from.
        held_out: those to score on. MONAI Label splits by file, so the scans of people whom the model sees or has
            seen are learnt from instead.
        learner: its network holds the bundle's weights.
        bundle_root: the bundle, whose own files stay as they are.
        output_dir: gets a numbered folder for each fine-tuning. The default is ``fine_tuned`` in the bundle.
    """

    def __init__(
        self, *, train: list[Row], held_out: list[Row], learner: Learner, bundle_root: str, output_dir: str | None
    ) -> None:
        self.train, self.held_out, self.learner, self.bundle = train, held_out, learner, Path(str(bundle_root))
        self.output = self.bundle / FINE_TUNED if output_dir is None else output_folder(output_dir)

    def run(self) -> None:
        if not self.train:
            raise InputError("no input: give manifest, or in MONAI Label submit a corrected label map first")
        record, trainer = read_record(self.bundle), self.learner.trainer
        fit, rate = self._split(record["people"]), trainer.optimizer.param_groups[0]["lr"]
        with TemporaryDirectory() as scratch:
            trainer.dataset.cache_dir = Path(scratch)
            self.learner.prepare([*fit.train, *fit.test])
            self.learner.fit(fit, Path(scratch, "fine-tuning.pt"))
        if ranks.rank() > 0:
            return
        start = recorded_weights(str(self.bundle / "models/model.pt"))
        step = {"from": start, "scans": len(fit.train), "epochs": trainer.state.max_epochs, "learning_rate": rate}
        folder = self._new_folder()
        write_bundle(
            folder,
            template=self.bundle,
            network=trainer.network,
            files={"atlas.pt": str(self.bundle / "models/atlas.pt")},
            settings=record["settings"] | {"fine_tuned": [*record["settings"].get("fine_tuned", []), step]},
            people=_joined(record["people"], fit.train),
        )
        print(f"wrote the fine-tuned bundle {folder}")
        if fit.test:
            write_scores(folder, "tissue", held_out_rows(fit, self.learner.predict(fit.test)))

    def _split(self, memory: dict[str, Any]) -> Fit:
        pairs = [*self.train, *self.held_out]
        rows = [
            scan | {"label": pair["label"], "origin": pair["image"], "digest": digest(*files_of(pair["image"]))}
            for pair, scan in zip(pairs, find_scans([pair["image"] for pair in pairs]), strict=True)
        ]
        rows = [row | {"person": person, "target": 0} for row, person in zip(rows, number_people(rows), strict=True)]
        seen = {row["person"] for place, row in enumerate(rows) if place < len(self.train) or leaks([row], memory)}
        train, test = ([row for row in rows if (row["person"] in seen) == side] for side in (True, False))
        return Fit("final", train, test)

    def _new_folder(self) -> Path:
        numbers = [int(path.name) for path in self.output.glob("*") if path.name.isdecimal()]
        folder = self.output / f"{max(numbers, default=0) + 1:04}"
        folder.mkdir(parents=True)
        return folder


def _joined(old: Mapping[str, Any], rows: list[Row]) -> dict[str, Any]:
    """A model's memory of its people, with those of ``rows``, whose ages are not known."""
    known = {row["person"] for row in rows if set(remember([row])["hashes"]) & set(old["hashes"])}
    new = remember(rows)
    lists = {key: sorted({*old[key], *new[key]}) for key in ("cohorts", "hashes")}
    return {**old, **lists, "count": old["count"] + new["count"] - len(known), "ages": None}
