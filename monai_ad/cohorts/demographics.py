"""Who is in each class, and whether that alone gives the class away. Everybody counts once in a class."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, stats

from monai_ad.io.manifest import Row
from monai_ad.labels import CDR_VALUES

PERMUTATIONS = 2000
MAX_P = 0.005
#: The share of a class's variance, beyond chance, that is worth a warning. For age it is an AUC of about 0.63.
MIN_SHARE = 0.05
_CLASSES = ("NC", "sMCI", "MCI", "pMCI", "AD", "impaired", *(f"CDR {value:g}" for value in CDR_VALUES), "all")


def _class(row: Row) -> str:
    return row.get("diagnosis") or (f"CDR {row['cdr']:g}" if "cdr" in row else "all")


def _first_scans(rows: Sequence[Row]) -> list[Row]:
    return list({row.get("person", row["subject"]): row for row in reversed(rows)}.values())


def demographics(scans: Sequence[Row]) -> Row:
    """The people, scans and sexes of one class, and the age and CDR at each person's first scan in it."""
    people = _first_scans(scans)
    sexes = {word: sum(row.get("sex") == word[0].upper() for row in people) for word in ("female", "male")}
    return {
        "people": len(people),
        "scans": len(scans),
        **sexes,
        **{key: _spread(people, key) for key in ("age", "cdr")},
    }


def demographic_table(rows: Sequence[Row]) -> str:
    lines = [["class", "people", "scans", "F/M", "age", "CDR"]]
    for name in _CLASSES:
        if scans := [row for row in rows if _class(row) == name]:
            own = demographics(scans)
            sexes = f"{own['female']}/{own['male']}" if own["female"] or own["male"] else "-"
            lines.append([name, str(own["people"]), str(own["scans"]), sexes, own["age"] or "-", own["cdr"] or "-"])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _spread(rows: Sequence[Row], column: str) -> str:
    values = [row[column] for row in rows if column in row]
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else ""
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"


def confounds(rows: Sequence[Row]) -> list[str]:
    """A line for each of age, sex and site that alone predicts a class, at each person's first scan.

    The measure is the share of variance that a linear fit explains, for the class on which it does best. It is
    compared with the same measure under shuffled labels, which allows for small classes and for many sites.
    """
    lines = []
    for column in ("age", "sex", "site"):
        people = [row for row in _first_scans(rows) if column in row]
        values, classes = np.array([row[column] for row in people]), np.array([_class(row) for row in people])
        names = np.unique(classes)
        if len(names) < 2 or len(np.unique(values)) < 2:
            continue
        design = stats.rankdata(values)[:, None] if column == "age" else values[:, None] == np.unique(values)
        basis = linalg.orth(design - design.mean(0))
        targets = stats.zscore((classes[:, None] == names).astype(float)) / np.sqrt(len(people))
        rng = np.random.default_rng(0)
        share, *shuffled = (
            np.square(basis.T @ (rng.permutation(targets) if turn else targets)).sum(0).max()
            for turn in range(PERMUTATIONS + 1)
        )
        p = (1 + np.count_nonzero(np.array(shuffled) >= share - 1e-9)) / (1 + PERMUTATIONS)
        if p <= MAX_P and share - np.mean(shuffled) >= MIN_SHARE:
            lines.append(
                f"{column} alone predicts the label: it explains {share:.0%} of a class's variance, against "
                f"{np.mean(shuffled):.0%} by chance (p = {p:.1g}). A model may learn {column} in place of disease"
            )
    return lines
