"""Splits by person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from monai_ad.errors import InputError
from monai_ad.io.manifest import Row, refuse
from monai_ad.labels import TASKS

_MERGED = {"stage": "--task binary merges the impaired classes", "cdr": "--task cdr3 merges CDR 1 and 2"}
_MERGED["cdr3"] = _MERGED["stage"]


@dataclass
class Fit:
    """One model to train: the scans that it learns from, those that choose its epoch, and those that score it."""

    name: str
    train: list[Row]
    test: list[Row]
    repeat: int = 0
    validation: list[Row] = field(default_factory=list)


def deal(rows: Sequence[Row], folds: int, seed: Sequence[int]) -> list[int]:
    """A fold for each row. People are shuffled, then dealt out class by class, so that the folds are stratified."""
    return [place % folds for place in _places(rows, seed)]


def _places(rows: Sequence[Row], seed: Sequence[int]) -> list[int]:
    """Where each row's person stands once people are shuffled and then sorted by class.

    Somebody whose visits differ counts in the most advanced class.
    """
    targets = {row["person"]: row["target"] for row in sorted(rows, key=lambda row: row["target"])}
    people = np.random.default_rng(seed).permutation(sorted(targets)).tolist()
    place_of = {person: place for place, person in enumerate(sorted(people, key=targets.__getitem__))}
    return [place_of[row["person"]] for row in rows]


def _draw(rows: Sequence[Row], share: float, seed: Sequence[int]) -> list[bool]:
    """Which rows belong to a stratified ``share`` of the people."""
    part, whole = Fraction(share).limit_denominator(1000).as_integer_ratio()
    return [place * part % whole < part for place in _places(rows, seed)]


def plan_fits(
    rows: list[Row],
    *,
    task: str,
    folds: int = 0,
    repeats: int = 1,
    test_share: float = 0.2,
    train_share: float | None = None,
    validation_share: float = 0,
    seed: int = 0,
) -> list[Fit]:
    """The fits of a run. The last one gives the model that is saved.

    With ``folds``, there is a fit for each fold and repeat, and then one on everybody. Otherwise each repeat has one
    fit, which holds out the people that the ``split`` column names, or all but ``train_share`` of them, or else one in
    about 1 / ``test_share``. Every fit then sets ``validation_share`` of all people aside from its training people.
    """
    if folds == 1:
        raise InputError("cross-validation needs --folds of 2 or more")
    if not 0 < test_share <= 0.5:
        raise InputError(f"test_share must be above 0 and at most 0.5, not {test_share}")
    if not (0 <= validation_share <= 0.3 and (train_share is None or 0 < train_share < 1 - validation_share)):
        raise InputError("validation_share must be from 0 to 0.3, and train_share must leave some people to score")
    marked = any("split" in row for row in rows)
    if marked and (folds or repeats > 1):
        option = "--folds" if folds else "--repeats"
        raise InputError(
            f"{rows[0]['origin']}: {option} would train on the split column's test people; drop one of them"
        )
    if folds:
        fits = [
            _fit(f"repeat{repeat}_fold{fold}", rows, [place == fold for place in places], repeat)
            for repeat in range(repeats)
            for places in [deal(rows, folds, (seed, repeat))]
            for fold in range(folds)
        ]
    elif marked:
        fits = [_fit("final", rows, _marked(rows))]
    else:
        share = 1 / round(1 / test_share) if train_share is None else 1 - train_share - validation_share
        fits = [
            _fit(f"repeat{repeat}" if repeat else "final", rows, _draw(rows, share, (seed, repeat)), repeat)
            for repeat in (*range(1, repeats), 0)
        ]
    scored = len(fits)
    if folds:
        fits.append(Fit("final", rows, []))
    if validation_share:
        people = validation_share * len({row["person"] for row in rows})
        fits = [_with_validation(fit, people, (seed, fit.repeat, 1)) for fit in fits]
    _check(fits[:scored], rows, task, folds=folds)
    return fits


def _fit(name: str, rows: list[Row], held_out: list[bool], repeat: int = 0) -> Fit:
    train, test = ([row for row, out in zip(rows, held_out, strict=True) if out == side] for side in (False, True))
    return Fit(name, train, test, repeat)


def _with_validation(fit: Fit, people: float, seed: Sequence[int]) -> Fit:
    """Move the ``split`` column's validation rows out of training, or else about that many ``people``."""
    chosen = [row.get("split") == "validation" for row in fit.train]
    if fit.train and not any(chosen):
        chosen = _draw(fit.train, min(0.5, max(people, 1) / len({row["person"] for row in fit.train})), seed)
    inner = _fit(fit.name, fit.train, chosen)
    return replace(fit, train=inner.train, validation=inner.test)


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


def _check(fits: list[Fit], rows: list[Row], task: str, *, folds: int) -> None:
    """Name every class that has too few people to be learnt, calibrated and scored."""
    totals, problems = people_per_class(rows), []
    trained, scored = ([people_per_class(getattr(fit, side)) for fit in fits] for side in ("train", "test"))
    for target, name in enumerate(TASKS.get(task, ("labelled",))):
        tested = (any if folds else all)(counts[target] for counts in scored) and all(scored)
        if min(counts[target] for counts in trained) < (2 if task in TASKS else 1) or not tested:
            hint = f"; {_MERGED[task]}" if task in _MERGED else ""
            problems.append(f"too few people to split in the class {name}: {totals[target]}{hint}")
    refuse(problems)


def people_per_class(rows: Sequence[Row]) -> Counter[int]:
    return Counter(target for target, _ in {(row["target"], row["person"]) for row in rows})
