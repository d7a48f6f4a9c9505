import csv

import openpyxl
from hypothesis import given
from hypothesis import strategies as st

from monai_ad.cohorts.labelled import labelled_scans
from monai_ad.cohorts.people import leaks, remember
from monai_ad.cohorts.progression import label_visit
from monai_ad.cohorts.splits import plan_fits
from monai_ad.io.manifest import read_manifest
from tests.running import write_rows

states = st.sampled_from(["NC", "MCI", "AD"])
follow_ups = st.dictionaries(st.sampled_from([6, 12, 24, 36, 48]), states, max_size=3)


@given(follow_ups, st.sampled_from([12, 24, 36]))
def test_a_stage_of_mci_is_given_only_on_evidence(follow_up, horizon):
    row = label_visit({0: "MCI", **follow_up}, 0, horizon, source="")
    within = [state for month, state in follow_up.items() if month <= horizon]
    if row["diagnosis"] == "pMCI":
        assert "AD" in within and "NC" not in follow_up.values()
    elif row["diagnosis"] == "sMCI":
        assert set(within) <= {"MCI"} and any(month >= horizon and follow_up[month] == "MCI" for month in follow_up)
    assert ("reason" in row) == (row["diagnosis"] == "MCI")


@given(
    st.lists(st.sampled_from(["{:03}", "sub-{:03}", "{}", "sub-{:02}_ses-2", "copy"]), min_size=12, max_size=12),
    st.integers(0, 99),
)
def test_no_spelling_or_copy_puts_a_person_on_both_sides(tmp_path_factory, spellings, seed):
    folder, rows = tmp_path_factory.mktemp("people"), []
    for person, spelling in enumerate(spellings):
        again = (f"other{person}", "a") if spelling == "copy" else (spelling.format(person), "b")
        for visit, (subject, content) in enumerate([(f"{person:03}", "a"), again]):
            (folder / f"{person}.{visit}").write_text(f"{person}{content}")
            rows.append({"subject": subject, "image": f"{person}.{visit}", "cdr": person % 2, "site": person})
    scans = labelled_scans(write_rows(folder / "m.csv", rows), "binary")
    for fit in plan_fits(scans, task="binary", folds=3, seed=seed):
        assert not {row["site"] for row in fit.train} & {row["site"] for row in fit.test}


def test_roster_numbers_are_recognised_however_they_are_written():
    def row(subject, cohort):
        return {"subject": subject, "cohort": cohort, "digest": subject + cohort, "origin": "here", "person": 0}

    memory = remember([row("002_S_0295", "ADNI"), row("AIBL5", "AIBL")])
    others = [row("295", "ADNI"), row("sub-ADNI002S0295", ""), row("5", "AIBL"), row("295", "AIBL"), row("5", "ADNI")]
    assert [bool(leaks([other], memory)) for other in others] == [True, True, True, False, False]


scans = st.fixed_dictionaries(
    {"subject": st.text("07aé ,;", min_size=1, max_size=4).map(lambda text: f"0{text}1")},
    optional={
        "cdr": st.sampled_from([0.0, 0.5, 2.0]),
        "age": st.sampled_from([61.0, 74.25]),
        "sex": st.sampled_from("FM"),
    },
)


@given(st.lists(scans, min_size=1, max_size=4), st.sampled_from([",", ";", "\t", "xlsx"]), st.booleans(), st.data())
def test_a_manifest_reads_the_same_however_it_is_saved(tmp_path_factory, rows, form, titled, data):
    path = tmp_path_factory.mktemp("table") / ("m.xlsx" if form == "xlsx" else "m.csv")
    rows = [row | {"image": str(path.with_name("a.nii"))} for row in rows]
    columns = data.draw(st.permutations(["subject", "image", "cdr", "age", "sex"]))
    missing = data.draw(st.sampled_from(["", "n/a", "NA"]))
    lines = [*[["My cohort"], []] * titled, [data.draw(st.sampled_from([name, name.upper()])) for name in columns]]
    lines += [line for row in rows for line in ([row.get(name, missing) for name in columns], [])]
    if form == "xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(path)
    else:
        with path.open("w", encoding="utf-8-sig", newline="") as stream:
            csv.writer(stream, delimiter=form).writerows(
                [str(cell).replace(".", ",") if form == ";" and isinstance(cell, float) else cell for cell in line]
                for line in lines
            )
    assert [{key: row[key] for key in row if key != "origin"} for row in read_manifest(path)] == rows
