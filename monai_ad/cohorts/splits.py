"""Splits by person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_ad.errors import InputError
from monai_ad.io.manifest import Row, refuse
from monai_ad.labels import TASKS


@dataclass
class Fit:
    """One model to train: the scans that it learns from, and the scans that it is then scored on."""

    name: str
    train: list[Row]
    test: list[Row]
    repeat: int = 0


def deal(rows: Sequence[Row], folds: int, seed: Sequence[int]) -> list[int]:
    """A fold for each row. People are shuffled, then dealt out class by class, so that the folds are stratified."""
    targets = _targets(rows)
    people = np.random.default_rng(seed).permutation(sorted(targets)).tolist()
    fold_of = {person: place % folds for place, person in enumerate(sorted(people, key=targets.__getitem__))}
    return [fold_of[row["person"]] for row in rows]


def _targets(rows: Sequence[Row]) -> dict[int, int]:
    """Each person's class. Somebody whose visits differ counts in the most advanced one."""
    return {row["person"]: row["target"] for row in sorted(rows, key=lambda row: row["target"])}


def plan_fits(
    rows: list[Row], *, task: str, folds: int = 0, repeats: int = 1, test_share: float = 0.2, seed: int = 0
) -> list[Fit]:
    """The fits of a run. The last one gives the model that is saved.

    With ``folds``, there is a fit for each fold and repeat, and then one on everybody. Otherwise there is one fit,
    which holds out the people that the ``split`` column names, or else about ``test_share`` of them.
    """
    if folds == 1 or (repeats > 1 and not folds):
        raise InputError("cross-validation needs --folds of 2 or more")
    if not 0 < test_share <= 0.5:
        raise InputError(f"test_share must be above 0 and at most 0.5, not {test_share}")
    marked = any("split" in row for row in rows)
    if marked and folds:
        raise InputError(
            f"{rows[0]['origin']}: --folds would train on the split column's test people; drop one of them"
        )
    if folds:
        fits = [
            _fit(f"repeat{repeat}_fold{fold}", rows, [place == fold for place in places], repeat)
            for repeat in range(repeats)
            for places in [deal(rows, folds, (seed, repeat))]
            for fold in range(folds)
        ]
    else:
        held_out = _marked(rows) if marked else [place == 0 for place in deal(rows, round(1 / test_share), (seed, 0))]
        fits = [_fit("final", rows, held_out)]
    _check(fits, rows, task)
    return [*fits, Fit("final", rows, [])] if folds else fits


def _fit(name: str, rows: list[Row], held_out: list[bool], repeat: int = 0) -> Fit:
    train, test = ([row for row, out in zip(rows, held_out, strict=True) if out == side] for side in (False, True))
    return Fit(name, train, test, repeat)


def _marked(rows: list[Row]) -> list[bool]:
    """Which rows the ``split`` column holds out: the test rows, or the validation rows where there are none."""
    problems = []
    sides: dict[int, str] = {}
    for row in rows:
        if "split" not in row:
            problems.append(f"{row['origin']}: no split, although other rows have one")
        elif (first := sides.setdefault(row["person"], row["split"])) != row["split"]:
            problems.append(f"{row['origin']}: {row['subject']} is in both {first} and {row['split']}")
    refuse(problems)
    held_out = "test" if "test" in sides.values() else "validation"
    return [row["split"] == held_out for row in rows]


def _check(fits: list[Fit], rows: list[Row], task: str) -> None:
    """Name every class that has too few people to be learnt, calibrated and scored."""
    totals, problems = people_per_class(rows), []
    for target, name in enumerate(TASKS.get(task, ("labelled",))):
        trained = min(people_per_class(fit.train)[target] for fit in fits)
        scored = sum(people_per_class(fit.test)[target] for fit in fits)
        if trained < (2 if task in TASKS else 1) or not scored or not all(fit.test for fit in fits):
            hint = "; --task binary merges the impaired classes" if task in ("stage", "cdr") else ""
            problems.append(f"too few people to split in the class {name}: {totals[target]}{hint}")
    refuse(problems)


def people_per_class(rows: Sequence[Row]) -> Counter[int]:
    return Counter(target for target, _ in {(row["target"], row["person"]) for row in rows})
