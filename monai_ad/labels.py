"""Tissue codes, diagnoses and tasks: the only place that orders classes."""

from dataclasses import dataclass
from enum import IntEnum

from monai_ad.errors import InputError


class Tissue(IntEnum):
    """The network's classes. The first four are also the codes of a ``dseg`` map, as in BIDS."""

    BACKGROUND = 0
    GM = 1
    WM = 2
    CSF = 3
    HIPPOCAMPUS = 4
    VENTRICLE = 5


class Partial(IntEnum):
    """Training codes for voxels whose class is known only in part."""

    ANY_GM = 6
    ANY_CSF = 7
    RIM = 8
    IGNORE = 9


#: The classes that each training code admits.
ADMITS: dict[int, tuple[Tissue, ...]] = {
    **{tissue: (tissue,) for tissue in Tissue},
    Partial.ANY_GM: (Tissue.GM, Tissue.HIPPOCAMPUS),
    Partial.ANY_CSF: (Tissue.CSF, Tissue.VENTRICLE),
    Partial.RIM: (Tissue.BACKGROUND, Tissue.CSF),
    Partial.IGNORE: tuple(Tissue),
}

#: The ``dseg`` code of each class or training code, by index. ``IGNORE`` stays itself.
DSEG = (0, 1, 2, 3, 1, 3, 1, 3, 0, int(Partial.IGNORE))


@dataclass(frozen=True)
class Scheme:
    """A convention for label maps: the codes that identify it, and the training code of each of its codes."""

    signature: frozenset[int]
    codes: dict[int, int]


def _scheme(signature: set[int], groups: dict[int, list[int]]) -> Scheme:
    return Scheme(frozenset(signature), {code: target for target, codes in groups.items() for code in codes})


#: Tried in this order.
SCHEMES = {
    "MUSE": _scheme(
        {47, 48, 81, 82},
        {
            Tissue.BACKGROUND: [0],
            Tissue.GM: [23, 30, 31, 32, 36, 37, 38, 39, *range(55, 61), 71, 72, 73, 75, 76, *range(100, 208)],
            Tissue.WM: [35, 40, 41, 61, 62, 69, *range(81, 96)],
            Tissue.CSF: [1, 46],
            Tissue.HIPPOCAMPUS: [47, 48],
            Tissue.VENTRICLE: [4, 11, 49, 50, 51, 52],
        },
    ),
    "dseg": _scheme(
        set(), {Tissue.BACKGROUND: [0], Partial.ANY_GM: [1], Tissue.WM: [2], Partial.ANY_CSF: [3], Partial.IGNORE: [9]}
    ),
}
#: Conventions whose codes do not identify them, as other maps use the same numbers for other tissues.
FSL_FAST = _scheme(set(), {Tissue.BACKGROUND: [0], Partial.ANY_CSF: [1], Partial.ANY_GM: [2], Tissue.WM: [3]})
MRBRAINS = _scheme(
    set(),
    {
        Tissue.BACKGROUND: [0],
        Partial.ANY_GM: [1, 2],
        Tissue.WM: [3, 4],
        Partial.ANY_CSF: [5, 6],
        Partial.IGNORE: [7, 8, 9, 10],
    },
)

TASKS = {
    "binary": ("normal", "impaired"),
    "stage": ("NC", "sMCI", "pMCI", "AD"),
    "cdr": ("0", "0.5", "1", "2"),
    "cdr3": ("0", "0.5", "1"),
}
#: What a classifier may be shown, with the ``dseg`` code that is kept. ``whole`` is the stripped image.
INPUTS = {"whole": None, "gm": Tissue.GM, "wm": Tissue.WM, "csf": Tissue.CSF}
CDR_VALUES = (0, 0.5, 1, 2, 3)

_SPELLINGS = {
    "NC": ("nc", "cn", "hc", "normal", "control", "healthy", "nondemented"),
    "sMCI": ("smci",),
    "pMCI": ("pmci",),
    "MCI": ("mci", "emci", "lmci"),
    "AD": ("ad", "dementia", "demented"),
    "impaired": ("impaired",),
}
DIAGNOSES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
#: Numbers are left out, because cohorts disagree on what they mean.
SEXES = {**dict.fromkeys(("f", "female", "woman", "w"), "F"), **dict.fromkeys(("m", "male", "man"), "M")}


def classes_of(task: str) -> tuple[str, ...]:
    """The class names of a classification task, in the order of the network's outputs."""
    if task not in TASKS:
        raise InputError(f"unknown task {task!r}: use {', '.join(TASKS)} or tissue")
    return TASKS[task]


def class_index(task: str, *, diagnosis: str | None, cdr: float | None) -> int | None:
    """A scan's class in ``task``, or None where it is unknown. In ``binary``, a diagnosis goes before the CDR."""
    classes = classes_of(task)
    if task == "binary":
        if diagnosis is not None:
            return int(diagnosis != "NC")
        return None if cdr is None else int(cdr > 0)
    name = diagnosis if task == "stage" else None if cdr is None else f"{min(cdr, float(classes[-1])):g}"
    return classes.index(name) if name in classes else None


#: The atlases that a manifest's ``space`` may name, by each of their names.
SPACES = {
    "T88": "T88",
    **dict.fromkeys(("ICBM152", "MNI", "MNI152", "MNI152NLin2009aSym", "MNI152NLin2009cAsym"), "ICBM152"),
}


def severity(task: str, target: int, *, diagnosis: str | None, cdr: float | None) -> int:
    """The rank that the classifier's score is fitted to. In ``binary``, dementia ranks above mild impairment."""
    return target + int(task == "binary" and target == 1 and (diagnosis == "AD" or (cdr or 0) >= 1))
