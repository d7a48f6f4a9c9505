import shutil

import nibabel as nib
import pytest

from tests.reports.browser import Browser
from tests.running import monai_ad, read_rows, refusal, write_rows

NAMES = ["s10", "s9", "<b>x</b>", "=1+1"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def output(cohort, tmp_path_factory):
    """The results of four slabs, one that needs checking and a missing file. Their paths name a patient."""
    folder = tmp_path_factory.mktemp("SECRET NAME")
    rows = [row | {"subject": name} for row, name in zip(read_rows(cohort), NAMES, strict=False)]
    slab = nib.load(rows[0]["image"])
    nib.save(nib.Nifti1Image(slab.get_fdata()[:, :, ::-1], slab.affine), folder / "SECRET.nii")
    rows += [rows[0] | {"subject": "odd", "image": "SECRET.nii"}, rows[0] | {"subject": "lost", "image": "SECRET.mgz"}]
    assert "no such file" in refusal(
        monai_ad, "predict", write_rows(folder / "m.csv", rows), "--output", folder / "out"
    )
    return folder / "out"


def column(browser, index):
    return browser.value(f"[...document.querySelector('tbody').rows].map(row => row.cells[{index}].textContent)")


def heading(text):
    return f"[...document.querySelectorAll('th button')].find(button => button.textContent === '{text}')"


def test_the_page_is_offline_leads_with_problems_and_names_no_patient(browser, output):
    browser.open(output / "report.html")
    assert column(browser, 1) == ["lost", "odd", *NAMES]
    widths = "Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode().then(() => i.naturalWidth))))"
    assert len(browser.value(widths)) == 1 + 2 * len(NAMES) and min(browser.value(widths)) > 500
    urls = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {(output / "report.html").as_uri()}
    assert not browser.seen("Runtime.exceptionThrown")
    text = browser.value("document.body.textContent")
    assert all(
        words in text for words in ("not a diagnosis", "150 people aged 60 to 96", "No such file", "only the image")
    )
    assert "SECRET" not in (output / "report.html").read_text(encoding="utf-8")


def test_the_table_sorts_by_mouse_and_by_keyboard(browser, output):
    browser.open(output / "report.html")
    scores = {
        name: float(row["p_impaired"]) for name, row in zip(NAMES, read_rows(output / "results.csv"), strict=False)
    }
    browser.click(heading("p(impaired)"))
    assert column(browser, 1) == [*sorted(NAMES, key=scores.get), "lost", "odd"]
    browser.click(heading("p(impaired)"))
    assert column(browser, 1) == [*sorted(NAMES, key=scores.get, reverse=True), "lost", "odd"]
    browser.click(heading("Row"))
    assert column(browser, 1) == [*NAMES, "odd", "lost"]
    browser.press("Tab")
    browser.press("Enter")
    assert column(browser, 1)[-4:] == ["lost", "odd", "s9", "s10"]
    assert browser.value("[...document.querySelectorAll('[aria-sort]')].map(th => th.textContent)") == ["Subject"]
    browser.click("document.querySelector('tbody tr:last-child a')")
    assert browser.value("document.querySelector(':target h3').textContent").startswith("s10")


def test_a_thousand_scans_sort_as_numbers_and_fit_a_phone(browser, head, predicted, tmp_path):
    output = shutil.copytree(predicted[0], tmp_path / "out")
    manifest = write_rows(tmp_path / "m.csv", [{"subject": f"{'long' * 12}{i}", "image": head} for i in range(1000)])
    monai_ad("predict", manifest, "--output", output)
    assert (output / "report.html").stat().st_size < 50e6
    browser.open(output / "report.html")
    for _ in range(2):
        browser.click(heading("Row"))
    assert column(browser, 0) == [str(number) for number in range(1000, 0, -1)]
    assert column(browser, 5)[0] == f"{float(predicted[1]['gm_ml']):.0f}"
    browser.call("Emulation.setDeviceMetricsOverride", width=360, height=740, deviceScaleFactor=1, mobile=True)
    assert browser.value("document.documentElement.scrollWidth") == 360
    browser.call("Emulation.clearDeviceMetricsOverride")
