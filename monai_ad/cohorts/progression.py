"""A scan's label from its person's diagnoses over time."""

from collections.abc import Mapping
from itertools import pairwise

from monai_ad.io.manifest import Row

MEMORY_CONCERN = "enrolled with a memory concern (SMC)"
_ORDER = {"NC": 0, "MCI": 1, "AD": 2}


def label_visit(history: Mapping[int, str], month: int, horizon: int, *, source: str) -> Row:
    """The ``diagnosis`` and ``label_source`` of a scan, or the ``reason`` to leave it out.

    Args:
        history: NC, MCI or AD, by months since the first visit.
        month: the scan's visit. Without a diagnosis of its own, it takes one on which the visits around it agree.
        horizon: the months within which MCI must turn into AD to be pMCI. With 0, follow-up is not looked at.
        source: where the diagnoses were read.
    """
    diagnosis = _at(history, month)
    if diagnosis is None:
        return {"reason": "no diagnosis at this visit"}
    if month not in history:
        source += "; the same at the visits before and after"
    row = {"diagnosis": diagnosis, "label_source": source}
    if not horizon:
        return row
    course = [history[visit] for visit in sorted(history)]
    changes = [(before, after) for before, after in pairwise(course) if before != after]
    end = month + horizon
    last = max(visit for visit in history if visit <= end)
    if len(changes) > 1:
        return row | {"reason": "the diagnosis changes more than once"}
    if diagnosis == "MCI" and course[0] != "MCI":
        return row | {"reason": "MCI, but not at the first visit"}
    if diagnosis != "MCI" and changes and _ORDER[changes[0][1]] < _ORDER[changes[0][0]]:
        return row | {"reason": "reverted from {} to {}".format(*changes[0])}
    if diagnosis != "MCI":
        return row if history[last] == diagnosis else row | {"reason": f"NC, but impaired within {horizon} months"}
    if history[last] == "AD":
        first = min(visit for visit in history if history[visit] == "AD")
        return {"diagnosis": "pMCI", "label_source": f"{source}; AD {first - month} months later"}
    if history[last] == "NC":
        return row | {"reason": "reverted from MCI to NC"}
    if _at(history, end) == "MCI":
        return {"diagnosis": "sMCI", "label_source": f"{source}; still MCI {horizon} months later"}
    if max(history) < end:
        return row | {"reason": f"MCI with less than {horizon} months of follow-up"}
    return row | {"reason": f"MCI that changes in a gap across month {horizon}"}


def _at(history: Mapping[int, str], month: int) -> str | None:
    """The diagnosis at ``month``, or the one that the visits on both sides of it share."""
    before = max((visit for visit in history if visit <= month), default=None)
    after = min((visit for visit in history if visit >= month), default=None)
    return history[before] if before is not None and after is not None and history[before] == history[after] else None
