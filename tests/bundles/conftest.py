import pytest

from tests.running import CLASSIFIER, SEGMENTER, bundle_run, read_rows, write_rows


@pytest.fixture(scope="session")
def runs(cohort, labelled_heads, local_weights, tmp_path_factory):
    """A tiny run of each kind that is not shipped, by name. Its people are called SECRET."""
    folder = tmp_path_factory.mktemp("runs")
    slabs = [row | {"subject": f"SECRET{n}", "age": 60 + n % 2 * 9 + n} for n, row in enumerate(read_rows(cohort)[:12])]
    slabs = write_rows(folder / "slabs.csv", slabs)
    heads = [row | {"subject": f"SECRET{n}"} for n, row in enumerate(read_rows(labelled_heads)[:2])]
    heads = write_rows(labelled_heads.with_name("secret.csv"), heads)
    small = {"backbone": "test_resnet", "weights": "none", "size": 64, "epochs": 1, "train_share": 0.6}
    aged = {"backbone": "resnet10t", "weights": local_weights, "covariates": "age", "views": 2, "test_share": 0.34}
    unet = {"epochs": 10, "width": 4, "size": 64, "validation_share": 0, "test_share": 0.5}
    bundle_run(SEGMENTER, "train.json", "ghaffari2022", manifest=heads, output_dir=folder / "unet", **unet)
    bundle_run(CLASSIFIER, "train.json", "maqsood2019", manifest=slabs, output_dir=folder / "slices", **small)
    bundle_run(CLASSIFIER, "train.json", manifest=slabs, output_dir=folder / "aged", **aged)
    return {name: folder / name for name in ("unet", "slices", "aged")}


@pytest.fixture(params=["segmenter", "classifier", "unet", "slices"])
def any_bundle(request):
    shipped = {"segmenter": SEGMENTER, "classifier": CLASSIFIER}
    return shipped.get(request.param) or request.getfixturevalue("runs")[request.param]
