"""Miniature downloads in each cohort's own layout. Their images are empty unless a test fills them."""

from datetime import date, timedelta

import openpyxl

from tests.running import monai_ad, read_rows, write_rows

#: Diagnoses by month that give each of the four stages.
COURSES = {
    "NC": {0: "CN", 18: "CN", 36: "CN"},
    "sMCI": {0: "MCI", 18: "MCI", 36: "MCI"},
    "pMCI": {0: "MCI", 18: "MCI", 36: "AD"},
    "AD": {0: "AD", 18: "AD"},
}
CODES = {"CN": 1, "MCI": 2, "AD": 3}


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def day(month, late=0):
    return date(2007, 3, 20) + timedelta(round(month * 30.44) + late)


def viscode(month):
    return f"m{month:02}" if month else "bl"


def ptid(rid):
    return f"002_S_{rid:04}"


def adni_image(root, rid, month=0, description="MPR__GradWarp__B1_Correction__N3__Scaled", late=-12):
    name = f"ADNI_{ptid(rid)}_MR_{description}_Br_20210101120000000_S{rid}_I{rid}{month:03}.nii"
    return touch(root / "ADNI" / ptid(rid) / description / f"{day(month, late)}_10_30_00.0" / f"I{rid}{month}" / name)


def adnimerge(root, courses, groups=None):
    rows = [
        {"RID": rid, "PTID": ptid(rid), "VISCODE": viscode(month), "EXAMDATE": day(month, 9), "SITE": 2}
        | {"DX_bl": (groups or {}).get(rid, ""), "DX": diagnosis.replace("AD", "Dementia"), "AGE": 70.5}
        | {"PTGENDER": ("Female", "Male")[rid % 2], "CDRSB": 4.5, "EXAMDATE_bl": day(0, 9)}
        for rid, course in courses.items()
        for month, diagnosis in course.items()
    ]
    return write_rows(root / "ADNIMERGE_05Jan2024.csv", rows)


def aibl_series(root, rid, month=0, description="MPRAGE_ADNI_confirmed"):
    folder = root / "AIBL" / str(rid) / description / f"{day(month)}_11_25_43.0" / f"S{rid}{month}"
    folder.mkdir(parents=True)
    return folder


def aibl_tables(root, courses):
    folder = root / "Data_extract_3.3.0"
    folder.mkdir(parents=True)
    visits = [
        ({"RID": rid, "SITEID": 1, "VISCODE": viscode(month)}, month, CODES.get(diagnosis, -4))
        for rid, course in courses.items()
        for month, diagnosis in course.items()
    ]
    tables = {
        "pdxconv": [key | {"DXCURREN": code} for key, _, code in visits],
        "mri3meta": [key | {"EXAMDATE": f"{day(month):%m/%d/%Y}"} for key, month, _ in visits],
        "mrimeta": [key | {"EXAMDATE": -4} for key, *_ in visits],
        "cdr": [key | {"CDGLOBAL": {1: 0, 2: 0.5, 3: 1}.get(code, -4), "EXAMDATE": -4} for key, _, code in visits],
        "ptdemog": [key | {"PTGENDER": 2, "PTDOB": "/1935"} for key, month, _ in visits if not month],
    }
    for name, rows in tables.items():
        write_rows(folder / f"aibl_{name}_01-Jun-2018.csv", rows)


def oasis1_visit(root, visit):
    """The files of a visit by kind, each the ``.img`` of a pair."""
    names = {
        "raw": "RAW/{}_mpr-1_anon",
        "average": "PROCESSED/MPRAGE/SUBJ_111/{}_mpr_n3_anon_sbj_111",
        "atlas": "PROCESSED/MPRAGE/T88_111/{}_mpr_n3_anon_111_t88_gfc",
        "stripped": "PROCESSED/MPRAGE/T88_111/{}_mpr_n3_anon_111_t88_masked_gfc",
        "fseg": "FSL_SEG/{}_mpr_n3_anon_111_t88_masked_gfc_fseg",
    }
    return {kind: _pair(root / "disc1" / visit / name.format(visit)) for kind, name in names.items()}


def oasis2_run(root, visit, run=1):
    return _pair(root / "OAS2_RAW_PART1" / visit / "RAW" / f"mpr-{run}.nifti")


def _pair(stem):
    touch(stem.with_name(f"{stem.name}.hdr"))
    return touch(stem.with_name(f"{stem.name}.img"))


def workbook(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def bids_image(root, subject, session=None, entities=""):
    levels = [f"sub-{subject}", *([f"ses-{session}"] if session else [])]
    return touch(root.joinpath(*levels, "anat", f"{'_'.join(levels)}{entities}_T1w.nii.gz"))


def tsv(path, *lines):
    touch(path).write_text("".join(line.replace(" ", "\t") + "\n" for line in lines), encoding="utf-8")
    return path


def convert(kind, root, *options):
    """The rows of the manifest, and the rows that were left out."""
    monai_ad("cohort", kind, root, "--output", root / "manifest.csv", "--overwrite", *options)
    return read_rows(root / "manifest.csv"), read_rows(root / "manifest_left_out.csv")


def cells(rows, *columns):
    return [tuple(row.get(column, "") for column in columns) for row in rows]
