"""Real MONAI Label servers on loopback: the stock monaibundle app, and ours as ``make label`` starts it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import nibabel as nib
import numpy as np
import pytest
import requests
import torch
from scipy import ndimage

from monai_ad.io.scans import read_scan
from tests import phantoms
from tests.running import BUNDLES, CLASSIFIER, SEGMENTER, metrics, monai_ad, read_rows, refusal, voxels, write_rows

ROOT = BUNDLES.parent
LABEL = ROOT / ".venv-label"
pytestmark = pytest.mark.skipif(not (LABEL / "installed").exists(), reason="`make test` installs MONAI Label")
TISSUES = {"gm": 1, "wm": 2, "csf": 3}


class Server:
    def __init__(self, port, studies):
        self.url, self.studies, self.session = f"http://127.0.0.1:{port}", studies, requests.Session()
        self.session.trust_env = False

    def get(self, path, **options):
        return self.session.get(self.url + path, timeout=120, **options)

    def post(self, path, status=200, **options):
        reply = self.session.post(self.url + path, timeout=300, **options)
        assert reply.status_code == status, reply.text
        return reply

    def infer(self, model, image, output="json", status=200, **params):
        query = {"image": image, "output": output}
        return self.post(f"/infer/{model}", status, params=query, data={"params": json.dumps(params)})

    def segment(self, model, image, path, **params):
        path.write_bytes(self.infer(model, image, "image", **params).content)
        return path

    def probabilities(self, model, image, **params):
        return {one["label"]: one["score"] for one in self.infer(model, image, **params).json()["prediction"]}

    def submit(self, image, label):
        with label.open("rb") as stream:
            reply = self.session.put(f"{self.url}/datastore/label", params={"image": image}, files={"label": stream})
        assert reply.status_code == 200, reply.text

    def train(self, model, **changes):
        """Train with the options that the server advertises, as a viewer does."""
        options = self.get("/info/").json()["trainers"][model]["config"]
        options = {key: value[0] if isinstance(value, list) else value for key, value in options.items()}
        self.post(f"/train/{model}", params={"run_sync": True}, json=options | changes)


@contextmanager
def serving(command, studies, scans):
    shutil.copytree(scans, studies)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Server(port := probe.getsockname()[1], studies)
    log, environment = studies.with_suffix(".log"), os.environ | {"MONAI_LABEL_SESSION_PATH": str(studies.parent)}
    with log.open("w") as stream:
        options = {"cwd": ROOT, "env": environment, "stdout": stream, "stderr": stream, "start_new_session": True}
        process = subprocess.Popen(list(map(str, command(port))), **options)
    try:
        deadline = time.monotonic() + 120
        while "Uvicorn running" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        assert f"Uvicorn running on {server.url}" in log.read_text()
        yield server
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def scans(head, tmp_path_factory):
    """The clean head in two axis orders."""
    folder, image = tmp_path_factory.mktemp("label"), nib.load(head)
    shutil.copy(head, folder / "RAS.nii.gz")
    turn = nib.orientations.ornt_transform(nib.io_orientation(image.affine), nib.orientations.axcodes2ornt("LIA"))
    nib.save(image.as_reoriented(turn), folder / "LIA.nii.gz")
    return folder


@pytest.fixture(scope="module")
def stock(scans, runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    app = shutil.copytree(LABEL / "monailabel/sample-apps/monaibundle", folder / "app")
    bundles = {SEGMENTER.name: SEGMENTER, CLASSIFIER.name: CLASSIFIER, "unet": runs["unet"], "broken": SEGMENTER}
    bundles |= {f"{kind}_classification": runs[kind] for kind in ("slices", "aged")}
    for name, bundle in bundles.items():
        shutil.copytree(bundle, app / "model" / name, ignore=shutil.ignore_patterns("fine_tuned"))
    torch.save({"other": torch.zeros(1)}, app / "model/broken/models/model.pt")
    start = [LABEL / "bin/python", "-m", "monailabel.main", "start_server", "--app", app, "--host", "127.0.0.1"]
    start += ["--conf", "models", ",".join(bundles), "--conf", "zoo_source", "ngc", "--conf", "sam2", "false"]
    with serving(lambda port: [*start, "--studies", folder / "in", "--port", port], folder / "in", scans) as server:
        server.bundles = app / "model"
        yield server


@pytest.fixture(scope="module")
def ours(scans, tmp_path_factory):
    studies = tmp_path_factory.mktemp("ours") / "Anna's $HOME scans"
    start = ["make", "--assume-old=.venv/installed", "--assume-old=.venv-label/installed", "label"]
    with serving(lambda port: [*start, f"STUDIES={studies}", f"PORT={port}"], studies, scans) as server:
        yield server


@pytest.mark.parametrize("axes", ["RAS", "LIA"])
@pytest.mark.parametrize("app", ["stock", "ours"])
def test_a_server_gives_the_commands_map_and_probability(app, axes, request, predicted, tmp_path):
    server, (folder, row) = request.getfixturevalue(app), predicted
    served, scan = server.segment(SEGMENTER.name, axes, tmp_path / "a.nii.gz"), server.studies / f"{axes}.nii.gz"
    assert nib.load(served).shape == nib.load(scan).shape and nib.load(served).get_data_dtype() == np.uint8
    np.testing.assert_allclose(nib.load(served).affine, nib.load(scan).affine, atol=1e-3)
    assert (voxels(served) != voxels(folder / row["dseg"])).mean() < 1e-3
    expected = {name: float(row[f"p_{name}"]) for name in ("normal", "impaired")}
    assert server.probabilities(CLASSIFIER.name, axes) == pytest.approx(expected, abs=0.005)
    assert server.get("/info/").json()["models"][SEGMENTER.name]["labels"] == TISSUES


def test_the_stock_app_serves_trained_runs(stock, runs, head, tmp_path):
    manifest = write_rows(tmp_path / "aged.csv", [{"subject": "a", "image": head, "age": 90}])
    for kind in ("slices", "aged"):
        monai_ad("predict", manifest, "--model", runs[kind], "--output", tmp_path / kind)
        expected = float(read_rows(tmp_path / kind / "results.csv")[0]["p_impaired"])
        served = stock.probabilities(f"{kind}_classification", "LIA", age=90)
        assert served["impaired"] == pytest.approx(expected, abs=0.005)
    monai_ad("segment", head, "--model", runs["unet"], "--output", tmp_path / "unet")
    served = stock.segment("unet", "LIA", tmp_path / "a.nii.gz")
    assert (voxels(served) != voxels(tmp_path / "unet/maps/head_dseg.nii.gz")).mean() < 1e-3


def test_the_stock_app_never_serves_other_weights(stock):
    assert stock.get("/info/").json()["models"][CLASSIFIER.name]["config"]["model_filename"] == ["model.pt"]
    stock.infer("broken", "RAS", status=500)
    stock.session.close()  # the server drops the connection after an error


def test_the_stock_app_fine_tunes_beside_the_shipped_weights(stock, labelled_heads, head, predicted, tmp_path):
    bundle, label = stock.bundles / SEGMENTER.name, labelled_heads.with_name("label.nii")
    for name, seed in (("sub-a_run-1", 1), ("sub-b_run-1", 2), ("sub-a_run-2", 3), ("sub-c_run-1", 4)):
        with labelled_heads.with_name(f"{seed}.nii").open("rb") as stream:
            stock.session.put(f"{stock.url}/datastore/", params={"image": name}, files={"file": stream})
        stock.submit(name, label)
    stock.train(SEGMENTER.name, max_epochs=1, val_split=0.5, model_filename="atlas.pt")
    assert all((bundle / "models" / p.name).read_bytes() == p.read_bytes() for p in SEGMENTER.glob("models/*"))
    tuned = bundle / "fine_tuned/0001"
    before, after = (json.loads((one / "models/training.json").read_text())["people"] for one in (bundle, tuned))
    assert after["count"] == before["count"] + 2 and set(before["hashes"]) < set(after["hashes"])
    assert [row["subject"] for row in read_rows(tuned / "predictions.csv")] == ["sub-c"]
    assert metrics(tuned)["dice_wm"] > 0.7
    seen = write_rows(tmp_path / "seen.csv", [{"subject": "sub-b", "image": head, "label": label}])
    assert "among the people" in refusal(monai_ad, "evaluate", seen, "--model", tuned, "--output", tmp_path / "no")
    monai_ad("segment", head, "--model", tuned, "--output", tmp_path)
    (row,) = read_rows(tmp_path / "results.csv")
    assert row["status"] == "ok" and row["gm_ml"] and not row["left_hippocampus_ml"]
    served = stock.segment(
        SEGMENTER.name, "RAS", tmp_path / "a.nii.gz", model_filename="../fine_tuned/0001/models/model.pt"
    )
    maps = [voxels(path) for path in (tmp_path / row["dseg"], predicted[0] / predicted[1]["dseg"])]
    assert (voxels(served) != maps[0]).mean() < 1e-3 < (voxels(served) != maps[1]).mean() < 0.05


def test_our_app_adds_volumes_and_status(ours, predicted, tmp_path):
    reply = ours.infer(CLASSIFIER.name, "LIA").json()
    assert (reply["status"], reply["message"]) == ("ok", "")
    assert reply["volumes"] == pytest.approx({key: float(predicted[1][key]) for key in reply["volumes"]}, rel=0.005)
    assert "icv_ml" in reply["volumes"]
    nrrd = ours.segment(SEGMENTER.name, "LIA", tmp_path / "a.nrrd", result_extension=".nrrd", result_dtype="uint16")
    np.testing.assert_allclose(read_scan(nrrd).affine, nib.load(ours.studies / "LIA.nii.gz").affine, atol=1e-3)


def test_our_app_says_why_a_scan_gets_no_prediction(ours, head, tmp_path):
    nib.save(nib.load(head).slicer[:45], tmp_path / "half.nii")
    reply = ours.post(f"/infer/{CLASSIFIER.name}", files={"file": ("half.nii", (tmp_path / "half.nii").read_bytes())})
    assert reply.json()["status"] == "check" and reply.json()["message"] and "prediction" not in reply.json()
    reply = ours.post(f"/infer/{SEGMENTER.name}", 422, files={"file": ("cut.nii.gz", head.read_bytes()[:999])})
    assert reply.json()["detail"]["status"] == "failed" and "damaged" in reply.json()["detail"]["message"]


def test_our_app_is_closed_to_other_web_pages(ours):
    assert "access-control-allow-origin" not in ours.get("/info/", headers={"Origin": "https://example.org"}).headers


def test_our_app_offers_the_most_uncertain_scan_and_then_learns_from_it(ours, labelled_heads):
    image = phantoms.head()
    faint = nib.Nifti1Image(ndimage.gaussian_filter(np.asarray(image.dataobj), 0.8), image.affine)
    for name, content in (("faint", faint.to_bytes()), ("damaged", b"no scan")):
        ours.session.put(f"{ours.url}/datastore/", params={"image": name}, files={"file": ("a.nii", content)})
    first, second = (ours.post("/activelearning/uncertain", json={"limit": 3}).json() for _ in range(2))
    assert (first["unscored"], second["unscored"], second["id"]) == (1, 0, "faint")
    assert 0 < first["uncertainty"] < second["uncertainty"]
    ours.submit("faint", labelled_heads.with_name("label.nii"))
    ours.train(SEGMENTER.name, max_epochs=1)
    assert (ours.studies / "fine_tuned/0001/models/model.pt").exists() and not (SEGMENTER / "fine_tuned").exists()
    tuned = ours.infer("fine_tuned_segmentation", "faint").json()
    assert tuned["status"] == "ok" and tuned["uncertainty"] != second["uncertainty"]
